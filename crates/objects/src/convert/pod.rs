//! Converts a Pod to what the scheduler needs. Requests, selectors and affinity have modules of
//! their own.

use std::{
    net::{IpAddr, Ipv4Addr},
    sync::Arc,
};

use k8s_openapi::{api::core::v1 as api, apimachinery::pkg::apis::meta::v1::ObjectMeta};

use super::{
    Convert, FieldRef, Findings,
    disks::pod_volume,
    features::required_features,
    labels,
    requests::{Requests, extended_requests, is_sidecar},
};
use crate::{
    HostPort, Key, Kind, Labels, Life, Name, NodeAffinity, Object, Pod, PodSpec, Selector,
    ToleratedValue, Toleration, Unscheduled,
    devices::{ClaimSource, PodClaim},
    intern::{self, Pool},
    node::plain_integer,
};

thread_local! {
    /// The pods of one template have equal specs, so they share one copy.
    static SPECS: Pool<PodSpec> = Pool::default();
}

impl Convert for api::Pod {
    const AS: Kind = Kind::Pod;
    const IS_ALWAYS_KEPT: bool = true;

    fn to_object(self, key: Key, findings: &mut Findings) -> Object {
        Object::Pod(Arc::new(findings.pod(self, key, FieldRef::SPEC)))
    }
}

impl Findings {
    /// Converts a pod. `at` is the path of its spec, which may be inside a workload's template.
    pub fn pod(&mut self, pod: api::Pod, key: Key, at: FieldRef) -> Pod {
        let api::Pod { metadata, spec, status } = pod;
        let (spec, status) = (spec.unwrap_or_default(), status.unwrap_or_default());
        let labels = labels(&metadata.labels);
        let condition = |name| status.conditions.iter().flatten().find(|each| each.type_ == name);
        let is_victim = |mark: &api::PodCondition| {
            mark.status == "True" && mark.reason.as_deref() == Some("PreemptionByScheduler")
        };
        let life = match (status.phase.as_deref(), &metadata.deletion_timestamp) {
            (Some("Succeeded" | "Failed"), _) => Life::Finished,
            (_, None) => Life::Active,
            _ if condition("DisruptionTarget").is_some_and(is_victim) => Life::Preempted,
            _ => Life::Terminating,
        };
        let unscheduled = condition("PodScheduled").filter(|found| found.status == "False");
        let converted = self.pod_spec(&spec, &status, &key.namespace, &labels, at);
        Pod {
            spec: SPECS.with(|pool| pool.intern(converted)),
            key,
            uid: metadata.uid.as_deref().filter(|uid| !uid.is_empty()).map(Name::from),
            labels,
            created: metadata.creation_timestamp.as_ref().map(|time| time.0),
            started: status.start_time.as_ref().map(|time| time.0),
            owner: owner(&metadata),
            node: name(&spec.node_name),
            nominated_node: name(&status.nominated_node_name),
            life,
            generated_claims: (status.resource_claim_statuses.iter().flatten())
                .map(|each| (intern::name(&each.name), name(&each.resource_claim_name)))
                .collect(),
            unscheduled: unscheduled.map(|found| {
                Box::new(Unscheduled {
                    reason: found.reason.clone().unwrap_or_default(),
                    message: found.message.clone().unwrap_or_default(),
                    since: found.last_transition_time.as_ref().map(|time| time.0),
                })
            }),
        }
    }

    fn pod_spec(
        &mut self,
        spec: &api::PodSpec,
        status: &api::PodStatus,
        namespace: &Name,
        pod_labels: &Labels,
        at: FieldRef,
    ) -> PodSpec {
        let requests = Requests::read(spec, Some(status), at, self);
        let constraints = self.constraints(spec, namespace, pod_labels, at);
        let mut node_affinity = self.own_node_affinity(spec, at);
        if constraints.is_incomplete {
            node_affinity.required = Some([].into());
        }
        let policy = spec.preemption_policy.as_deref();
        if let Some(policy) = policy {
            self.one_of(at.field("preemptionPolicy"), policy, &["PreemptLowerPriority", "Never"]);
        }
        let containers = spec.init_containers.iter().flatten().chain(&spec.containers);
        let actual = requests.actual();
        let named =
            containers.clone().filter_map(|each| each.resources.as_ref()?.requests.as_ref());
        let zeroed = named.flat_map(|list| list.keys()).filter(|name| {
            name.contains('/') && !actual.scalars.iter().any(|(each, _)| **each == ***name)
        });
        PodSpec {
            zeroed_resources: zeroed.map(|name| name.as_str().into()).collect(),
            scheduler_name: name(&spec.scheduler_name)
                .unwrap_or_else(|| "default-scheduler".into()),
            priority: spec.priority.unwrap_or(0),
            never_preempts: policy.is_some_and(|policy| policy != "PreemptLowerPriority"),
            gates: spec.scheduling_gates.iter().flatten().map(|gate| (*gate.name).into()).collect(),
            requests: actual,
            scored_when_placed: requests.scored_when_placed(),
            scored_when_pending: requests.scored_when_pending(),
            tolerations: (at.field("tolerations").items(&spec.tolerations))
                .filter_map(|(found, at)| self.toleration(found, at))
                .collect(),
            node_selector: Selector::from(&labels(&spec.node_selector)),
            node_affinity,
            host_ports: self.host_ports(spec, at),
            images: containers.map(|each| image(each.image.as_deref().unwrap_or(""))).collect(),
            spread: constraints.spread.into(),
            pod_terms: constraints.terms.into(),
            volumes: spec.volumes.iter().flatten().filter_map(pod_volume).collect(),
            resource_claims: spec.resource_claims.iter().flatten().map(pod_claim).collect(),
            required_features: required_features(spec),
            hold: self.hold(spec, pod_labels, at),
            extended_requests: extended_requests(spec),
        }
    }

