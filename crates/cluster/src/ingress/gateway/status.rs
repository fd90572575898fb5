//! Works out what must be written to an object's status, given what is stored there.
//!
//! Lists keep their stored order and other controllers' entries, and a condition keeps its
//! `lastTransitionTime` while its status stays the same. So a status that is right needs no write.

use std::{net::IpAddr, sync::Arc};

use lodesman_compile::{Condition, ListenerStatus, Status, StatusBody};
use lodesman_objects::{
    Kind,
    gateway::{GROUP, ParentRef},
};
use serde_json::{Map, Value, json};

/// The types of conditions that Gateway API defines. Any other type is somebody else's.
const STANDARD_CONDITIONS: [&str; 9] = [
    "Accepted",
    "Conflicted",
    "InsecureFrontendValidationMode",
    "OverlappingTLSConfig",
    "PartiallyInvalid",
    "Programmed",
    "Ready",
    "ResolvedRefs",
    "SupportedVersion",
];

// The CRDs refuse a status that goes past any of these.
const CONDITION_LIMIT: usize = 8;
const ADDRESS_LIMIT: usize = 16;
const ANCESTOR_LIMIT: usize = 16;
const PARENT_LIMIT: usize = 32;
const MESSAGE_LIMIT: usize = 32_768;

#[derive(Clone, PartialEq)]
pub(super) enum Goal {
    Show(Arc<Status>),
    /// The route or policy must have no entry with our controller's name.
    KeepOut,
    /// The object has stopped being ours, and this was its status until then.
    Retract(Arc<Status>),
}

/// The fields of `status` that must be replaced, or `None` if it is right. `now` is a timestamp.
pub(super) fn changes(
    kind: Kind,
    stored: Option<&str>,
    goal: &Goal,
    controller: &str,
    now: &str,
) -> Option<Value> {
    let stored = parse(stored);
    let editor = |generation| Editor { controller, generation, now };
    let mut fields = match goal {
        Goal::Show(status) => editor(status.generation).show(&stored, &status.body),
        Goal::Retract(last) => editor(last.generation).retract(&stored, &last.body),
        Goal::KeepOut if kind == Kind::BackendTLSPolicy => editor(0).ancestors(&stored, &[]),
        Goal::KeepOut => editor(0).parents(&stored, &[]),
    };
    let changed: &mut Map<_, _> = fields.as_object_mut()?;
    changed.retain(|name, value| match (&stored[name], &*value) {
        (Value::Null, Value::Array(items)) => !items.is_empty(),
        (stored, value) => stored != value,
    });
    (!changed.is_empty()).then_some(fields)
}

/// The addresses in a Gateway's stored status.
pub(super) fn addresses(stored: Option<&str>) -> Arc<[String]> {
    let stored = parse(stored);
    items(&stored["addresses"]).iter().filter_map(|it| Some(it["value"].as_str()?.into())).collect()
}

fn parse(stored: Option<&str>) -> Value {
    stored.and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default()
}

struct Editor<'a> {
    controller: &'a str,
    generation: i64,
    now: &'a str,
}

