//! A field's path that costs nothing until something is wrong with the field.

use crate::FieldPath;

#[derive(Clone, Copy)]
pub enum FieldRef<'a> {
    Root,
    Within(&'a FieldPath),
    Field(&'a FieldRef<'a>, &'a str),
    Index(&'a FieldRef<'a>, usize),
}

impl FieldRef<'_> {
    pub const SPEC: FieldRef<'static> = FieldRef::Field(&FieldRef::Root, "spec");
    pub const STATUS: FieldRef<'static> = FieldRef::Field(&FieldRef::Root, "status");

    pub fn field<'a>(&'a self, name: &'a str) -> FieldRef<'a> {
        FieldRef::Field(self, name)
    }

    /// The items of an optional list at this place, each with its own place.
    pub fn items<'a, 'l, T>(
        &'a self,
        list: &'l Option<Vec<T>>,
    ) -> impl Iterator<Item = (&'l T, FieldRef<'a>)> {
        self.each(list.as_deref().unwrap_or_default())
    }

    pub fn each<'a, 'l, T>(&'a self, list: &'l [T]) -> impl Iterator<Item = (&'l T, FieldRef<'a>)> {
        list.iter().enumerate().map(move |(index, item)| (item, FieldRef::Index(self, index)))
    }
}

impl From<FieldRef<'_>> for FieldPath {
    fn from(place: FieldRef<'_>) -> Self {
        match place {
            FieldRef::Root => Self::default(),
            FieldRef::Within(path) => path.clone(),
            FieldRef::Field(parent, name) => Self::from(*parent).field(name),
            FieldRef::Index(parent, index) => Self::from(*parent).index(index),
        }
    }
}
