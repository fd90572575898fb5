//! Builds the `events.k8s.io` objects for the scheduler's Events, in kube-scheduler's words.

use std::sync::Arc;

use jiff::Timestamp;
use k8s_openapi::{
    api::{core::v1::ObjectReference, events::v1 as api},
    apimachinery::pkg::apis::meta::v1::{MicroTime, ObjectMeta},
};
use lodesman_objects::{Name, Pod};
use serde_json::{Value, json};

/// The API server refuses a longer `note`, as it does a longer `reportingInstance` than the limit
/// below.
const NOTE_LIMIT: usize = 1024;
const INSTANCE_LIMIT: usize = 128;

#[derive(Clone, PartialEq)]
pub(crate) enum EventReason {
    /// The pod was bound to this node.
    Scheduled(Name),
    /// The pod could not be scheduled, with this message.
    FailedScheduling(Name),
    /// The pod was evicted to make room for this other pod, on this node.
    Preempted(Arc<Pod>, Name),
}

#[derive(Clone)]
pub(super) struct Event {
    pub pod: Arc<Pod>,
    pub notice: EventReason,
    pub count: u32,
    first: Timestamp,
    last: Timestamp,
}

impl Event {
    pub fn new(pod: Arc<Pod>, notice: EventReason, now: Timestamp) -> Self {
        Self { pod, notice, count: 1, first: now, last: now }
    }

    pub fn repeat(&mut self, again: &Self) {
        (self.count, self.last) = (self.count.saturating_add(1), again.last);
    }

    pub fn collection(&self) -> String {
        format!("/apis/events.k8s.io/v1/namespaces/{}/events", self.pod.key.namespace)
    }

    pub fn path(&self) -> String {
        format!("{}/{}", self.collection(), self.name())
    }

    pub fn whole(&self, host: &str) -> api::Event {
        let (type_, reason, action, note, related) = match &self.notice {
            EventReason::Scheduled(node) => {
                let note = format!("Successfully assigned {} to {node}", self.pod.key);
                ("Normal", "Scheduled", "Binding", note, None)
            }
            EventReason::FailedScheduling(message) => {
                ("Warning", "FailedScheduling", "Scheduling", shorten(message), None)
            }
            EventReason::Preempted(by, node) => {
                let uid = by.uid.as_deref().unwrap_or_default();
                let note = format!("Preempted by pod {uid} on node {node}");
                ("Normal", "Preempted", "Preempting", note, Some(&**by))
            }
        };
        let profile = &related.unwrap_or(&self.pod).spec.scheduler_name;
        let mut instance = format!("{profile}-{host}");
        instance.truncate(instance.floor_char_boundary(INSTANCE_LIMIT));
        api::Event {
            metadata: ObjectMeta { name: Some(self.name()), ..ObjectMeta::default() },
            event_time: Some(MicroTime(self.first)),
            series: (self.count > 1).then(|| self.series()),
            type_: Some(type_.into()),
            reason: Some(reason.into()),
            action: Some(action.into()),
            note: Some(note),
            regarding: Some(reference(&self.pod)),
            related: related.map(reference),
            reporting_controller: Some(profile.to_string()),
            reporting_instance: Some(instance),
            ..api::Event::default()
        }
    }

    pub fn series_patch(&self) -> Value {
        json!({"series": self.series()})
    }

    fn series(&self) -> api::EventSeries {
        let count = self.count.try_into().unwrap_or(i32::MAX);
        api::EventSeries { count, last_observed_time: MicroTime(self.last) }
    }

    fn name(&self) -> String {
        let pod = &self.pod.key.name;
        let stem = pod[..pod.floor_char_boundary(230)].trim_end_matches(['.', '-']);
        format!("{stem}.{:x}", self.first.as_nanosecond())
    }
}

fn reference(pod: &Pod) -> ObjectReference {
    ObjectReference {
        api_version: Some("v1".into()),
        kind: Some("Pod".into()),
        namespace: Some(pod.key.namespace.to_string()),
        name: Some(pod.key.name.to_string()),
        uid: pod.uid.as_deref().map(Into::into),
        ..ObjectReference::default()
    }
}

fn shorten(note: &str) -> String {
    const MARK: &str = " ...";
    match note.len() > NOTE_LIMIT {
        true => format!("{}{MARK}", &note[..note.floor_char_boundary(NOTE_LIMIT - MARK.len())]),
        false => note.into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_note_is_cut_between_characters_to_what_the_api_server_takes() {
        let fitting = "x".repeat(NOTE_LIMIT);
        assert_eq!(shorten(&fitting), fitting);
        let cut = shorten(&format!("x{}", "é".repeat(NOTE_LIMIT)));
        assert!(cut.len() == NOTE_LIMIT - 1 && cut.ends_with("é ..."), "{cut}");
    }
}
