//! Interning: keeps one copy of a value that many objects have, such as a label set or an image
//! name.
//!
//! It happens during conversion and not later, because a whole list of objects is held in memory
//! before any of it is applied.

use std::{cell::RefCell, hash::Hash, sync::Arc};

use foldhash::HashSet;

use crate::Name;

thread_local! {
    static NAMES: Pool<str> = Pool::default();
    static LABELS: Pool<[(Name, Name)]> = Pool::default();
}

pub(crate) fn name(text: &str) -> Name {
    NAMES.with(|pool| pool.find(text).unwrap_or_else(|| pool.add(text.into())))
}

pub(crate) fn labels(pairs: Vec<(Name, Name)>) -> Arc<[(Name, Name)]> {
    LABELS.with(|pool| pool.find(&pairs).unwrap_or_else(|| pool.add(pairs.into())))
}

/// A set of shared values. Those that nothing else refers to are dropped from time to time.
pub(crate) struct Pool<T: ?Sized>(RefCell<HashSet<Arc<T>>>);

impl<T: ?Sized> Default for Pool<T> {
    fn default() -> Self {
        Self(RefCell::default())
    }
}

impl<T: Eq + Hash + ?Sized> Pool<T> {
    /// Returns the shared copy of `value`, and makes `value` that copy if there is none yet.
    pub fn intern(&self, value: T) -> Arc<T>
    where
        T: Sized,
    {
        self.find(&value).unwrap_or_else(|| self.add(value.into()))
    }

    fn find(&self, value: &T) -> Option<Arc<T>> {
        self.0.borrow().get(value).cloned()
    }

    fn add(&self, value: Arc<T>) -> Arc<T> {
        let mut values = self.0.borrow_mut();
        // Unused values are dropped only when the set is full, so the cost per added value is
        // constant.
        if values.len() == values.capacity() {
            let used: Vec<_> = values.drain().filter(|each| Arc::strong_count(each) > 1).collect();
            values.shrink_to(2 * used.len());
            values.reserve(2 * used.len());
            values.extend(used);
        }
        values.insert(value.clone());
        value
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn equal_values_are_one_copy_and_unused_ones_do_not_pile_up() {
        let kept = name("kept");
        (0..10_000).for_each(|number| drop(name(&number.to_string())));
        assert!(Arc::ptr_eq(&kept, &name("kept")));
        assert!(NAMES.with(|pool| pool.0.borrow().len()) < 1000);
    }
}
