//! Creates the pods of Deployments, StatefulSets and Jobs, as their controllers would. A workload
//! that already has pods in the files gets no more.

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
    Key, Kind, Labels, Life, Name, Object, Operator, Pod, PodOwner, Report, Requirement, Selector,
    convert::{FieldRef, Findings, labels},
    manifest::Entry,
};

use crate::{claims::Claims, classes::Classes, validate::read};

/// The most pods that are created in all, which is as many as Kubernetes supports in one cluster.
const MAX_PODS: usize = 150_000;

/// Returns entries for the objects that the workloads among `entries` give rise to. `written` are
/// the pods in the files.
pub(crate) fn expand(
    entries: &[Entry],
    written: &[Arc<Pod>],
    classes: &Classes,
    claims: &Claims,
    reports: &mut Vec<Report>,
) -> Vec<Entry> {
    let mut existing = HashMap::<_, Vec<_>>::new();
    written.iter().for_each(|pod| existing.entry(&*pod.key.namespace).or_default().push(&**pod));
    let taken = written.iter().map(|pod| pod.key.clone()).collect();
    let mut controllers = Controllers { classes, claims, existing, taken, room: MAX_PODS };
    let mut created = Vec::new();
    for entry in entries {
        let objects = match entry.reference.kind {
            Kind::Deployment => read(entry, reports, |found, f| controllers.deployment(found, f)),
            // An invalid StatefulSet has been reported already.
            Kind::StatefulSet if entry.object.is_some() => {
                read(entry, reports, |found, f| controllers.stateful_set(found, f))
            }
            Kind::Job => read(entry, reports, |found, f| controllers.job(found, f)),
            Kind::DaemonSet => read(entry, reports, |found, f| controllers.daemon_set(&found, f)),
            _ => None,
        };
        created.extend(objects.into_iter().flatten().map(|object| entry.derive(object)));
    }
    created
}

struct Controllers<'a> {
    classes: &'a Classes,
    claims: &'a Claims,
    /// The pods in the files, by namespace.
    existing: HashMap<&'a str, Vec<&'a Pod>>,
    taken: HashSet<Key>,
    /// How many more pods may be created.
    room: usize,
}

/// The pods to make from one template.
struct PodBatch {
    template: core::PodTemplateSpec,
    /// The field that says how many, and its value.
    count: (&'static str, i32),
    owner: (Kind, Name),
    /// A StatefulSet's `volumeClaimTemplates`.
    claims: Vec<core::PersistentVolumeClaim>,
}

impl Controllers<'_> {
    fn deployment(&mut self, found: apps::Deployment, findings: &mut Findings) -> Vec<Object> {
        let key = findings.reference.key.clone();
        let apps::DeploymentSpec { selector, mut template, replicas, .. } = found.spec;
        let selector = own_selector(&selector, &template, findings);
        let is_own = |(kind, name): &(Kind, Name)| {
            let deployment = name.rsplit_once('-').map(|(deployment, _)| deployment);
            *kind == Kind::ReplicaSet && deployment == Some(&key.name)
        };
        if self.is_running(&selector, is_own, replicas, findings) {
            return Vec::new();
        }

        // Create the ReplicaSet too, because default topology spreading uses its selector, and
        // `matchLabelKeys` often names its label.
        let mut hasher = DefaultHasher::new();
        key.hash(&mut hasher);
        let (label, hash) = ("pod-template-hash", format!("{:08x}", hasher.finish() >> 32));
        add_label(&mut template, label, &hash);
        let revision =
            Requirement { key: label.into(), operator: Operator::In([(*hash).into()].into()) };
        let selector = Selector(selector.0.into_iter().chain([revision]).collect());
        let set = PodOwner { key: key.sibling(format!("{}-{hash}", key.name)), selector };

        let owner = (Kind::ReplicaSet, set.key.name.clone());
        let count = ("replicas", replicas.unwrap_or(1));
        let batch = PodBatch { template, count, owner, claims: Vec::new() };
        let mut objects = vec![Object::PodOwner(Kind::ReplicaSet, Arc::new(set))];
        objects.extend(self.create(&batch, 0, findings, |_, _, _| ()));
        objects
    }

    fn stateful_set(&mut self, found: apps::StatefulSet, findings: &mut Findings) -> Vec<Object> {
        let spec = found.spec;
        let selector = own_selector(&spec.selector, &spec.template, findings);
        let owner = (Kind::StatefulSet, findings.reference.key.name.clone());
        if self.is_running(&selector, |each| *each == owner, spec.replicas, findings) {
            return Vec::new();
        }
        let count = ("replicas", spec.replicas.unwrap_or(1));
        let first = spec.ordinals.and_then(|ordinals| ordinals.start?.try_into().ok()).unwrap_or(0);
        let claims = spec.volume_claim_templates.unwrap_or_default();
        let batch = PodBatch { template: spec.template, count, owner, claims };
        self.create(&batch, first, findings, |template, name, index| {
            add_label(template, "statefulset.kubernetes.io/pod-name", name);
            add_label(template, "apps.kubernetes.io/pod-index", &index.to_string());
            let volumes = template.spec.get_or_insert_default().volumes.get_or_insert_default();
            for claim in batch.claims.iter().filter_map(|claim| claim.metadata.name.as_ref()) {
                volumes.retain(|volume| volume.name != *claim);
                let claim_name = format!("{claim}-{name}");
                let source =
                    core::PersistentVolumeClaimVolumeSource { claim_name, read_only: None };
                let persistent_volume_claim = Some(source);
                volumes.push(core::Volume { persistent_volume_claim, ..<_>::default() });
            }
        })
    }

