//! Attends to one Deployment until nothing is left to do: it shows the rollout to a [`Supervisor`],
//! stores the decision, and then opens gates and writes Events.
//!
//! A decision is stored before anything is done about it. So a new leader finds either the old
//! state with no gate opened, or the new state, and then opens the remaining gates.

use std::{sync::Arc, time::Duration};

use foldhash::HashSet;
use futures_util::future::try_join;
use k8s_openapi::api::core::v1::Event;
use kube::api::PostParams;
use lodesman_objects::{Deployment, Key, printable};
use lodesman_release::{
    Moment,
    canary::{CanaryState, Effects, Gate, Notice, Rollout, Supervisor, UnreadableState},
};
use lodesman_serving::LogThrottle;
use parking_lot::Mutex;
use tokio::{
    sync::{Semaphore, SemaphorePermit, watch},
    time::{Instant, sleep, timeout},
};

use super::{
    metrics::Metrics,
    routing::{FRESHNESS, Routing},
    scene::Scene,
};
use crate::{
    Cluster,
    client::{describe, in_time, status_of},
    deployment::{gates, states::StateSlot, workload},
    ingress::event_on,
    watch::key_of,
};

const RETRY_PAUSE: Duration = Duration::from_millis(500);
/// A rollout changes its pods in bursts, and one look serves for a whole burst.
const BURST: Duration = Duration::from_millis(25);
/// How often the pods of a deleted Deployment are looked at, in case it is back with no annotation.
const ORPHAN_INTERVAL: Duration = Duration::from_secs(5);
const SERVICES_INTERVAL: Duration = Duration::from_secs(30);

/// What all attendants share.
pub(super) struct Context<'a> {
    pub cluster: &'a Cluster,
    /// The controller's own.
    pub namespace: &'a str,
    pub routing: Routing,
    pub metrics: &'a Metrics,
    /// An attendant holds a permit until it has had its first look.
    pub starts: Semaphore,
    pub complaints: Mutex<LogThrottle>,
}

struct Attendant<'a> {
    context: &'a Context<'a>,
    deployment: Arc<Deployment>,
    slot: StateSlot,
    supervisor: Supervisor,
    /// The pods whose gates were opened, which their watch may not show yet.
    opened: HashSet<String>,
}

/// `changes` is the Deployment as the cache has it. After an error, nothing but a new call is needed.
pub(super) async fn attend(
    context: &Context<'_>,
    key: &Key,
    mut changes: watch::Receiver<Option<Arc<Deployment>>>,
) -> Result<(), String> {
    let permit = context.starts.acquire().await.ok();
    let Context { cluster, namespace, .. } = *context;
    let reading =
        try_join(workload::deployment(cluster, key), StateSlot::open(cluster, namespace, key));
    let (deployment, (slot, stored)) = in_time(reading).await?.map_err(|error| describe(&error))?;
    let Some(deployment) = deployment else {
        in_time(slot.delete()).await?.map_err(|error| describe(&error))?;
        // Its held pods stay held. They are about to be deleted too, or to be adopted by a new
        // Deployment, and a version that has failed must not serve meanwhile.
        drop(permit);
        drop(timeout(ORPHAN_INTERVAL, changes.changed()).await);
        return Ok(());
    };
    if !deployment.wants_canary() {
        return in_time(dismiss(context, key, slot)).await?.map_err(|error| describe(&error));
    }
    let state = match stored {
        Some(Ok(state)) if state.uid == deployment.uid => state,
        Some(Err(newer @ UnreadableState::Newer(_))) => return Err(newer.to_string()),
        Some(Err(damaged)) => {
            tracing::warn!(
                "Deployment {key}: {}; it starts afresh",
                printable(&damaged.to_string())
            );
            CanaryState::new(&deployment)
        }
        _ => CanaryState::new(&deployment),
    };
    let scene = in_time(Scene::watch(cluster, namespace, &deployment)).await??;
    let (supervisor, opened) = (Supervisor::new(state), HashSet::default());
    Attendant { context, deployment, slot, supervisor, opened }.run(scene, changes, permit).await
}

/// The Deployment asks for no canary any more.
async fn dismiss(context: &Context<'_>, key: &Key, slot: StateSlot) -> kube::Result<()> {
    let held = gates::held(context.cluster, context.namespace, Some(&key.namespace)).await?;
    let own = held.iter().filter(|pod| workload::is_pod_of(pod, &key.name));
    let pods: Vec<_> = own.map(|pod| key_of(&pod.metadata)).collect();
    gates::open_each(context.cluster, &pods).await?;
    slot.delete().await
}

