//! Higher priority first. The queue breaks ties by time.

use lodesman_objects::Pod;

/// The lowest goes first.
pub(crate) fn rank(pod: &Pod) -> i64 {
    -i64::from(pod.spec.priority)
}
