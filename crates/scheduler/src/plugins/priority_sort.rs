//! Higher priority first. The queue breaks ties by time.

use lodesman_objects::Pod;

use crate::{framework::Definition, point::Point};

/// All profiles share one queue and this is the only order, so the queue calls [`rank`] directly.
pub(super) const PLUGIN: Definition = Definition::passive(&[Point::QueueSort]);

/// The lowest goes first.
pub(crate) fn rank(pod: &Pod) -> i64 {
    -i64::from(pod.spec.priority)
}
