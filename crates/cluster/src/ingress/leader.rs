//! Writes status, Events and the Gateways' Services. All replicas serve traffic, but only the one
//! that holds the Lease writes, so that they do not overwrite each other.

use std::sync::Arc;

use futures_util::{StreamExt, future::join, stream};
use k8s_openapi::api::networking::v1::Ingress;
use kube::api::{Patch, PatchParams, PostParams};
use lodesman_objects::{Key, Kind, ObjectRef};
use lodesman_route::figures::Canary;
use serde_json::json;
use tokio::{sync::watch, time::Instant};
use tokio_util::sync::CancellationToken;

use super::{
    AddressSource, Controller,
    addresses::{Addresses, status_showing},
    events::Events,
    gateway::{Duties, Faults},
    live::{self, LiveWarning},
    snapshot::{REFRESH_INTERVAL, Snapshot, wait_for_change},
};
use crate::{
    Cluster, Election, Elector,
    client::{describe, status_of},
};

const CONCURRENT_WRITES: usize = 4;

pub struct Leader {
    pub cluster: Cluster,
    pub election: Election,
    /// `None` leaves the status of Ingresses alone.
    pub addresses: Option<AddressSource>,
    /// The runs that have stopped asking this replica for figures.
    pub unwatched: watch::Receiver<Vec<Canary>>,
}

impl Leader {
    /// Stands for election until `stop`, then gives the Lease up. Status is never cleared, as
    /// external-dns would drop names that are still served.
    pub fn run<F: Fn(bool)>(
        self,
        controller: &Controller,
        is_leading: F,
        stop: CancellationToken,
    ) -> impl Future<Output = ()> + use<F> {
        let mut snapshots = controller.snapshots.subscribe();
        let gateways = controller.gateway_duties();
        async move {
            let mut elector = Elector::new(&self.cluster, self.election.clone());
            let logging = live::log_warnings(snapshots.clone(), &self.unwatched);
            let campaign = async {
                loop {
                    is_leading(false);
                    let valid_until = elector.acquire().await;
                    is_leading(true);
                    let events = Events::new(self.cluster.clone(), elector.identity());
                    let (faults_sender, faults) = watch::channel(Faults::new());
                    tokio::select! {
                        biased;
                        () = elector.hold(valid_until, |_| ()) => {}
                        () = self.write_events(events, snapshots.clone(), &gateways, faults) => {}
                        () = self.write_status(&mut snapshots) => {}
                        () = gateways.perform(&self.cluster, &faults_sender) => {}
                    }
                }
            };
            stop.run_until_cancelled(join(campaign, logging)).await;
            is_leading(false);
            elector.release().await;
        }
    }

    async fn write_events(
        &self,
        mut events: Events,
        mut snapshots: watch::Receiver<Arc<Snapshot>>,
        gateways: &Duties,
        mut faults: watch::Receiver<Faults>,
    ) {
        let mut complaints = Complaints::default();
        loop {
            let snapshot = snapshots.borrow_and_update().clone();
            let mut live = live::warnings(&snapshot, &self.unwatched.borrow());
            live.extend(faults.borrow_and_update().iter().map(|(gateway, fault)| LiveWarning {
                object: ObjectRef::new(Kind::Gateway, gateway.clone()),
                reason: "ServiceFailed",
                message: fault.clone(),
            }));
            let outcome = events.post(&snapshot, live, |object| gateways.uid(object)).await;
            complaints.note("cannot write an Event", outcome.err());
            tokio::select! {
                () = wait_for_change(&mut snapshots) => {}
                Ok(()) = faults.changed() => {}
            }
        }
    }

    async fn write_status(&self, snapshots: &mut watch::Receiver<Arc<Snapshot>>) {
        let Some(source) = &self.addresses else { return std::future::pending().await };
        let (mut read_complaints, mut write_complaints) =
            (Complaints::default(), Complaints::default());
        let (mut addresses, mut read_at) = (Addresses::default(), None::<Instant>);
        loop {
            if addresses.is_empty() || read_at.is_none_or(|at| at.elapsed() >= REFRESH_INTERVAL) {
                let failure = source.read(&self.cluster).await.map(|found| addresses = found).err();
                read_complaints.note("cannot find the addresses to publish", failure);
                read_at = Some(Instant::now());
            }
            let snapshot = snapshots.borrow_and_update().clone();
            // A load balancer that has no address yet is no reason to take the old ones away.
            if !addresses.is_empty() {
                write_complaints.note(
                    "cannot write an Ingress's status",
                    self.publish(&snapshot, &addresses).await.err(),
                );
            }
            wait_for_change(snapshots).await;
        }
    }

    async fn publish(&self, snapshot: &Snapshot, addresses: &Addresses) -> kube::Result<()> {
        let stale: Vec<Key> = snapshot
            .served
            .iter()
            .filter(|(_, served)| served.addresses != *addresses)
            .map(|(key, _)| key.clone())
            .collect();
        let write = |key: Key| async move {
            match self.publish_on(&key, addresses).await {
                Err(error) if status_of(&error) != Some(404) => Err(error),
                _ => Ok(()),
            }
        };
        let mut writes = stream::iter(stale).map(write).buffer_unordered(CONCURRENT_WRITES);
        let mut outcome = Ok(());
        while let Some(result) = writes.next().await {
            match result {
                Ok(()) => {}
                // One Ingress that is refused must not keep the addresses from the rest.
                Err(error) if status_of(&error).is_some() => outcome = Err(error),
                unreachable => return unreachable,
            }
        }
        outcome
    }

    async fn publish_on(&self, key: &Key, addresses: &Addresses) -> kube::Result<Ingress> {
        let api = self.cluster.api::<Ingress>(Some(&key.namespace));
        let status = status_showing(addresses);
        let patch = Patch::Merge(json!({ "status": status }));
        let is_forbidden = |error: &kube::Error| status_of(error) == Some(403);
        match api.patch_status(&key.name, &PatchParams::default(), &patch).await {
            // ingress-nginx's roles may update a status, but not patch it.
            Err(refusal) if is_forbidden(&refusal) => {
                let update = async {
                    let ingress = Ingress { status: Some(status), ..api.get(&key.name).await? };
                    api.replace_status(&key.name, &PostParams::default(), &ingress).await
                };
                update.await.map_err(|error| if is_forbidden(&error) { refusal } else { error })
            }
            outcome => outcome,
        }
    }
}

/// Logs a failure once, however long it lasts.
#[derive(Default)]
struct Complaints {
    is_failing: bool,
}

impl Complaints {
    fn note(&mut self, what: &str, failure: Option<kube::Error>) {
        let was_failing = std::mem::replace(&mut self.is_failing, failure.is_some());
        if let Some(error) = failure.filter(|_| !was_failing) {
            tracing::warn!("{what}: {}; trying again", describe(&error));
        }
    }
}
