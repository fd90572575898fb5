//! Gives workloads the pods that their controllers would: it creates the missing ones, and removes
//! those that are outdated or too many. The result is the state after any rollout has ended.

use std::{
    collections::{HashMap, HashSet},
    hash::{DefaultHasher, Hash, Hasher},
    sync::Arc,
};

use k8s_openapi::{
    api::{apps::v1 as apps, batch::v1 as batch, core::v1 as core},
    apimachinery::pkg::apis::meta::v1::LabelSelector,
};
use lodesman_objects::{
    Key, Kind, Labels, Life, Node, Object, ObjectRef, Operator, Pod, PodOwner, Report, Requirement,
    Selector,
    convert::{FieldRef, Findings, labels},
    count,
    manifest::Entry,
};

use crate::{
    backdrop::Backdrop,
    batch::{PodBatch, add_label},
    daemon_sets::DaemonSets,
    revisions::{self, TEMPLATE_HASH},
    validate::read,
    workloads::Workloads,
};

/// The most pods that are created in all, which is as many as Kubernetes supports in one cluster.
const MAX_PODS: usize = 150_000;
/// Marks the pods of an Argo Rollout, which often has a namesake Deployment with no replicas.
const ARGO_HASH: &str = "rollouts-pod-template-hash";

/// Returns entries for the objects that the workloads among `entries` give rise to, and the pods
/// that they remove. `pods` and `nodes` are all that exist.
pub(crate) fn reconcile(
    entries: &[Entry],
    pods: &[Arc<Pod>],
    nodes: &[Arc<Node>],
    backdrop: &Backdrop,
    workloads: &mut Workloads,
    reports: &mut Vec<Report>,
) -> (Vec<Entry>, HashSet<Key>) {
    workloads.taken = pods.iter().map(|pod| pod.key.clone()).collect();
    let mut controllers = Controllers::new(entries, pods, backdrop, workloads);
    let (mut daemon_sets, mut created) = (DaemonSets::new(nodes, pods), Vec::new());
    for entry in entries {
        let objects = match entry.reference.kind {
            Kind::Deployment => read(entry, reports, |found, f| controllers.deployment(found, f)),
            // An invalid StatefulSet has been reported already.
            Kind::StatefulSet if entry.object.is_some() => {
                read(entry, reports, |found, f| controllers.stateful_set(found, f))
            }
            Kind::Job => read(entry, reports, |found, f| controllers.job(found, f)),
            Kind::DaemonSet => {
                read(entry, reports, |found, f| controllers.daemon_set(found, &mut daemon_sets, f))
            }
            _ => None,
        };
        created.extend(objects.into_iter().flatten().map(|object| entry.derive(object)));
    }
    let mut is_reported = false;
    for entry in entries {
        let Some(Object::Node(node)) = &entry.object else { continue };
        let mut findings = Findings::new(entry.reference.clone());
        let mut pods = daemon_sets.inferred_pods(node, &mut findings);
        pods.retain(|pod| controllers.workloads.taken.insert(pod.reference().key));
        if !pods.is_empty() && !std::mem::replace(&mut is_reported, true) {
            reports.extend(findings.diagnostics.into_iter().map(|found| entry.locate(found)));
        }
        created.extend(pods.into_iter().map(|pod| entry.derive(pod)));
    }
    (created, controllers.removed)
}

struct Controllers<'a> {
    backdrop: &'a Backdrop,
    workloads: &'a mut Workloads,
    /// The unfinished pods that have a controller, by their workload.
    owned: HashMap<ObjectRef, Vec<&'a Arc<Pod>>>,
    /// The other unfinished pods, by namespace.
    ownerless: HashMap<&'a str, Vec<&'a Arc<Pod>>>,
    replica_sets: HashMap<&'a Key, &'a Entry>,
    removed: HashSet<Key>,
    /// The [`Backdrop::subject`] is among the pods.
    has_subject: bool,
    /// How many more pods may be created.
    room: usize,
}

impl<'a> Controllers<'a> {
    fn new(
        entries: &'a [Entry],
        pods: &'a [Arc<Pod>],
        backdrop: &'a Backdrop,
        workloads: &'a mut Workloads,
    ) -> Self {
        let (mut owned, mut ownerless) = (HashMap::<_, Vec<_>>::new(), HashMap::<_, Vec<_>>::new());
        for pod in pods.iter().filter(|pod| pod.life != Life::Finished) {
            match workload_of(pod) {
                Some(workload) => owned.entry(workload).or_default().push(pod),
                None => ownerless.entry(&*pod.key.namespace).or_default().push(pod),
            }
        }
        let replica_sets = (entries.iter().filter(|it| it.reference.kind == Kind::ReplicaSet))
            .map(|entry| (&entry.reference.key, entry))
            .collect();
        let (removed, room) = (HashSet::new(), MAX_PODS);
        let has_subject = backdrop.subject.as_ref().is_some_and(|name| {
            let waits_for = |pod: &Pod| workload_of(pod).filter(|_| pod.node.is_none());
            pods.iter().any(|pod| {
                pod.key.name == *name || waits_for(pod).is_some_and(|it| it.key.name == *name)
            })
        });
        Self { backdrop, workloads, owned, ownerless, replica_sets, removed, has_subject, room }
    }