impl Attendant<'_> {
    async fn run(
        &mut self,
        mut scene: Scene,
        mut changes: watch::Receiver<Option<Arc<Deployment>>>,
        mut permit: Option<SemaphorePermit<'_>>,
    ) -> Result<(), String> {
        let (began, routing) = (Instant::now(), &self.context.routing);
        let mut services = routing.services(&self.deployment).await?;
        let mut listed = (self.deployment.revision, began);
        loop {
            if listed.0 != self.deployment.revision {
                services = routing.services(&self.deployment).await?;
                listed = (self.deployment.revision, Instant::now());
            } else if listed.1.elapsed() >= SERVICES_INTERVAL {
                // The evidence so far must not be lost to one failed list.
                services = routing.services(&self.deployment).await.unwrap_or(services);
                listed.1 = Instant::now();
            }
            let age = self.supervisor.pause().map_or(FRESHNESS, |pause| pause.mul_f64(0.8));
            let readings = routing.readings(&self.deployment.key.namespace, age).await;
            let (revisions, pods) = scene.now();
            let (deployment, services) = (&*self.deployment, &services);
            let rollout = Rollout {
                deployment,
                revisions: &revisions,
                pods: &pods,
                services,
                readings: &readings,
            };
            let now = Moment { elapsed: began.elapsed(), time: jiff::Timestamp::now(), random: 0 };
            let effects = self.supervisor.step(&rollout, now);
            let is_holding = pods.iter().any(|pod| {
                pod.gate == Gate::Shut && !self.supervisor.state.has_passed(&pod.revision)
            });
            drop((readings, revisions, pods));
            self.store().await?;
            self.carry_out(effects).await?;
            drop(permit.take());
            if !self.supervisor.state.settled.is_empty() && !is_holding {
                return Ok(());
            }
            let pause = self.supervisor.pause();
            tokio::select! {
                () = sleep(pause.unwrap_or_default()), if pause.is_some() => {}
                () = scene.changed() => sleep(BURST).await,
                Ok(()) = changes.changed() => match changes.borrow_and_update().clone() {
                    Some(next) if next.uid == self.deployment.uid => {
                        // The cache may be behind the first read.
                        if next.revision >= self.deployment.revision {
                            self.deployment = next;
                        }
                    }
                    _ => return Ok(()),
                },
            }
        }
    }

    /// Keeps trying while the API server is away, since a verdict may be at stake. Meanwhile the
    /// share is not renewed, so it lapses.
    async fn store(&mut self) -> Result<(), String> {
        loop {
            let Supervisor { state, share, .. } = &self.supervisor;
            let cause = match in_time(self.slot.write(state, share.as_ref())).await {
                Ok(Ok(())) => return Ok(()),
                Ok(Err(error)) if matches!(status_of(&error), Some(404 | 409)) => {
                    return Err("its state was changed by someone else".into());
                }
                Ok(Err(error)) => describe(&error),
                Err(cause) => cause,
            };
            if self.context.complaints.lock().allows() {
                let key = &self.deployment.key;
                tracing::warn!("Deployment {key}: cannot store its state: {cause}; trying again");
            }
            sleep(RETRY_PAUSE).await;
        }
    }

    async fn carry_out(&mut self, effects: Effects) -> Result<(), String> {
        let (cluster, namespace) = (self.context.cluster, &self.deployment.key.namespace);
        let due = effects.gates.into_iter().filter(|pod| self.opened.insert(pod.clone()));
        let pods: Vec<_> = due.map(|pod| Key::new(namespace.clone(), pod)).collect();
        let opening = in_time(gates::open_each(cluster, &pods)).await;
        for outcome in effects.outcomes {
            let labels = [&**namespace, &outcome.to_string()];
            self.context.metrics.outcomes.with_label_values(&labels).inc();
        }
        for notice in effects.notices {
            self.announce(notice).await;
        }
        opening?.map_err(|error| format!("cannot open a gate: {}", describe(&error)))
    }

    async fn announce(&self, notice: Notice) {
        let Deployment { key, uid, .. } = &*self.deployment;
        tracing::info!(deployment = %key, "{}", printable(&notice.message));
        let type_ = if notice.is_warning() { "Warning" } else { "Normal" };
        // Events of the same second are listed by name, so the names must sort by time.
        let suffix = format!("{:016x}", jiff::Timestamp::now().as_nanosecond());
        let mut event = event_on(key, uid, &suffix, (type_, notice.reason), notice.message);
        event.involved_object.api_version = Some("apps/v1".into());
        event.involved_object.kind = Some("Deployment".into());
        let api = self.context.cluster.api::<Event>(Some(&key.namespace));
        let written = in_time(api.create(&PostParams::default(), &event)).await;
        if let Err(cause) = written.and_then(|it| it.map_err(|error| describe(&error))) {
            tracing::warn!("Deployment {key}: cannot write an Event: {cause}");
        }
    }
}
