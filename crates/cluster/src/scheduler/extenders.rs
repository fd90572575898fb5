//! Calls extenders over HTTP for the scheduler, by implementing its `ExtenderClient` trait.
//!
//! `endpoint` has the connection to one extender, `wire` the JSON of the calls, and `objects` the
//! whole Pods and Nodes that go into them.

mod endpoint;
mod objects;
mod wire;

use std::{sync::Arc, time::Duration};

use futures_util::{StreamExt, TryStreamExt, future::join_all, stream};
use lodesman_objects::{Name, Pod};
use lodesman_scheduler::extender::{Extender, ExtenderClient, Filtered, Victims};
use lodesman_serving::LogThrottle;

pub(super) use self::endpoint::Endpoint;
pub use self::objects::{ClusterObjects, Whole, WholeObjects};
use crate::Cluster;

const CONCURRENT_FETCHES: usize = 8;
/// How often we log the failures of an extender that scheduling goes on without.
const COMPLAINT_INTERVAL: Duration = Duration::from_secs(30);

/// The connections to a plan's extenders, in the plan's order. Clones share them.
#[derive(Clone)]
pub struct Extenders(Arc<[Arc<Endpoint>]>);

/// Calls the extenders, and takes the Pods and Nodes that they are sent from `O`.
pub struct HttpExtenderClient<O> {
    pub(super) extenders: Extenders,
    pub(super) objects: O,
    /// Limits the log lines about each extender.
    complaints: Vec<LogThrottle>,
}

impl Extenders {
    /// Reads the extenders' certificates, but sends nothing yet. It must be called inside a tokio
    /// runtime.
    pub fn new(extenders: &[Extender]) -> Result<Self, String> {
        let endpoint = |extender: &Extender| match Endpoint::new(extender) {
            Ok(endpoint) => Ok(Arc::new(endpoint)),
            Err(cause) => Err(format!("the extender {}: {cause}", extender.url_prefix)),
        };
        extenders.iter().map(endpoint).collect::<Result<_, _>>().map(Self)
    }

    /// The extender that binds this pod in place of the scheduler, if there is one.
    pub(super) fn binder(&self, pod: &Pod) -> Option<Arc<Endpoint>> {
        let binds = |it: &Extender| it.bind_verb.is_some() && it.is_interested_in(pod);
        self.0.iter().find(|each| binds(&each.extender)).cloned()
    }
}

impl HttpExtenderClient<ClusterObjects> {
    /// Starts a watch of whole nodes if an extender is sent them. It also does if an extender
    /// filters, so that the pods which it rejected get another try when a node changes.
    pub(super) fn on(cluster: &Cluster, extenders: Extenders) -> Self {
        let objects = ClusterObjects::new(cluster);
        let any = |test: fn(&Extender) -> bool| extenders.0.iter().any(|it| test(&it.extender));
        let keeps_nodes = any(Extender::needs_whole_nodes);
        if keeps_nodes || any(|each| each.filter_verb.is_some()) {
            objects.watch_nodes(keeps_nodes);
        }
        Self::new(extenders, objects)
    }
}

impl<O: WholeObjects> HttpExtenderClient<O> {
    pub fn new(extenders: Extenders, objects: O) -> Self {
        let complaints = extenders.0.iter().map(|_| LogThrottle::new(COMPLAINT_INTERVAL)).collect();
        Self { extenders, objects, complaints }
    }

    async fn args(&self, to: &Extender, pod: &Whole, nodes: &[Name]) -> Result<Vec<u8>, String> {
        if to.is_node_cache_capable {
            return wire::args_with_names(pod, nodes);
        }
        wire::args_with_nodes(pod, &self.objects.nodes(nodes).await?)
    }

    async fn whole_victims(&self, on_node: &Victims<Arc<Pod>>) -> Result<Victims<Whole>, String> {
        let mut pods = Vec::new();
        for victim in &on_node.pods {
            pods.push(self.objects.pod(victim).await?);
        }
        let Victims { node, budget_violations, .. } = on_node;
        Ok(Victims { node: node.clone(), pods, budget_violations: *budget_violations })
    }
}

impl<O: WholeObjects> ExtenderClient for HttpExtenderClient<O> {
    async fn filter(&self, extender: usize, pod: &Pod, nodes: &[Name]) -> Result<Filtered, String> {
        let endpoint = &self.extenders.0[extender];
        let extender = &endpoint.extender;
        let args = self.args(extender, &self.objects.pod(pod).await?, nodes).await?;
        let read = |reply: &[u8]| wire::filtered(reply, extender.is_node_cache_capable);
        endpoint.call(&extender.filter_verb, args, read).await?
    }

    async fn prioritize(
        &self,
        extenders: &[usize],
        pod: &Pod,
        nodes: &[Name],
    ) -> Vec<Result<Vec<(String, i64)>, String>> {
        let pod = self.objects.pod(pod).await;
        let ask = async |&extender: &usize| {
            let endpoint = &self.extenders.0[extender];
            let args = self.args(&endpoint.extender, &pod.clone()?, nodes).await?;
            Ok(endpoint.call(&endpoint.extender.prioritize_verb, args, wire::scores).await?)
        };
        join_all(extenders.iter().map(ask)).await
    }

    async fn preempt(
        &self,
        extender: usize,
        pod: &Pod,
        candidates: &[Victims<Arc<Pod>>],
    ) -> Result<Vec<Victims<String>>, String> {
        let (endpoint, pod) = (&self.extenders.0[extender], self.objects.pod(pod).await?);
        let args = if endpoint.extender.is_node_cache_capable {
            wire::preemption_args_with_uids(&pod, candidates)
        } else {
            let fetches = stream::iter(candidates).map(|each| self.whole_victims(each));
            let whole: Vec<_> = fetches.buffered(CONCURRENT_FETCHES).try_collect().await?;
            wire::preemption_args_with_pods(&pod, &whole)
        };
        Ok(endpoint.call(&endpoint.extender.preempt_verb, args?, wire::victims).await?)
    }

    fn report_ignored_failure(&self, extender: usize, cause: &str) {
        if self.complaints[extender].allows() {
            let url = &self.extenders.0[extender].extender.url_prefix;
            tracing::warn!("going on without the extender {url:?}: {cause:?}");
        }
    }
}
