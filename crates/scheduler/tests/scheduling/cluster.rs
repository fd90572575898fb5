//! A scheduler with a clock, and short ways to write nodes and pods.

use std::{sync::Arc, time::Duration};

use lodesman_objects::{
    Change, Key, Kind, Labels, Life, Node, Object, ObjectRef, Pod, PodSpec, Resources,
};
use lodesman_scheduler::{Attempt, Nomination, Outcome, Scheduler, config::Config};

pub const HOST: &str = "kubernetes.io/hostname";

pub struct Cluster {
    pub scheduler: Scheduler,
    pub now: Duration,
}

impl Cluster {
    pub fn new(changes: impl IntoIterator<Item = Change>) -> Self {
        let mut cluster =
            Self { scheduler: Scheduler::new(&Config::default().plan, 1), now: Duration::ZERO };
        changes.into_iter().for_each(|change| cluster.apply(change));
        cluster
    }

    pub fn apply(&mut self, change: Change) {
        self.scheduler.apply(change, self.now);
    }

    /// `pod>node` for a bind, `pod!node-victim-victim` for a preemption, `pod?` for neither.
    pub fn run(&mut self) -> String {
        let attempts = std::iter::from_fn(|| self.scheduler.schedule_one(self.now));
        let described = attempts.map(|Attempt { pod, outcome, .. }| match outcome {
            Outcome::Bind { node } => format!("{}>{node}", pod.key.name),
            Outcome::Unschedulable { nomination: Nomination::Preempt(preemption), .. } => {
                let victims: Vec<_> =
                    preemption.victims.iter().map(|victim| &*victim.key.name).collect();
                format!("{}!{}-{}", pod.key.name, preemption.node, victims.join("-"))
            }
            Outcome::Unschedulable { .. } => format!("{}?", pod.key.name),
            Outcome::Failed { .. } => format!("{}~", pod.key.name),
        });
        described.collect::<Vec<_>>().join(" ")
    }
}

pub fn node(name: &str, cores: i64) -> Node {
    Node {
        key: Key::new("", name),
        labels: Labels::from_iter([(HOST, name)]),
        is_unschedulable: false,
        taints: Box::default(),
        allocatable: Resources { cpu: cores * 1000, memory: 1 << 30, ..Resources::default() },
        pod_limit: 110,
        images: Box::default(),
        declared_features: Box::default(),
    }
}

pub fn pod(name: &str, cores: i64, priority: i32) -> Pod {
    let requests = Resources { cpu: cores * 1000, ..Resources::default() };
    Pod {
        key: Key::new("default", name),
        uid: Some(name.into()),
        labels: Labels::from_iter([("app", name)]),
        created: None,
        started: None,
        owner: None,
        node: None,
        nominated_node: None,
        generated_claims: [].into(),
        life: Life::Active,
        unscheduled: None,
        spec: Arc::new(PodSpec {
            scheduler_name: "default-scheduler".into(),
            priority,
            scored_when_placed: requests.clone(),
            scored_when_pending: requests.clone(),
            requests,
            ..PodSpec::default()
        }),
    }
}

pub fn with(mut pod: Pod, edit: impl FnOnce(&mut PodSpec)) -> Pod {
    edit(Arc::make_mut(&mut pod.spec));
    pod
}

pub fn on(node: &str, pod: Pod) -> Pod {
    Pod { node: Some(node.into()), ..pod }
}

pub fn put(pod: Pod) -> Change {
    Change::Put(Object::Pod(Arc::new(pod)))
}

pub fn add(node: Node) -> Change {
    Change::Put(Object::Node(Arc::new(node)))
}

pub fn delete(pod: &str) -> Change {
    Change::Delete(ObjectRef::new(Kind::Pod, Key::new("default", pod)))
}