impl Editor<'_> {
    fn show(&self, stored: &Value, body: &StatusBody) -> Value {
        match body {
            StatusBody::Class { conditions, features } => {
                let mut features = features.to_vec();
                features.sort_unstable();
                let features: Vec<_> = features.iter().map(|name| json!({"name": name})).collect();
                json!({"conditions": self.conditions(stored, conditions), "supportedFeatures": features})
            }
            StatusBody::Gateway { conditions, addresses, listeners, attached_listener_sets } => {
                let addresses = addresses.iter().take(ADDRESS_LIMIT).map(|address| {
                    let is_ip = address.parse::<IpAddr>().is_ok();
                    json!({"type": if is_ip { "IPAddress" } else { "Hostname" }, "value": **address})
                });
                json!({
                    "conditions": self.conditions(stored, conditions),
                    "addresses": addresses.collect::<Vec<_>>(),
                    "listeners": self.listeners(stored, listeners),
                    "attachedListenerSets": attached_listener_sets,
                })
            }
            StatusBody::ListenerSet { conditions, listeners } => json!({
                "conditions": self.conditions(stored, conditions),
                "listeners": self.listeners(stored, listeners),
            }),
            StatusBody::Route { parents } => self.parents(stored, parents),
            StatusBody::Policy { ancestors } => self.ancestors(stored, ancestors),
        }
    }

    /// The status of a Gateway or ListenerSet does not say who wrote it. It goes back to `Pending`
    /// only if its conditions are still those that we gave it.
    fn retract(&self, stored: &Value, last: &StatusBody) -> Value {
        let conditions = match last {
            StatusBody::Route { .. } => return self.parents(stored, &[]),
            StatusBody::Policy { .. } => return self.ancestors(stored, &[]),
            StatusBody::Class { .. } => return Value::Null,
            StatusBody::Gateway { conditions, .. } | StatusBody::ListenerSet { conditions, .. } => {
                conditions
            }
        };
        if self.conditions(stored, conditions) != items(&stored["conditions"]) {
            return Value::Null;
        }
        let pending = ["Accepted", "Programmed"].map(|kind| {
            json!({
                "type": kind, "status": "Unknown", "reason": "Pending",
                "message": "Lodesman no longer serves this object", "lastTransitionTime": self.now,
            })
        });
        json!({
            "conditions": merge_conditions(stored, pending.into()),
            "addresses": [], "listeners": [], "attachedListenerSets": null,
        })
    }

    fn listeners(&self, stored: &Value, listeners: &[ListenerStatus]) -> Vec<Value> {
        let entry = |listener: &ListenerStatus| {
            let earlier = find(&stored["listeners"], |each| each["name"] == *listener.name);
            let kinds = listener.supported_kinds.iter();
            let kinds: Vec<_> =
                kinds.map(|it| json!({"group": GROUP, "kind": it.name()})).collect();
            json!({
                "name": *listener.name,
                "supportedKinds": kinds,
                "attachedRoutes": listener.attached_routes,
                "conditions": self.conditions(earlier, &listener.conditions),
            })
        };
        listeners.iter().map(entry).collect()
    }

    fn parents(&self, stored: &Value, ours: &[(ParentRef, Vec<Condition>)]) -> Value {
        json!({"parents": self.entries(&stored["parents"], "parentRef", ours, PARENT_LIMIT)})
    }

    fn ancestors(&self, stored: &Value, ours: &[(ParentRef, Vec<Condition>)]) -> Value {
        json!({"ancestors": self.entries(&stored["ancestors"], "ancestorRef", ours, ANCESTOR_LIMIT)})
    }

    /// A list in which each entry names its controller, and has its parent under `field`.
    fn entries(
        &self,
        stored: &Value,
        field: &str,
        ours: &[(ParentRef, Vec<Condition>)],
        limit: usize,
    ) -> Vec<Value> {
        let is_ours = |entry: &Value| entry["controllerName"] == *self.controller;
        let wanted = ours.iter().map(|(parent, conditions)| {
            let parent = parent_json(parent);
            let earlier = find(stored, |entry| is_ours(entry) && entry[field] == parent);
            let conditions = self.conditions(earlier, conditions);
            json!({field: parent, "controllerName": self.controller, "conditions": conditions})
        });
        merge(items(stored), wanted.collect(), field, is_ours, limit)
    }

    /// `holder` is the stored value that has the field `conditions`.
    fn conditions(&self, holder: &Value, ours: &[Condition]) -> Vec<Value> {
        let wanted = ours.iter().map(|condition| {
            let status = if condition.is_true { "True" } else { "False" };
            let earlier = find(&holder["conditions"], |each| {
                each["type"] == condition.kind && each["status"] == status
            });
            let message = &condition.message;
            json!({
                "type": condition.kind,
                "status": status,
                "reason": condition.reason,
                "message": message[..message.floor_char_boundary(MESSAGE_LIMIT)],
                "observedGeneration": self.generation,
                "lastTransitionTime": earlier["lastTransitionTime"].as_str().unwrap_or(self.now),
            })
        });
        merge_conditions(holder, wanted.collect())
    }
}

fn merge_conditions(holder: &Value, wanted: Vec<Value>) -> Vec<Value> {
    let types: Vec<_> = wanted.iter().map(|condition| condition["type"].clone()).collect();
    let is_ours = |each: &Value| {
        types.contains(&each["type"]) || STANDARD_CONDITIONS.iter().any(|it| each["type"] == *it)
    };
    merge(items(&holder["conditions"]), wanted, "type", is_ours, CONDITION_LIMIT)
}

/// Replaces each stored entry of ours with the wanted one that has the same `key`, or else drops it.
/// The other wanted ones are appended, as far as there is room.
fn merge(
    stored: &[Value],
    mut wanted: Vec<Value>,
    key: &str,
    is_ours: impl Fn(&Value) -> bool,
    limit: usize,
) -> Vec<Value> {
    let mut merged = Vec::new();
    for entry in stored {
        if !is_ours(entry) {
            merged.push(entry.clone());
        } else if let Some(place) = wanted.iter().position(|each| each[key] == entry[key]) {
            merged.push(wanted.remove(place));
        }
    }
    wanted.truncate(limit.saturating_sub(merged.len()));
    merged.extend(wanted);
    merged
}

fn parent_json(ParentRef { target, section, port }: &ParentRef) -> Value {
    let mut parent = json!({"group": *target.group, "kind": *target.kind, "name": *target.name});
    if let Some(namespace) = &target.namespace {
        parent["namespace"] = json!(**namespace);
    }
    if let Some(section) = section {
        parent["sectionName"] = json!(**section);
    }
    if let Some(port) = port {
        parent["port"] = (*port).into();
    }
    parent
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

fn find(list: &Value, is_wanted: impl Fn(&Value) -> bool) -> &Value {
    items(list).iter().find(|item| is_wanted(item)).unwrap_or(&Value::Null)
}