    /// Whether the workload keeps exactly the `pods` that it has.
    fn is_settled(&self, workload: &ObjectRef, pods: &[&Arc<Pod>]) -> bool {
        self.backdrop.stored.contains(workload) || self.has_subject && !pods.is_empty()
    }

    fn deployment(&mut self, found: apps::Deployment, findings: &mut Findings) -> Vec<Object> {
        let (reference, key) = (findings.reference.clone(), findings.reference.key.clone());
        let apps::DeploymentSpec { selector, template, replicas, paused, .. } = found.spec;
        let selector = own_selector(&selector, &template, findings);
        let mut pods = self.pods_of(&reference, &selector);
        // A ReplicaSet's name alone does not show that it is this Deployment's.
        let is_own = |pod: &Pod| {
            pod.labels.get(ARGO_HASH).is_none()
                && (pod.uid.is_none() || selector.matches(&pod.labels))
        };
        pods.retain(|pod| pod.life == Life::Active && is_own(pod));
        let former = self.former::<apps::Deployment>(findings).map(|former| former.spec);
        let replicas = replicas.or(former.as_ref().and_then(|former| former.replicas));
        let mut batch = PodBatch::new(&key, template, (Kind::ReplicaSet, key.name.clone()));
        let (mut kept, mut outdated) =
            self.sort_out(&pods, &mut batch, former.map(|it| it.template), findings);
        if paused == Some(true) {
            kept.append(&mut outdated);
        }

        // New pods join the ReplicaSet of the present template. If there is none we create it,
        // because default topology spreading uses its selector, and `matchLabelKeys` its label.
        let mut objects = Vec::new();
        let newest = kept.iter().filter(|pod| pod.owner.is_some()).max_by_key(|pod| pod.created);
        if let Some((pod, owner)) = newest.and_then(|pod| Some((pod, pod.owner.clone()?))) {
            batch.owner = owner;
            let hash = pod.labels.get(TEMPLATE_HASH);
            hash.inspect(|hash| add_label(&mut batch.template, TEMPLATE_HASH, hash));
        } else {
            let mut hasher = DefaultHasher::new();
            key.hash(&mut hasher);
            let hash = format!("{:08x}", hasher.finish() >> 32);
            add_label(&mut batch.template, TEMPLATE_HASH, &hash);
            let operator = Operator::In([(*hash).into()].into());
            let revision = Requirement { key: TEMPLATE_HASH.into(), operator };
            let selector = Selector(selector.0.into_iter().chain([revision]).collect());
            let set = PodOwner { key: key.sibling(format!("{}-{hash}", key.name)), selector };
            batch.owner.1 = set.key.name.clone();
            objects.push(Object::PodOwner(Kind::ReplicaSet, Arc::new(set)));
        }

        if !self.is_settled(&reference, &pods) {
            let wanted = wanted(replicas, pods.len());
            // Scaling down takes pending pods first, and then the youngest.
            kept.sort_by_key(|pod| (pod.owner.is_some(), pod.node.is_none(), pod.created));
            let surplus = kept.iter().skip(wanted).filter(|pod| pod.owner.is_some());
            self.remove(&outdated, &surplus.copied().collect::<Vec<_>>(), findings);
            objects.extend(self.add(
                &batch,
                "replicas",
                wanted.saturating_sub(kept.len()),
                findings,
            ));
        }
        self.workloads.batches.insert(reference, batch);
        objects
    }

