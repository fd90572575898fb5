//! Keeps one Service for each Gateway. Only the leader does this.
//!
//! Each round starts from a fresh list of the Services, so a pod port that an earlier round or an
//! earlier leader has picked is never given out again. Deleting a Service loses its address for
//! good, so the API server is first asked about the Gateway once more.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use foldhash::{HashMap, HashSet};
use futures_util::{StreamExt, stream};
use k8s_openapi::api::core::v1::Service;
use kube::{
    Api, ResourceExt,
    api::{DeleteParams, ListParams, Patch, PatchParams, PostParams, Preconditions},
};
use lodesman_compile::WantedService;
use lodesman_objects::{Key, Kind, gateway::Meta, printable};
use tokio::{
    sync::watch,
    time::{sleep, timeout},
};

use super::{
    resource::Versioned,
    service::{self, GatewayServices, Pairs},
    template,
};
use crate::{
    Cluster,
    client::{describe, in_time, is_plain_name, status_of, unless_gone},
    ingress::snapshot::REFRESH_INTERVAL,
};

const CONCURRENT_WRITES: usize = 8;
/// A burst of changes is gathered into few rounds.
const PAUSE_BETWEEN_ROUNDS: Duration = Duration::from_millis(100);

/// What is wrong with each Gateway's Service. These become Events on the Gateways.
pub(in crate::ingress) type Faults = BTreeMap<Key, String>;

#[derive(PartialEq)]
pub(super) struct Plan {
    pub wanted: Vec<WantedService>,
    /// The Gateways that surely need no Service of ours, in the version that this was decided on.
    pub disowned: HashMap<Key, Meta>,
    /// How many Gateways there are in all, so that any deletion makes this a new plan.
    pub gateway_count: usize,
    /// The ports of the TCP and UDP services that ConfigMaps name.
    pub stream_ports: Vec<u16>,
}

pub(super) struct Keeper<'a> {
    pub cluster: &'a Cluster,
    pub settings: &'a GatewayServices,
}

/// What all the Gateways' Services are made from.
#[derive(Default)]
struct Basis {
    /// The labels of the proxies' pods.
    selector: Pairs,
    /// What a new Service starts with.
    template: Service,
}

/// What a round has to do for one Gateway.
enum Step {
    Create(Service),
    Update { stored: Box<Service>, updated: Service },
    Retire(Service),
}

