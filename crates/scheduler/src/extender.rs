//! Extenders: other programs that have a say in where a pod goes. The caller carries the messages.

use std::{
    collections::BTreeMap,
    path::PathBuf,
    pin::pin,
    sync::Arc,
    task::{Context, Poll, Waker},
    time::Duration,
};

use lodesman_objects::{Name, Pod};

#[derive(Clone, Debug, PartialEq)]
pub struct Extender {
    /// Without a final slash.
    pub url_prefix: String,
    pub filter_verb: Option<String>,
    pub prioritize_verb: Option<String>,
    pub preempt_verb: Option<String>,
    pub bind_verb: Option<String>,
    pub weight: i64,
    pub timeout: Duration,
    pub tls: Tls,
    /// It knows the nodes and their pods, so names and UIDs are enough.
    pub is_node_cache_capable: bool,
    /// With none, every pod is its business.
    pub managed_resources: Vec<Name>,
    /// Its failure does not fail the pod.
    pub is_ignorable: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Tls {
    pub is_insecure: bool,
    pub server_name: Option<String>,
    pub authority: Option<Pem>,
    /// The client's certificate and its key.
    pub identity: Option<(Pem, Pem)>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Pem {
    File(PathBuf),
    Data(Vec<u8>),
}

/// Puts questions to the extenders. Each is named by its index in the plan.
// One thread owns the scheduler, so these futures need not be `Send`.
#[expect(async_fn_in_trait)]
pub trait ExtenderClient {
    async fn filter(&self, extender: usize, pod: &Pod, nodes: &[Name]) -> Result<Filtered, String>;

    /// Asks them all at once, and answers in their order.
    async fn prioritize(
        &self,
        extenders: &[usize],
        pod: &Pod,
        nodes: &[Name],
    ) -> Vec<Result<Vec<(String, i64)>, String>>;

    /// The answer names each victim by [`uid_of`].
    async fn preempt(
        &self,
        extender: usize,
        pod: &Pod,
        candidates: &[Victims<Arc<Pod>>],
    ) -> Result<Vec<Victims<String>>, String>;

    /// A failure that does not stop the pod.
    fn report_ignored_failure(&self, extender: usize, cause: &str);
}

#[derive(Debug, Default, PartialEq)]
pub struct Filtered {
    pub passed: Vec<String>,
    /// Reasons by node. Preemption may help on these.
    pub failed: BTreeMap<String, String>,
    pub unresolvable: BTreeMap<String, String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Victims<P> {
    pub node: Name,
    pub pods: Vec<P>,
    pub budget_violations: usize,
}

impl Extender {
    /// Naming a managed resource is enough, even to ask for none of it.
    pub fn is_interested_in(&self, pod: &Pod) -> bool {
        let requested = pod.spec.requests.scalars.iter().map(|(name, _)| name);
        let mut named = requested.chain(&pod.spec.zeroed_resources);
        self.managed_resources.is_empty() || named.any(|name| self.managed_resources.contains(name))
    }

    pub fn needs_whole_nodes(&self) -> bool {
        !self.is_node_cache_capable
            && (self.filter_verb.is_some() || self.prioritize_verb.is_some())
    }
}

/// A pod in a file may have no UID, and then goes by its name.
pub fn uid_of(pod: &Pod) -> String {
    pod.uid.as_ref().map_or_else(|| pod.key.to_string(), ToString::to_string)
}

/// Reaches no extender, so a pod that needs one is not placed.
pub struct NoExtenders;

const UNREACHABLE: &str = "extenders cannot be reached from here";

impl ExtenderClient for NoExtenders {
    async fn filter(&self, _: usize, _: &Pod, _: &[Name]) -> Result<Filtered, String> {
        Err(UNREACHABLE.into())
    }

    async fn prioritize(
        &self,
        extenders: &[usize],
        _: &Pod,
        _: &[Name],
    ) -> Vec<Result<Vec<(String, i64)>, String>> {
        vec![Err(UNREACHABLE.into()); extenders.len()]
    }

    async fn preempt(
        &self,
        _: usize,
        _: &Pod,
        _: &[Victims<Arc<Pod>>],
    ) -> Result<Vec<Victims<String>>, String> {
        Err(UNREACHABLE.into())
    }

    fn report_ignored_failure(&self, _: usize, _: &str) {}
}

/// Runs work whose courier never waits.
pub(crate) fn run_without_waiting<T>(work: impl Future<Output = T>) -> T {
    let mut work = pin!(work);
    loop {
        if let Poll::Ready(result) = work.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
            return result;
        }
    }
}
