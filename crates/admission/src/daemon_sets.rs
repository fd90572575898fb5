//! Gives nodes the pods of DaemonSets, as their controller would.
//!
//! A node that has no pods is new, and its DaemonSet pods would start before any other. So they are
//! put on it at once, if they fit. On any other node a missing pod is pending, and tied to the node.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    sync::Arc,
};

use k8s_openapi::api::{apps::v1 as apps, core::v1 as core};
use lodesman_objects::{
    Key, Kind, Life, Name, Node, NodeTerm, Object, Operator, Pod, Resources, TaintEffect,
    convert::{FieldRef, Findings},
};

use crate::{batch::PodBatch, classes::Classes, revisions};

/// The controller lets its pods tolerate these taints, each under `node.kubernetes.io/`.
const TOLERATED: [(&str, &str); 6] = [
    ("not-ready", "NoExecute"),
    ("unreachable", "NoExecute"),
    ("disk-pressure", "NoSchedule"),
    ("memory-pressure", "NoSchedule"),
    ("pid-pressure", "NoSchedule"),
    ("unschedulable", "NoSchedule"),
];

pub(crate) struct DaemonSets<'a> {
    nodes: &'a [Arc<Node>],
    /// What we have put on each node that had no pods, and in how many pods.
    new_nodes: HashMap<&'a Name, (Resources, i64)>,
    /// The newest pod of each DaemonSet that has not been defined so far.
    undefined: BTreeMap<Key, &'a Arc<Pod>>,
}

impl<'a> DaemonSets<'a> {
    pub fn new(nodes: &'a [Arc<Node>], pods: &'a [Arc<Pod>]) -> Self {
        let mut new_nodes: HashMap<_, _> =
            nodes.iter().map(|node| (&node.key.name, <_>::default())).collect();
        let mut undefined = BTreeMap::<Key, &Arc<Pod>>::new();
        for pod in pods.iter().filter(|pod| pod.life != Life::Finished) {
            let is_daemon = matches!(pod.owner, Some((Kind::DaemonSet, _)));
            let node = if is_daemon { node_of(pod) } else { pod.node.as_ref() };
            node.inspect(|node| _ = new_nodes.remove(node));
            if let (Some((Kind::DaemonSet, name)), Life::Active) = (&pod.owner, pod.life) {
                let newest = undefined.entry(pod.key.sibling(name.clone())).or_insert(pod);
                *newest = if pod.created > newest.created { pod } else { *newest };
            }
        }
        Self { nodes, new_nodes, undefined }
    }