impl Keeper<'_> {
    /// Runs until the controller is gone.
    pub async fn run(
        &self,
        mut plans: watch::Receiver<Option<Arc<Plan>>>,
        published: &watch::Sender<Faults>,
    ) {
        loop {
            let plan = plans.borrow_and_update().clone();
            let faults = match plan {
                Some(plan) => self.round(&plan).await,
                None => Some(Faults::new()),
            };
            let is_done = faults.as_ref().is_some_and(Faults::is_empty);
            publish(faults.unwrap_or_default(), published);
            sleep(PAUSE_BETWEEN_ROUNDS).await;
            let changed = match is_done {
                true => plans.changed().await,
                false => timeout(REFRESH_INTERVAL, plans.changed()).await.unwrap_or(Ok(())),
            };
            if changed.is_err() {
                return;
            }
        }
    }

    /// `None` if the list has failed for a passing cause, which the watch of the Services logs.
    async fn round(&self, plan: &Plan) -> Option<Faults> {
        let ours = ListParams::default().labels(&self.settings.labels());
        let stored = match in_time(self.api().list(&ours)).await.ok()? {
            Ok(list) => list.items,
            Err(error) if status_of(&error) == Some(403) => {
                let cause = format!("its Service cannot be made: {}", describe(&error));
                let gateways = plan.wanted.iter().map(|it| it.gateway.meta.key.clone());
                return Some(gateways.map(|gateway| (gateway, cause.clone())).collect());
            }
            Err(_) => return None,
        };
        let basis = if plan.wanted.is_empty() { Ok(Basis::default()) } else { self.basis().await };
        let steps = stream::iter(self.steps(plan, stored, &basis));
        let outcomes = steps.map(|(gateway, step)| self.take(gateway, step, plan));
        let faults: Vec<_> = outcomes.buffer_unordered(CONCURRENT_WRITES).collect().await;
        Some(faults.into_iter().flatten().collect())
    }

    fn steps(
        &self,
        plan: &Plan,
        stored: Vec<Service>,
        basis: &Result<Basis, String>,
    ) -> Vec<(Key, Result<Step, String>)> {
        let mut taken: HashSet<_> = stored.iter().flat_map(service::pod_ports).collect();
        taken.extend(plan.stream_ports.iter().chain(&self.settings.reserved_ports));
        let mut stored: HashMap<_, _> = stored.into_iter().map(|it| (it.name_any(), it)).collect();
        let mut steps = Vec::new();
        for wanted in &plan.wanted {
            let gateway = &wanted.gateway.meta.key;
            let step = match stored.remove(&self.settings.name_for(gateway)) {
                Some(other) if service::gateway_of(&other).is_some_and(|it| it != *gateway) => {
                    steps.push((gateway.clone(), Err("another Gateway's has its name".into())));
                    continue;
                }
                found => (basis.as_ref().map_err(String::clone))
                    .and_then(|basis| self.step(found, wanted, basis, &mut taken)),
            };
            steps.extend(step.transpose().map(|step| (gateway.clone(), step)));
        }
        let unwanted = stored.into_values().filter(|it| it.metadata.deletion_timestamp.is_none());
        steps.extend(
            unwanted.filter_map(|it| Some((service::gateway_of(&it)?, Ok(Step::Retire(it))))),
        );
        steps
    }

    fn step(
        &self,
        stored: Option<Service>,
        wanted: &WantedService,
        Basis { selector, template }: &Basis,
        taken: &mut HashSet<u16>,
    ) -> Result<Option<Step>, String> {
        Ok(match stored {
            // A load balancer's finalizer holds it. The next one is made when it has gone.
            Some(stored) if stored.metadata.deletion_timestamp.is_some() => None,
            Some(stored) => {
                let updated = self.settings.update(&stored, wanted, selector, taken)?;
                (updated != stored).then(|| Step::Update { stored: stored.into(), updated })
            }
            None if wanted.ports.is_empty() => None,
            None => Some(Step::Create(self.settings.update(template, wanted, selector, taken)?)),
        })
    }

    /// Returns the fault, if there is one.
    async fn take(
        &self,
        gateway: Key,
        step: Result<Step, String>,
        plan: &Plan,
    ) -> Option<(Key, String)> {
        let verb = match step {
            Ok(Step::Update { .. }) => "updated",
            Ok(Step::Retire(_)) => "deleted",
            Ok(Step::Create(_)) | Err(_) => "made",
        };
        let cause = match step {
            Ok(step) => match in_time(self.send(&gateway, step, plan)).await {
                Ok(outcome) => describe(&outcome.err()?),
                Err(cause) => cause,
            },
            Err(cause) => cause,
        };
        Some((gateway, format!("its Service cannot be {verb}: {cause}")))
    }

    async fn send(&self, gateway: &Key, step: Step, plan: &Plan) -> kube::Result<()> {
        let (api, name) = (self.api(), self.settings.name_for(gateway));
        match step {
            Step::Create(service) => {
                api.create(&PostParams::default(), &service).await?;
                tracing::info!("Gateway {gateway}: made the Service {name}");
            }
            Step::Update { stored, updated } => {
                let patch = Patch::Merge(service::patch(&stored, &updated));
                match api.patch(&name, &PatchParams::default(), &patch).await {
                    // Someone else has changed it, and the watch then starts another round.
                    Err(error) if status_of(&error) == Some(409) => {}
                    outcome => unless_gone(outcome)?,
                }
            }
            Step::Retire(service) if self.is_given_up(gateway, plan).await? => {
                let same = Preconditions { uid: service.metadata.uid, resource_version: None };
                unless_gone(api.delete(&name, &DeleteParams::default().preconditions(same)).await)?;
                tracing::info!("Gateway {gateway}: deleted the Service {name}");
            }
            Step::Retire(_) => {}
        }
        Ok(())
    }

    /// The plan may be older than the Service, if the last leader had seen more than we have.
    async fn is_given_up(&self, gateway: &Key, plan: &Plan) -> kube::Result<bool> {
        if !is_plain_name(&gateway.namespace) || !is_plain_name(&gateway.name) {
            return Ok(false);
        }
        let api = Versioned::v1(Kind::Gateway).api(self.cluster, Some(&gateway.namespace));
        match api.get(&gateway.name).await {
            Ok(live) => Ok(plan.disowned.get(gateway).is_some_and(|seen| {
                seen.uid == live.uid() && Some(seen.generation) == live.metadata.generation
            })),
            Err(error) if status_of(&error) == Some(404) => Ok(true),
            Err(error) => Err(error),
        }
    }

    async fn basis(&self) -> Result<Basis, String> {
        const HINT: &str = "the controller needs --gateway-service-selector";
        let GatewayServices { selector, published, namespace, kind, .. } = self.settings;
        let published = match published.as_ref().filter(|key| *key.namespace == **namespace) {
            Some(key) => in_time(self.api().get_opt(&key.name))
                .await?
                .map_err(|error| format!("--publish-service: {}", describe(&error)))?,
            None => None,
        };
        let selector = match (selector, &published) {
            (Some(selector), _) => selector.clone(),
            (None, Some(service)) => (service.spec.as_ref().and_then(|it| it.selector.clone()))
                .filter(|selector| !selector.is_empty())
                .ok_or_else(|| format!("{HINT}, since its --publish-service has no selector"))?,
            (None, None) => return Err(format!("{HINT}, or a --publish-service in its namespace")),
        };
        let published = published.as_ref().filter(|_| kind == "LoadBalancer");
        Ok(Basis {
            selector,
            template: published.map(template::from_published).unwrap_or_default(),
        })
    }

    fn api(&self) -> Api<Service> {
        self.cluster.api(Some(&self.settings.namespace))
    }
}

/// Logs each fault once, however long it lasts.
fn publish(faults: Faults, published: &watch::Sender<Faults>) {
    published.send_if_modified(|known| {
        for (gateway, fault) in faults.iter().filter(|(key, fault)| known.get(*key) != Some(*fault))
        {
            tracing::warn!("{}", printable(&format!("Gateway {gateway}: {fault}; trying again")));
        }
        std::mem::replace(known, faults) != *known
    });
}