    fn job(&mut self, found: batch::Job, findings: &mut Findings) -> Vec<Object> {
        const NAME_LABELS: [&str; 2] = ["batch.kubernetes.io/job-name", "job-name"];
        let key = findings.reference.key.clone();
        let (mut spec, status) = (found.spec.unwrap_or_default(), found.status.unwrap_or_default());
        let owner = (Kind::Job, key.name.clone());
        let has_pods = NAME_LABELS.into_iter().any(|label| {
            let selector = Selector::from(&Labels::from_iter([(label, key.name.clone())]));
            self.has_pods(&key, &selector, |each| *each == owner)
        });
        let is_over = (status.conditions.iter().flatten())
            .any(|each| matches!(&*each.type_, "Complete" | "Failed") && each.status == "True");
        if has_pods || is_over || spec.suspend == Some(true) {
            return Vec::new();
        }
        NAME_LABELS.iter().for_each(|label| add_label(&mut spec.template, label, &key.name));
        let succeeded = status.succeeded.unwrap_or(0);
        let left = spec.completions.map_or(i32::MAX, |all| all.saturating_sub(succeeded).max(0));
        let count = ("parallelism", spec.parallelism.unwrap_or(1).min(left));
        let batch = PodBatch { template: spec.template, count, owner, claims: Vec::new() };
        self.create(&batch, 0, findings, |_, _, _| ())
    }

    fn daemon_set(&self, found: &apps::DaemonSet, findings: &mut Findings) -> Vec<Object> {
        let key = findings.reference.key.clone();
        let selector = Some(&found.spec.selector);
        let selector = findings.selector(selector, FieldRef::SPEC.field("selector"));
        let owner = (Kind::DaemonSet, key.name.clone());
        if !selector.is_some_and(|selector| self.has_pods(&key, &selector, |it| *it == owner)) {
            let message = "a DaemonSet is not expanded, so its pods take no room here";
            findings.warning(FieldRef::SPEC, message).help("add its pods to the files");
        }
        Vec::new()
    }

    /// Whether the files hold any pod of the workload. It warns if they hold fewer than `replicas`,
    /// because the missing ones are not created.
    fn is_running(
        &self,
        selector: &Selector,
        is_own: impl Fn(&(Kind, Name)) -> bool,
        replicas: Option<i32>,
        findings: &mut Findings,
    ) -> bool {
        let wanted = usize::try_from(replicas.unwrap_or(1)).unwrap_or(0).max(1);
        let found = self.pods_of(&findings.reference.key, selector, is_own).take(wanted).count();
        if (1..wanted).contains(&found) {
            let message = format!("the files hold {found} of its {wanted} pods, and none is added");
            let help = "to place more, give a copy another name and the replicas to add";
            findings.warning(FieldRef::SPEC.field("replicas"), message).help(help);
        }
        found > 0
    }

    fn has_pods(
        &self,
        key: &Key,
        selector: &Selector,
        is_own: impl Fn(&(Kind, Name)) -> bool,
    ) -> bool {
        self.pods_of(key, selector, is_own).next().is_some()
    }

    /// A pod that names no controller is taken to belong to whichever selects it.
    fn pods_of(
        &self,
        key: &Key,
        selector: &Selector,
        is_own: impl Fn(&(Kind, Name)) -> bool,
    ) -> impl Iterator<Item = &Pod> {
        self.existing.get(&*key.namespace).into_iter().flatten().copied().filter(move |pod| {
            pod.life != Life::Finished
                && pod.owner.as_ref().map_or_else(|| selector.matches(&pod.labels), &is_own)
        })
    }

    /// Creates a batch's pods and their claims. Pods are numbered from `first`, skipping names that
    /// are taken.
    fn create(
        &mut self,
        batch: &PodBatch,
        first: usize,
        findings: &mut Findings,
        personalise: impl Fn(&mut core::PodTemplateSpec, &str, usize),
    ) -> Vec<Object> {
        let (field, count) = batch.count;
        let Some(count) = usize::try_from(count).ok().filter(|count| *count <= self.room) else {
            let message = format!("{field} must be from 0 to {}", self.room);
            let help = format!("all workloads together may have {MAX_PODS} pods");
            findings.error(FieldRef::SPEC.field(field), message).help(help);
            return Vec::new();
        };
        self.room -= count;
        let workload = findings.reference.key.clone();
        let keys = (first..).map(|n| (n, workload.sibling(format!("{}-{n}", workload.name))));
        let keys = keys.filter(|(_, key)| self.taken.insert(key.clone())).take(count);
        let (at, mut pods) = (FieldRef::SPEC.field("template"), Vec::<Arc<Pod>>::new());
        for (index, key) in keys {
            let mut template = batch.template.clone();
            personalise(&mut template, &key.name, index);
            let (metadata, spec) = (template.metadata.unwrap_or_default(), template.spec);
            // All pods have the same problems as their template, so report only those of the first.
            let mut ignored = Findings::new(findings.reference.clone());
            let findings = if pods.is_empty() { &mut *findings } else { &mut ignored };
            let found = core::Pod { metadata, spec, status: None };
            let mut pod = self.classes.admit(found, key, at.field("spec"), findings);
            pod.owner = Some(batch.owner.clone());
            pods.push(Arc::new(pod));
        }
        let templates = self.claims.templates(&batch.claims, &batch.template, findings);
        let claims = (pods.iter())
            .flat_map(|pod| templates.iter().flat_map(|each| self.claims.create(each, pod)));
        pods.iter().cloned().map(Object::Pod).chain(claims).collect()
    }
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

fn add_label(template: &mut core::PodTemplateSpec, key: &str, value: &str) {
    let labels = template.metadata.get_or_insert_default().labels.get_or_insert_default();
    labels.insert(key.into(), value.into());
}