    /// The pods among its own that a DaemonSet would replace, or take off a node that it no longer
    /// selects. `former` is the template of the definition that this one replaces.
    pub fn outdated_pods<'p>(
        &self,
        found: &apps::DaemonSet,
        former: Option<&core::PodTemplateSpec>,
        own: &[&'p Arc<Pod>],
        classes: &Classes,
        findings: &Findings,
    ) -> Vec<&'p Arc<Pod>> {
        let key = &findings.reference.key;
        let batch =
            PodBatch::new(key, found.spec.template.clone(), (Kind::DaemonSet, key.name.clone()));
        let model = batch.pod(0, classes, &mut findings.scratch());
        let unpinned = |pod: &&Arc<Pod>| {
            let mut pod = Pod::clone(pod);
            // The controller has replaced the template's affinity with the name of the pod's node.
            Arc::make_mut(&mut pod.spec)
                .node_affinity
                .required
                .clone_from(&model.spec.node_affinity.required);
            Arc::new(pod)
        };
        let strategy = found.spec.update_strategy.as_ref().and_then(|it| it.type_.as_deref());
        let rolling =
            Vec::from_iter(own.iter().filter(|_| strategy != Some("OnDelete")).map(unpinned));
        let (_, edited) =
            revisions::partition(&Vec::from_iter(&rolling), &batch, classes, findings, |_| {
                former.cloned()
            });
        let edited: HashSet<_> = edited.into_iter().map(|pod| &pod.key).collect();
        let unselected: HashSet<_> = (self.nodes.iter().filter(|node| !selects(&model, node)))
            .map(|node| &node.key.name)
            .collect();
        let is_misplaced = |pod: &Pod| {
            pod.owner.is_some() && node_of(pod).is_some_and(|it| unselected.contains(it))
        };
        own.iter().copied().filter(|pod| edited.contains(&pod.key) || is_misplaced(pod)).collect()
    }

    /// The pods that a DaemonSet lacks, given those that it has. One that `is_settled` gets pods
    /// only on new nodes.
    pub fn missing_pods(
        &mut self,
        found: apps::DaemonSet,
        own: &[&Arc<Pod>],
        is_settled: bool,
        classes: &Classes,
        findings: &mut Findings,
    ) -> Vec<Object> {
        let (key, mut template) = (findings.reference.key.clone(), found.spec.template);
        self.undefined.remove(&key);
        add_tolerations(template.spec.get_or_insert_default());
        let batch = PodBatch::new(&key, template, (Kind::DaemonSet, key.name.clone()));
        let model = batch.pod(0, classes, &mut findings.scratch());
        let served: HashSet<_> = own.iter().filter_map(|pod| node_of(pod)).collect();
        let lacking: Vec<_> = (self.nodes.iter())
            .filter(|node| !is_settled || self.new_nodes.contains_key(&node.key.name))
            .filter(|node| !served.contains(&node.key.name) && belongs_on(&model, node))
            .collect();
        if !lacking.is_empty() {
            batch.pod(0, classes, findings);
        }
        lacking.into_iter().map(|node| self.start(&key, &model, node)).collect()
    }

    /// The pods that a new node gets from the DaemonSets that are known only by their pods.
    pub fn inferred_pods(&mut self, node: &Node, findings: &mut Findings) -> Vec<Object> {
        if !self.new_nodes.contains_key(&node.key.name) {
            return Vec::new();
        }
        let mut pods = Vec::new();
        for (key, pod) in self.undefined.clone() {
            let mut model = Pod::clone(pod);
            // The controller has replaced the template's affinity with the name of the pod's node.
            Arc::make_mut(&mut model.spec).node_affinity.required = None;
            if belongs_on(&model, node) {
                pods.push(self.start(&key, &model, node));
            }
        }
        if !pods.is_empty() {
            findings
                .warning(
                    FieldRef::SPEC,
                    "this empty node gets copies of other nodes' DaemonSet pods",
                )
                .help("for their node affinity to count, add: kubectl get daemonsets -A -o yaml");
        }
        pods
    }

    fn start(&mut self, set: &Key, model: &Pod, node: &Node) -> Object {
        let name = &node.key.name;
        let mut pod = Pod {
            key: set.sibling(format!("{}-{name}", set.name)),
            uid: None,
            started: None,
            node: None,
            nominated_node: None,
            generated_claims: [].into(),
            ..model.clone()
        };
        // A pod with device claims has to be scheduled, or it would get no devices.
        let load = self.new_nodes.get_mut(name).filter(|_| pod.spec.resource_claims.is_empty());
        if let Some((requested, pods)) = load {
            let mut sum = requested.clone();
            sum.add(&pod.spec.requests);
            let fits = sum.iter().all(|(name, amount)| amount <= node.allocatable.get(&name));
            if fits && *pods < node.pod_limit {
                (*requested, *pods, pod.node) = (sum, *pods + 1, Some(name.clone()));
                return Object::Pod(Arc::new(pod));
            }
        }
        let pin = NodeTerm { name: [Operator::In([name.clone()].into())].into(), ..<_>::default() };
        Arc::make_mut(&mut pod.spec).node_affinity.required = Some([pin].into());
        Object::Pod(Arc::new(pod))
    }
}

/// The node that a DaemonSet's pod is on, or is meant for.
fn node_of(pod: &Pod) -> Option<&Name> {
    pod.node.as_ref().or_else(|| {
        match pod.spec.node_affinity.required.as_ref()?.first()?.name.first()? {
            Operator::In(names) => names.first(),
            _ => None,
        }
    })
}

fn selects(pod: &Pod, node: &Node) -> bool {
    pod.spec.node_selector.matches(&node.labels) && pod.spec.node_affinity.admits(node)
}

fn belongs_on(pod: &Pod, node: &Node) -> bool {
    let mut taints = node.taints.iter().filter(|it| it.effect != TaintEffect::PreferNoSchedule);
    selects(pod, node)
        && taints.all(|taint| pod.spec.tolerations.iter().any(|it| it.tolerates(taint)))
}

fn add_tolerations(spec: &mut core::PodSpec) {
    let network =
        (spec.host_network == Some(true)).then_some(("network-unavailable", "NoSchedule"));
    let toleration = |(name, effect): (&str, &str)| core::Toleration {
        key: Some(format!("node.kubernetes.io/{name}")),
        operator: Some("Exists".into()),
        effect: Some(effect.into()),
        ..<_>::default()
    };
    spec.tolerations
        .get_or_insert_default()
        .extend(TOLERATED.into_iter().chain(network).map(toleration));
}
