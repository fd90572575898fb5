//! PrioritySort: pods of higher priority are scheduled first. The queue breaks ties by arrival.

use lodesman_objects::Pod;

use crate::{framework::Definition, point::Point};

/// All profiles share one queue and this is the only order, so the queue calls [`rank`] directly.
pub(super) const PLUGIN: Definition = Definition::passive(&[Point::QueueSort]);

/// The pod with the lowest rank is scheduled first.
pub(crate) fn rank(pod: &Pod) -> i64 {
    -i64::from(pod.spec.priority)
}
