//! The path of the field that is being converted, kept as a linked list on the stack.
//!
//! Most fields are valid, so a [`FieldPath`], which allocates, is built only when there is a
//! problem to report.

use crate::FieldPath;

/// The path of a field, such as `spec.containers[0]`. It borrows the path of its parent.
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

    /// Iterates over the optional list at this path, and gives each item with its own path.
    pub fn items<'a, 'l, T>(
        &'a self,
        list: &'l Option<Vec<T>>,
    ) -> impl Iterator<Item = (&'l T, FieldRef<'a>)> {
        self.each(list.as_deref().unwrap_or_default())
    }

    /// Like [`items`](Self::items), for a list that is not optional.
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
