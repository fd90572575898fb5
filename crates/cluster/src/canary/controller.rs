//! One replica of the release controller: it fills the cache, makes itself known to the proxies,
//! and stands for election.

use std::{sync::Arc, time::Duration};

use futures_util::future::join3;
use lodesman_objects::Key;
use lodesman_release::figures_path;
use lodesman_route::figures::CONTROLLER_PARAMETER;
use lodesman_serving::LogThrottle;
use tokio::{sync::Semaphore, time::sleep};
use tokio_util::sync::CancellationToken;

use super::{attendant::Context, cache::Cache, leader, metrics::Metrics, routing::Routing, runs};
use crate::{Cluster, Election, Elector, client::in_time, release::Replicas};

const LEASE: &str = "lodesman-releases";
const GREETING_INTERVAL: Duration = Duration::from_secs(2);
const COMPLAINT_INTERVAL: Duration = Duration::from_secs(5);
/// A new leader may find a thousand Deployments to look at, and takes this many at a time.
const CONCURRENT_STARTS: usize = 16;

#[derive(Clone)]
pub struct Settings {
    /// Where the states and the Lease are kept. The proxies run there too.
    pub namespace: String,
    /// The only namespace whose Deployments are attended to. `None` is all.
    pub scope: Option<String>,
    pub replicas: Replicas,
    pub elects_leader: bool,
}

pub struct Controller {
    pub(super) settings: Settings,
    pub(super) cache: Cache,
    pub(super) metrics: Metrics,
    /// Cancel this to make [`run`](Self::run) give up the Lease and return.
    pub stop: CancellationToken,
}

impl Controller {
    pub fn new(settings: Settings) -> prometheus::Result<Arc<Self>> {
        let (cache, stop) = (Cache::default(), CancellationToken::new());
        Ok(Arc::new(Self { settings, cache, metrics: Metrics::new()?, stop }))
    }

    /// Keeps what the webhook decides by up to date. It never returns.
    pub async fn watch(&self, cluster: &Cluster) {
        let Settings { namespace, scope, .. } = &self.settings;
        self.cache.follow(cluster, namespace, scope.as_deref()).await;
    }

    pub async fn run(&self, cluster: &Cluster) {
        let election = Election {
            lease: Key::new(self.settings.namespace.as_str(), LEASE),
            duration: Duration::from_secs(10),
            renew_deadline: Duration::from_secs(7),
            retry_period: Duration::from_secs(1),
        };
        let mut elector = Elector::new(cluster, election);
        let campaign = async {
            if !self.settings.elects_leader {
                return self.lead(cluster).await;
            }
            loop {
                let valid_until = elector.acquire().await;
                tokio::select! {
                    biased;
                    () = elector.hold(valid_until, |_| ()) => self.metrics.leader.set(0),
                    () = self.lead(cluster) => {}
                }
            }
        };
        let working = async {
            self.cache.synced.cancelled().await;
            let announce = async {
                self.greet_proxies(cluster).await;
                tracing::info!("ready");
            };
            let greetings = async {
                loop {
                    sleep(GREETING_INTERVAL).await;
                    self.greet_proxies(cluster).await;
                }
            };
            join3(announce, greetings, campaign).await
        };
        self.stop.run_until_cancelled(working).await;
        self.metrics.leader.set(0);
        elector.release().await;
    }

    async fn lead(&self, cluster: &Cluster) {
        self.metrics.leader.set(1);
        let Settings { namespace, scope, replicas, .. } = &self.settings;
        let context = Context {
            cluster,
            namespace,
            routing: Routing::new(cluster.clone(), replicas.clone()),
            metrics: &self.metrics,
            starts: Semaphore::new(CONCURRENT_STARTS),
            complaints: LogThrottle::new(COMPLAINT_INTERVAL).into(),
        };
        tokio::select! {
            () = leader::attend_to_all(&self.cache, &context) => {}
            never = runs::carry_out(cluster, scope.as_deref(), replicas) => match never {},
        }
    }

    /// `release run` learns from the proxies that there is a controller to hand its run to. So it
    /// needs no right in the controller's namespace.
    async fn greet_proxies(&self, cluster: &Cluster) {
        let path = figures_path(&self.settings.namespace, None);
        let path = format!("{path}?{CONTROLLER_PARAMETER}");
        // A proxy that cannot be reached is reported by the releases that need it.
        drop(in_time(self.settings.replicas.ask(cluster, &path)).await);
    }
}
