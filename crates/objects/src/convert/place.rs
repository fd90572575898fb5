//! A field's path that costs nothing until something is wrong with the field.

use crate::FieldPath;

#[derive(Clone, Copy)]
pub(crate) enum Place<'a> {
    Root,
    Within(&'a FieldPath),
    Field(&'a Place<'a>, &'a str),
    Index(&'a Place<'a>, usize),
}

impl Place<'_> {
    pub const SPEC: Place<'static> = Place::Field(&Place::Root, "spec");
    pub const STATUS: Place<'static> = Place::Field(&Place::Root, "status");

    pub fn field<'a>(&'a self, name: &'a str) -> Place<'a> {
        Place::Field(self, name)
    }

    /// The items of an optional list at this place, each with its own place.
    pub fn items<'a, 'l, T>(
        &'a self,
        list: &'l Option<Vec<T>>,
    ) -> impl Iterator<Item = (&'l T, Place<'a>)> {
        self.each(list.as_deref().unwrap_or_default())
    }

    pub fn each<'a, 'l, T>(&'a self, list: &'l [T]) -> impl Iterator<Item = (&'l T, Place<'a>)> {
        list.iter().enumerate().map(move |(index, item)| (item, Place::Index(self, index)))
    }
}

impl From<Place<'_>> for FieldPath {
    fn from(place: Place<'_>) -> Self {
        match place {
            Place::Root => Self::default(),
            Place::Within(path) => path.clone(),
            Place::Field(parent, name) => Self::from(*parent).field(name),
            Place::Index(parent, index) => Self::from(*parent).index(index),
        }
    }
}