    fn own_node_affinity(&mut self, spec: &api::PodSpec, at: FieldRef) -> NodeAffinity {
        let found = spec.affinity.as_ref().and_then(|affinity| affinity.node_affinity.as_ref());
        let Some(found) = found else { return NodeAffinity::default() };
        let affinity = at.field("affinity");
        let at = affinity.field("nodeAffinity");
        let list = at.field("preferredDuringSchedulingIgnoredDuringExecution");
        for (term, at) in list.items(&found.preferred_during_scheduling_ignored_during_execution) {
            self.weight(term.weight, at);
        }
        self.node_affinity(found, at)
    }

    /// Returns `None` for an invalid toleration, which therefore tolerates nothing.
    fn toleration(&mut self, found: &api::Toleration, at: FieldRef) -> Option<Toleration> {
        let operator = found.operator.as_deref().filter(|word| !word.is_empty()).unwrap_or("Equal");
        self.one_of(at.field("operator"), operator, &["Equal", "Exists", "Gt", "Lt"])?;
        let effect = match found.effect.as_deref() {
            None | Some("") => None,
            Some(word) => Some(self.taint_effect(word, at)?),
        };
        let text = found.value.as_deref().unwrap_or("");
        let value = match operator {
            "Equal" => Some(ToleratedValue::Equal(text.into())),
            "Gt" => Some(ToleratedValue::GreaterThan(self.toleration_bound(text, at)?)),
            "Lt" => Some(ToleratedValue::LessThan(self.toleration_bound(text, at)?)),
            _ => None,
        };
        let key = name(&found.key);
        if key.is_none() && value.is_some() {
            self.error(at.field("operator"), "a toleration with no key needs the operator Exists");
        }
        Some(Toleration { key, value, effect })
    }

    fn toleration_bound(&mut self, text: &str, toleration: FieldRef) -> Option<i64> {
        let bound = plain_integer(text);
        if bound.is_none() {
            self.error(toleration.field("value"), format!("{text:?} is not a whole number"))
                .help("Gt and Lt take a number with no plus and no leading zero, such as \"950\"");
        }
        bound
    }

    fn host_ports(&mut self, spec: &api::PodSpec, at: FieldRef) -> Box<[HostPort]> {
        let (init, main) = (at.field("initContainers"), at.field("containers"));
        let sidecars = init.items(&spec.init_containers).filter(|(each, _)| is_sidecar(each));
        let mut ports = Vec::new();
        for (container, at) in sidecars.chain(main.each(&spec.containers)) {
            for (found, at) in at.field("ports").items(&container.ports) {
                let Some(number) = found.host_port.filter(|number| *number != 0) else { continue };
                // An invalid hostIP counts as "every address", so the port conflicts with all
                // others of its number.
                let address = found.host_ip.as_deref().and_then(|text| text.parse::<IpAddr>().ok());
                ports.push(HostPort {
                    address: address.filter(|address| *address != Ipv4Addr::UNSPECIFIED),
                    protocol: self.protocol(&at.into(), found.protocol.as_deref()),
                    port: self.port(at.field("hostPort").into(), number),
                });
            }
        }
        ports.into()
    }
}

fn pod_claim(found: &api::PodResourceClaim) -> PodClaim {
    let source = match name(&found.resource_claim_name) {
        Some(claim) => ClaimSource::Named(claim),
        None => {
            ClaimSource::Template(name(&found.resource_claim_template_name).unwrap_or_default())
        }
    };
    PodClaim { name: intern::name(&found.name), source }
}

pub(super) fn name(text: &Option<String>) -> Option<Name> {
    text.as_deref().filter(|text| !text.is_empty()).map(intern::name)
}

/// The controller of an object, if that is of a kind that Lodesman reads.
fn owner(metadata: &ObjectMeta) -> Option<(Kind, Name)> {
    let mut owners = metadata.owner_references.iter().flatten();
    let owner = owners.find(|owner| owner.controller == Some(true))?;
    let kind = match (&*owner.api_version, &*owner.kind) {
        ("apps/v1", "ReplicaSet") => Kind::ReplicaSet,
        ("apps/v1", "StatefulSet") => Kind::StatefulSet,
        ("apps/v1", "Deployment") => Kind::Deployment,
        ("apps/v1", "DaemonSet") => Kind::DaemonSet,
        ("v1", "Node") => Kind::Node,
        ("batch/v1", "Job") => Kind::Job,
        ("v1", "ReplicationController") => Kind::ReplicationController,
        _ => return None,
    };
    Some((kind, intern::name(&owner.name)))
}

/// Adds `:latest` to an image that has no tag. A colon before the last slash is not a tag but the
/// registry's port, as in `registry:5000/app`.
fn image(written: &str) -> Name {
    let has_tag = written.rfind(':') > written.rfind('/');
    if has_tag { written.into() } else { format!("{written}:latest").into() }
}
