//! Applies PriorityClasses, RuntimeClasses and LimitRanges to a pod, as the API server's admission
//! plugins do.

use std::collections::BTreeMap;

use k8s_openapi::api::{core::v1 as core, node::v1::RuntimeClass, scheduling::v1::PriorityClass};
use lodesman_objects::{
    Key, Kind, Name, Pod, Quantity, Report,
    convert::{FieldRef, Findings, requests::ResourceList},
    manifest::Entry,
    nearest,
};

use crate::{defaults, validate::read};

const SYSTEM_PRIORITIES: [(&str, i32); 2] =
    [("system-cluster-critical", 2_000_000_000), ("system-node-critical", 2_000_001_000)];

#[derive(Default)]
pub(crate) struct Classes {
    priorities: BTreeMap<Name, PriorityClass>,
    runtimes: BTreeMap<Name, RuntimeClass>,
    /// What a container requests when it has neither a request nor a limit, by namespace.
    default_requests: BTreeMap<Name, ResourceList>,
}

impl Classes {
    pub fn read(entries: &[Entry], reports: &mut Vec<Report>) -> Self {
        let mut classes = Self::default();
        for (name, value) in SYSTEM_PRIORITIES {
            classes
                .priorities
                .insert(name.into(), PriorityClass { value: Some(value), ..<_>::default() });
        }
        for entry in entries {
            let Key { namespace, name } = entry.reference.key.clone();
            match entry.reference.kind {
                Kind::PriorityClass => {
                    let class = read(entry, reports, |class, _| class);
                    classes.priorities.extend(class.map(|class| (name, class)));
                }
                Kind::RuntimeClass => {
                    let class = read(entry, reports, |class, _| class);
                    classes.runtimes.extend(class.map(|class| (name, class)));
                }
                Kind::LimitRange => {
                    let known = classes.default_requests.entry(namespace).or_default();
                    let added = read(entry, reports, default_requests).unwrap_or_default();
                    defaults::fill(known, &added);
                }
                _ => {}
            }
        }
        classes
    }

    /// Validates a pod, completes it and converts it. `at` is the path of its spec.
    pub fn admit(
        &self,
        mut pod: core::Pod,
        key: Key,
        at: FieldRef,
        findings: &mut Findings,
    ) -> Pod {
        // A pod with a UID was exported from a cluster. It has been through admission already,
        // perhaps under classes that have changed since, so we don't apply them again.
        let is_stored = pod.metadata.uid.is_some();
        let spec = pod.spec.get_or_insert_default();
        let default_requests = self.default_requests.get(&key.namespace).filter(|_| !is_stored);
        defaults::check(spec, at, findings);
        defaults::apply(spec, default_requests);
        if spec.priority.is_none() || !is_stored {
            self.prioritise(spec, at, findings);
        }
        if !is_stored {
            defaults::merge_label_keys(spec, pod.metadata.labels.as_ref());
            self.add_runtime(spec, at, findings);
        }
        findings.pod(pod, key, at)
    }

    /// If the files lack the template's PriorityClass, gives it the priority of one of its pods.
    pub fn borrow_priority(&self, template: &mut core::PodTemplateSpec, pod: &Pod) {
        let Some(spec) = &mut template.spec else { return };
        let is_missing = |name: &str| !name.is_empty() && !self.priorities.contains_key(name);
        if spec.priority_class_name.as_deref().is_some_and(is_missing) {
            spec.priority.get_or_insert(pod.spec.priority);
        }
    }

    fn prioritise(&self, spec: &mut core::PodSpec, at: FieldRef, findings: &mut Findings) {
        let class = match spec.priority_class_name.as_deref() {
            // If the pod gives its priority as a number, its class may be missing from the files.
            name if spec.priority.is_some() => name.and_then(|name| self.priorities.get(name)),
            None | Some("") => (self.priorities.values())
                .filter(|class| class.global_default == Some(true))
                .min_by_key(|class| class.value.unwrap_or(0)),
            Some(name) => {
                let at = at.field("priorityClassName");
                find(&self.priorities, Kind::PriorityClass, name, at, findings)
            }
        };
        let Some(class) = class else { return };
        let value = class.value.unwrap_or(0);
        if spec.priority.replace(value).is_some_and(|own| own != value) {
            findings.error(at.field("priority"), format!("its PriorityClass gives {value}"));
        }
        spec.preemption_policy = class.preemption_policy.clone().or(spec.preemption_policy.take());
    }

    fn add_runtime(&self, spec: &mut core::PodSpec, at: FieldRef, findings: &mut Findings) {
        let Some(name) = spec.runtime_class_name.clone().filter(|name| !name.is_empty()) else {
            return;
        };
        let field = at.field("runtimeClassName");
        let Some(class) = find(&self.runtimes, Kind::RuntimeClass, &name, field, findings) else {
            return;
        };
        if let Some(overhead) = &class.overhead {
            spec.overhead.clone_from(&overhead.pod_fixed);
        }
        let Some(scheduling) = &class.scheduling else { return };
        let tolerations = scheduling.tolerations.iter().flatten().cloned();
        spec.tolerations.get_or_insert_default().extend(tolerations);
        for (key, value) in scheduling.node_selector.iter().flatten() {
            let own = spec.node_selector.get_or_insert_default().insert(key.clone(), value.clone());
            if own.is_some_and(|own| own != *value) {
                let message = format!("RuntimeClass {name} asks for {value:?} here");
                findings.error(at.field("nodeSelector").field(key), message);
            }
        }
    }
}

fn find<'c, T>(
    classes: &'c BTreeMap<Name, T>,
    kind: Kind,
    name: &str,
    at: FieldRef,
    findings: &mut Findings,
) -> Option<&'c T> {
    let class = classes.get(name);
    if class.is_none() {
        let help = match nearest(name, classes.keys().map(|name| &**name)) {
            Some(meant) => format!("did you mean `{meant}`?"),
            None => format!("add it: kubectl get {} -o yaml", kind.to_string().to_lowercase()),
        };
        findings.error(at, format!("the files hold no {kind} {name:?}")).help(help);
    }
    class
}

fn default_requests(range: core::LimitRange, findings: &mut Findings) -> ResourceList {
    let (limits, mut requests) = (range.spec.unwrap_or_default().limits, ResourceList::new());
    let at = FieldRef::SPEC.field("limits");
    for (item, at) in at.each(&limits).filter(|(item, _)| item.type_ == "Container") {
        // The first of these fields that names a resource gives its default request.
        for (field, list) in [
            ("defaultRequest", &item.default_request),
            ("default", &item.default),
            ("max", &item.max),
            ("min", &item.min),
        ] {
            findings.amounts(list, Quantity::MAX, at.field(field));
            list.iter().for_each(|list| defaults::fill(&mut requests, list));
        }
    }
    requests
}