    fn stateful_set(&mut self, found: apps::StatefulSet, findings: &mut Findings) -> Vec<Object> {
        let (reference, spec) = (findings.reference.clone(), found.spec);
        let selector = own_selector(&spec.selector, &spec.template, findings);
        let pods = self.pods_of(&reference, &selector);
        let former = self.former::<apps::StatefulSet>(findings).map(|former| former.spec);
        let replicas = spec.replicas.or(former.as_ref().and_then(|former| former.replicas));
        let owner = (Kind::StatefulSet, reference.key.name.clone());
        let mut batch = PodBatch::new(&reference.key, spec.template, owner);
        batch.first = spec.ordinals.and_then(|it| it.start?.try_into().ok()).unwrap_or(0);
        batch.claims = spec.volume_claim_templates.unwrap_or_default();
        let (_, mut outdated) =
            self.sort_out(&pods, &mut batch, former.map(|it| it.template), findings);

        let mut objects = Vec::new();
        if !self.is_settled(&reference, &pods) {
            let wanted = wanted(replicas, pods.len());
            let position = |pod: &Pod| {
                pod.key.name.rsplit_once('-')?.1.parse::<usize>().ok()?.checked_sub(batch.first)
            };
            let is_surplus =
                |pod: &Pod| pod.owner.is_some() && position(pod).is_none_or(|it| it >= wanted);
            let strategy = spec.update_strategy.unwrap_or_default();
            let spared = match strategy.type_.as_deref() {
                Some("OnDelete") => usize::MAX,
                _ => strategy
                    .rolling_update
                    .and_then(|it| it.partition?.try_into().ok())
                    .unwrap_or(0),
            };
            outdated.retain(|pod| !is_surplus(pod) && position(pod) >= Some(spared));
            let surplus: Vec<_> = pods.iter().copied().filter(|pod| is_surplus(pod)).collect();
            self.remove(&outdated, &surplus, findings);
            // A StatefulSet's new pod has the name, and so the claims, of the one that it replaces.
            outdated
                .iter()
                .chain(&surplus)
                .for_each(|pod| _ = self.workloads.taken.remove(&pod.key));
            let kept = pods.len() - outdated.len() - surplus.len();
            objects = self.add(&batch, "replicas", wanted.saturating_sub(kept), findings);
        }
        self.workloads.batches.insert(reference, batch);
        objects
    }

    fn daemon_set(
        &mut self,
        mut found: apps::DaemonSet,
        daemon_sets: &mut DaemonSets,
        findings: &mut Findings,
    ) -> Vec<Object> {
        let selector = own_selector(&found.spec.selector, &found.spec.template, findings);
        let mut own = self.pods_of(&findings.reference, &selector);
        own.first()
            .inspect(|pod| self.workloads.classes.borrow_priority(&mut found.spec.template, pod));
        let is_settled = self.is_settled(&findings.reference, &own);
        if !is_settled {
            let former = self.former::<apps::DaemonSet>(findings).map(|it| it.spec.template);
            let classes = &self.workloads.classes;
            let outdated =
                daemon_sets.outdated_pods(&found, former.as_ref(), &own, classes, findings);
            self.remove(&outdated, &[], findings);
            outdated.iter().for_each(|pod| _ = self.workloads.taken.remove(&pod.key));
            own.retain(|pod| !self.removed.contains(&pod.key));
        }
        let classes = &self.workloads.classes;
        let mut pods = daemon_sets.missing_pods(found, &own, is_settled, classes, findings);
        pods.retain(|pod| self.workloads.taken.insert(pod.reference().key));
        if self.make_room("selector", pods.len(), findings) { pods } else { Vec::new() }
    }

    fn job(&mut self, found: batch::Job, findings: &mut Findings) -> Vec<Object> {
        const NAME_LABELS: [&str; 2] = ["batch.kubernetes.io/job-name", "job-name"];
        let key = findings.reference.key.clone();
        let (mut spec, status) = (found.spec.unwrap_or_default(), found.status.unwrap_or_default());
        let has_pods = NAME_LABELS.into_iter().any(|label| {
            let selector = Selector::from(&Labels::from_iter([(label, key.name.clone())]));
            !self.pods_of(&findings.reference, &selector).is_empty()
        });
        let is_over = (status.conditions.iter().flatten())
            .any(|each| matches!(&*each.type_, "Complete" | "Failed") && each.status == "True");
        if has_pods || is_over || spec.suspend == Some(true) {
            return Vec::new();
        }
        NAME_LABELS.iter().for_each(|label| add_label(&mut spec.template, label, &key.name));
        let succeeded = status.succeeded.unwrap_or(0);
        let left = spec.completions.map_or(i32::MAX, |all| all.saturating_sub(succeeded).max(0));
        let pods = wanted(Some(spec.parallelism.unwrap_or(1).min(left)), 0);
        let batch = PodBatch::new(&key, spec.template, (Kind::Job, key.name.clone()));
        self.add(&batch, "parallelism", pods, findings)
    }

