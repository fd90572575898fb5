//! What a watch tells the driver.

use lodesman_objects::{Change, Kind, Object, ObjectRef};

use crate::{scheduler::rights::Unproved, watch::Update};

pub(in crate::scheduler) struct Message {
    pub(super) kind: Kind,
    pub(super) news: News,
    /// `Some` if it may have changed whether the devices are fully known. It holds why they are not.
    pub devices_unavailable: Option<Option<String>>,
}

pub(super) enum News {
    Update(Update<Object>),
    /// A device kind cannot be read. That lasts until it sends another first list.
    Unavailable(Unproved),
}

impl Message {
    pub(super) fn new(kind: Kind, news: News) -> Self {
        Self { kind, news, devices_unavailable: None }
    }

    pub fn changes(self) -> impl Iterator<Item = Change> {
        let objects = match self.news {
            News::Update(Update::Changed { objects, .. }) => objects,
            _ => Vec::new(),
        };
        objects.into_iter().map(move |(key, object)| match object {
            Some(object) => Change::Put(object),
            None => Change::Delete(ObjectRef::new(self.kind, key)),
        })
    }
}
