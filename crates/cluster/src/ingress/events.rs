//! Writes diagnostics and live warnings as Events, so that `kubectl describe` shows them.
//! Each appears once, however often the object is compiled or the leader changes.

use std::time::Duration;

use foldhash::HashMap;
use k8s_openapi::{
    api::core::v1::{Event, EventSource, ObjectReference},
    apimachinery::pkg::apis::meta::v1::{ObjectMeta, Time},
};
use kube::api::{Patch, PatchParams, PostParams};
use lodesman_objects::{Diagnostic, Key, Kind, Name, ObjectRef, Report, Severity, gateway::GROUP};
use serde_json::json;
use tokio::time::Instant;

use super::{live::LiveWarning, snapshot::Snapshot};
use crate::{Cluster, client::status_of};

/// The API server forgets an Event an hour after it was last written.
const RENEWAL: Duration = Duration::from_mins(30);
const MESSAGE_LIMIT: usize = 1024;

pub(super) struct Events {
    cluster: Cluster,
    instance: String,
    /// When each Event was last written, by the hash of its content.
    posted: HashMap<u64, Instant>,
}

impl Events {
    pub fn new(cluster: Cluster, instance: &str) -> Self {
        Self { cluster, instance: instance.into(), posted: HashMap::default() }
    }

    /// Writes the Events that are missing or due. One that is refused does not hold up the rest.
    /// `gateway_uid` finds the uid of an object of Gateway API.
    pub async fn post(
        &mut self,
        snapshot: &Snapshot,
        live: Vec<LiveWarning>,
        gateway_uid: impl Fn(&ObjectRef) -> Option<Name>,
    ) -> kube::Result<()> {
        let (earlier, mut outcome) = (std::mem::take(&mut self.posted), Ok(()));
        let mut is_reachable = true;
        // A live warning is about traffic that is failing now, so it goes first.
        let live =
            live.into_iter().map(|each| (each.object, ("Warning", each.reason), each.message));
        let wanted: Vec<_> = live.chain(snapshot.diagnostics.iter().map(contents)).collect();
        for (object, kind, message) in wanted {
            let uid = match object.kind {
                Kind::Ingress => {
                    let served = snapshot.served.get(&object.key);
                    served.map(|served| served.ingress.uid.clone().unwrap_or_default())
                }
                _ => gateway_uid(&object),
            };
            let Some(uid) = uid.as_deref() else { continue };
            // Unlike the standard library's hashes, this one is the same in every release.
            let hash = const_fnv1a_hash::fnv1a_hash_str_64(&[uid, &message].concat());
            if let Some(&at) = earlier.get(&hash).filter(|at| at.elapsed() < RENEWAL) {
                self.posted.insert(hash, at);
            } else if is_reachable {
                // The Event's name is made from its content, so a later leader cannot post a
                // duplicate.
                let event = event_on(&object.key, uid, &format!("{hash:016x}"), kind, message);
                let mut event = Event { reporting_instance: Some(self.instance.clone()), ..event };
                if object.kind != Kind::Ingress {
                    point_at_gateway_object(&mut event, object.kind);
                }
                match self.write(event).await {
                    Ok(()) => drop(self.posted.insert(hash, Instant::now())),
                    Err(error) => {
                        is_reachable = status_of(&error).is_some();
                        outcome = Err(error);
                    }
                }
            }
        }
        outcome
    }

    async fn write(&self, event: Event) -> kube::Result<()> {
        let api = self.cluster.api::<Event>(event.metadata.namespace.as_deref());
        match api.create(&PostParams::default(), &event).await {
            Err(error) if status_of(&error) == Some(409) => {
                let patch = Patch::Merge(json!({ "lastTimestamp": event.last_timestamp }));
                let name = event.metadata.name.as_deref().unwrap_or_default();
                api.patch(name, &PatchParams::default(), &patch).await.map(drop)
            }
            result => result.map(drop),
        }
    }
}

fn point_at_gateway_object(event: &mut Event, kind: Kind) {
    event.involved_object.api_version = Some(format!("{GROUP}/v1"));
    event.involved_object.kind = Some(kind.name().into());
    // Kubernetes keeps the Events of objects that have no namespace in `default`.
    if !kind.is_namespaced() {
        event.involved_object.namespace = None;
        event.metadata.namespace = Some("default".into());
    }
}

/// The object, the type and reason, and the message of a diagnostic's Event.
fn contents(diagnostic: &Diagnostic) -> (ObjectRef, (&'static str, &'static str), String) {
    let kind = match diagnostic.severity {
        Severity::Error => ("Warning", "Invalid"),
        Severity::Warning => ("Warning", "Doubtful"),
        Severity::Note if diagnostic.object.kind == Kind::Ingress => ("Normal", "DiffersFromNginx"),
        Severity::Note => ("Normal", "Note"),
    };
    (diagnostic.object.clone(), kind, Report::from(diagnostic.clone()).to_string())
}

pub(crate) fn event_on(
    key: &Key,
    uid: &str,
    suffix: &str,
    (type_, reason): (&str, &str),
    mut message: String,
) -> Event {
    message.truncate(message.floor_char_boundary(MESSAGE_LIMIT));
    let now = Some(Time(jiff::Timestamp::now()));
    let stem = key.name[..key.name.floor_char_boundary(200)].trim_end_matches(['.', '-']);
    Event {
        metadata: ObjectMeta {
            name: Some(format!("{stem}.{suffix}")),
            namespace: Some(key.namespace.to_string()),
            ..ObjectMeta::default()
        },
        involved_object: ObjectReference {
            api_version: Some("networking.k8s.io/v1".into()),
            kind: Some("Ingress".into()),
            namespace: Some(key.namespace.to_string()),
            name: Some(key.name.to_string()),
            uid: Some(uid.into()),
            ..ObjectReference::default()
        },
        type_: Some(type_.into()),
        reason: Some(reason.into()),
        message: Some(message),
        count: Some(1),
        first_timestamp: now.clone(),
        last_timestamp: now,
        source: Some(EventSource { component: Some("lodesman".into()), host: None }),
        reporting_component: Some("lodesman".into()),
        ..Event::default()
    }
}
