//! Extenders are HTTP services that filter nodes, score them, review preemptions or bind pods.
//!
//! This module has their settings, and the trait through which the scheduler calls them. This crate
//! does no I/O, so the HTTP client itself is in the `cluster` crate.

use std::{
    collections::BTreeMap,
    path::PathBuf,
    pin::pin,
    sync::Arc,
    task::{Context, Poll, Waker},
    time::Duration,
};

use lodesman_objects::{Name, Pod};

/// One item of the configuration's `extenders`. A verb is a path under `url_prefix`.
#[derive(Clone, Debug, PartialEq)]
pub struct Extender {
    /// The URL that each verb is appended to. It has no final slash.
    pub url_prefix: String,
    pub filter_verb: Option<String>,
    pub prioritize_verb: Option<String>,
    pub preempt_verb: Option<String>,
    pub bind_verb: Option<String>,
    pub weight: i64,
    pub timeout: Duration,
    pub tls: Tls,
    /// The extender has its own cache of nodes and pods, so it is sent only their names and UIDs.
    pub is_node_cache_capable: bool,
    /// The extender is called only for pods that ask for one of these, or for all pods if there are
    /// none.
    pub managed_resources: Vec<Name>,
    /// If a call fails, the pod is scheduled without this extender.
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

/// Calls the extenders. Each is named by its index in the plan's list.
// One thread owns the scheduler, so these futures need not be `Send`.
#[expect(async_fn_in_trait)]
pub trait ExtenderClient {
    async fn filter(&self, extender: usize, pod: &Pod, nodes: &[Name]) -> Result<Filtered, String>;

    /// Calls these extenders concurrently, and returns their scores by node in the same order.
    async fn prioritize(
        &self,
        extenders: &[usize],
        pod: &Pod,
        nodes: &[Name],
    ) -> Vec<Result<Vec<(String, i64)>, String>>;

    /// Lets the extender drop nodes or change the victims. Its answer names each victim by
    /// [`uid_of`].
    async fn preempt(
        &self,
        extender: usize,
        pod: &Pod,
        candidates: &[Victims<Arc<Pod>>],
    ) -> Result<Vec<Victims<String>>, String>;

    /// Tells the client of a failed call that scheduling went on without, so that it can be logged.
    fn report_ignored_failure(&self, extender: usize, cause: &str);
}

/// An extender's answer to `filter`.
#[derive(Debug, Default, PartialEq)]
pub struct Filtered {
    pub passed: Vec<String>,
    /// The reason for each rejected node on which preemption may help.
    pub failed: BTreeMap<String, String>,
    /// The reason for each rejected node on which it would not.
    pub unresolvable: BTreeMap<String, String>,
}

/// The pods that preemption would evict from one node.
#[derive(Clone, Debug, PartialEq)]
pub struct Victims<P> {
    pub node: Name,
    pub pods: Vec<P>,
    pub budget_violations: usize,
}

impl Extender {
    /// Whether the extender is called for this pod. As in kube-scheduler, a request for 0 of a
    /// managed resource counts too.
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

/// The UID by which extenders know a pod. A pod from a file may have none, and then its name is
/// used.
pub fn uid_of(pod: &Pod) -> String {
    pod.uid.as_ref().map_or_else(|| pod.key.to_string(), ToString::to_string)
}

/// A client for plans without extenders. Every call fails.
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

/// Runs a future that never waits, such as a cycle with [`NoExtenders`], without a runtime.
pub(crate) fn run_without_waiting<T>(work: impl Future<Output = T>) -> T {
    let mut work = pin!(work);
    loop {
        if let Poll::Ready(result) = work.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
            return result;
        }
    }
}