    /// A pod that names no controller is taken to belong to whichever selects it.
    fn pods_of(&self, workload: &ObjectRef, selector: &Selector) -> Vec<&'a Arc<Pod>> {
        let ownerless = self.ownerless.get(&*workload.key.namespace).into_iter().flatten();
        let selected = ownerless.filter(|pod| selector.matches(&pod.labels));
        self.owned.get(workload).into_iter().flatten().chain(selected).copied().collect()
    }

    /// The definition that this workload's replaces.
    fn former<T: serde::de::DeserializeOwned>(&self, findings: &Findings) -> Option<T> {
        self.backdrop.replaced.get(&findings.reference)?.decode(&mut findings.scratch())
    }

    /// Divides the pods into the current and the outdated, and lets the batch learn from the current.
    fn sort_out(
        &self,
        pods: &[&'a Arc<Pod>],
        batch: &mut PodBatch,
        former: Option<core::PodTemplateSpec>,
        findings: &Findings,
    ) -> (Vec<&'a Arc<Pod>>, Vec<&'a Arc<Pod>>) {
        let classes = &self.workloads.classes;
        pods.first().inspect(|pod| classes.borrow_priority(&mut batch.template, pod));
        let origin = |pod: &Pod| {
            let (_, name) = pod.owner.as_ref().filter(|(kind, _)| *kind == Kind::ReplicaSet)?;
            let set = self.replica_sets.get(&pod.key.sibling(name.clone()))?;
            set.decode::<apps::ReplicaSet>(&mut findings.scratch())?.spec.template
        };
        let (current, outdated) = match self.is_settled(&findings.reference, pods) {
            true => (pods.to_vec(), Vec::new()),
            false => revisions::partition(pods, batch, classes, findings, |pod| {
                origin(pod).or_else(|| former.clone())
            }),
        };
        let from_cluster = current.iter().filter(|pod| pod.uid.is_some() && pod.owner.is_some());
        batch.model = from_cluster.max_by_key(|pod| pod.created).copied().cloned();
        (current, outdated)
    }

    /// Pods that vanish from the answer are reported, in case that was not meant.
    fn remove(&mut self, outdated: &[&Arc<Pod>], surplus: &[&Arc<Pod>], findings: &mut Findings) {
        if !outdated.is_empty() {
            let message = format!("this template replaces {}", count(outdated.len(), "pod"));
            findings.warning(FieldRef::SPEC.field("template"), message);
        }
        if !surplus.is_empty() {
            let message = format!("scaling down removes {}", count(surplus.len(), "pod"));
            findings.warning(FieldRef::SPEC.field("replicas"), message);
        }
        self.removed.extend(outdated.iter().chain(surplus).map(|pod| pod.key.clone()));
    }

    /// Creates pods and their claims, skipping names that are taken. `field` asks for them.
    fn add(
        &mut self,
        batch: &PodBatch,
        field: &str,
        pods: usize,
        findings: &mut Findings,
    ) -> Vec<Object> {
        if !self.make_room(field, pods, findings) {
            return Vec::new();
        }
        let Workloads { classes, claims, taken, .. } = &mut *self.workloads;
        let numbers = (batch.first..).filter(|&number| taken.insert(batch.key(number)));
        batch.create(&numbers.take(pods).collect::<Vec<_>>(), classes, claims, findings)
    }

    fn make_room(&mut self, field: &str, pods: usize, findings: &mut Findings) -> bool {
        let Some(left) = self.room.checked_sub(pods) else {
            let message = format!("{field} must give from 0 to {} new pods", self.room);
            let help = format!("all workloads together may get {MAX_PODS} pods");
            findings.error(FieldRef::SPEC.field(field), message).help(help);
            return false;
        };
        self.room = left;
        true
    }
}

/// The workload that a pod belongs to. A ReplicaSet is named after its Deployment.
pub fn workload_of(pod: &Pod) -> Option<ObjectRef> {
    let (kind, name) = pod.owner.as_ref()?;
    Some(match name.rsplit_once('-').filter(|_| *kind == Kind::ReplicaSet) {
        Some((deployment, _)) => ObjectRef::new(Kind::Deployment, pod.key.sibling(deployment)),
        None => ObjectRef::new(*kind, pod.key.sibling(name.clone())),
    })
}

/// How many pods a workload wants. Without `replicas` it keeps those that it has, as under an
/// autoscaler. A negative number becomes one for which there is never room.
fn wanted(replicas: Option<i32>, existing: usize) -> usize {
    replicas.map_or(existing.max(1), |replicas| replicas.try_into().unwrap_or(usize::MAX))
}

fn own_selector(
    found: &LabelSelector,
    template: &core::PodTemplateSpec,
    findings: &mut Findings,
) -> Selector {
    let at = FieldRef::SPEC.field("selector");
    let Some(selector) = findings.selector(Some(found), at) else { return Selector::default() };
    let own = template.metadata.as_ref().map(|metadata| labels(&metadata.labels));
    if selector.is_empty() || !selector.matches(&own.unwrap_or_default()) {
        findings.error(at, "a selector that matches the template's labels is required");
    }
    selector
}
