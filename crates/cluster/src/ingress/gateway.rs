//! Gateway API in a cluster: reads its objects for the router, and lets the leader write back.
//!
//! [`Gateways`] is the controller's part. It takes the [`News`] of the `watches`, and its `mirror`
//! decides which objects the router gets. After each compilation it puts the new statuses on the
//! `board`, and the Services that are wanted in a plan. The leader's [`Duties`] act on those two
//! from another thread, so a slow write never holds up a route.

mod board;
mod discovery;
mod keeper;
mod mirror;
mod resource;
mod service;
mod status;
mod template;
mod watches;
mod writer;

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use lodesman_compile::{Exposure, Router};
use lodesman_objects::{
    Change, Key, Kind, Name, Object, ObjectRef,
    gateway::{Gateway, GatewayObject},
};
use tokio::sync::{mpsc, watch};

pub use self::service::GatewayServices;
use self::{
    board::{Board, Stored},
    keeper::{Keeper, Plan},
    mirror::Mirror,
    watches::Watches,
};
pub(super) use self::{keeper::Faults, watches::News};
use super::{
    addresses::{AddressSource, Addresses},
    backlog::Backlog,
    on_demand::OnDemand,
};
use crate::{Cluster, watch::Update};

/// The type of address with which a Gateway asks to share the Ingresses' listeners.
const SHARED_ADDRESS: &str = "lodesman/ingress";

pub(super) struct Gateways {
    pub news: mpsc::Receiver<News>,
    watches: Watches,
    mirror: Mirror,
    /// What each of our Services exposes, by the Service's key.
    exposures: HashMap<Key, (Key, Exposure)>,
    shared_addresses: SharedAddresses,
    /// How many Exposures and addresses the router was given since it was last asked to apply.
    unapplied: usize,
    /// The objects whose place on the board is still to be brought up to date.
    unposted: HashSet<ObjectRef>,
    board: Arc<Board>,
    plans: watch::Sender<Option<Arc<Plan>>>,
    is_plan_stale: bool,
}

/// The Ingresses' addresses, which are read only once some Gateway shares them.
enum SharedAddresses {
    Unwanted(AddressSource),
    Awaited,
    /// They could not be read so far. Traffic does not depend on them, but status does.
    Failing,
    Known(Addresses),
}

/// What the leader does for Gateways.
pub(super) struct Duties {
    controller_name: String,
    services: Option<GatewayServices>,
    board: Arc<Board>,
    plans: watch::Receiver<Option<Arc<Plan>>>,
}

impl Gateways {
    pub fn new(cluster: &Cluster, namespace: Option<String>, capacity: usize) -> Self {
        let (sender, news) = mpsc::channel(capacity);
        Self {
            news,
            watches: Watches::new(cluster.clone(), namespace, sender),
            mirror: Mirror::default(),
            exposures: HashMap::default(),
            shared_addresses: SharedAddresses::Known(Addresses::default()),
            unapplied: 0,
            unposted: HashSet::default(),
            board: Arc::default(),
            plans: watch::Sender::default(),
            is_plan_stale: false,
        }
    }

    pub fn serve(&mut self, services: GatewayServices, addresses: Option<AddressSource>) {
        self.watches.services = Some(services);
        if let Some(source) = addresses {
            self.shared_addresses = SharedAddresses::Unwanted(source);
        }
    }

    pub fn start(&mut self) {
        self.watches.start();
    }

    /// Whether all that exists has been read, or has turned out to be absent or forbidden.
    pub fn is_synced(&self) -> bool {
        self.mirror.is_synced() && !matches!(self.shared_addresses, SharedAddresses::Awaited)
    }

    /// If the news is that a first list is failing, returns the cause.
    pub fn receive(&mut self, news: News, router: &mut Router) -> Option<String> {
        match news {
            News::Off => self.mirror.turn_off(),
            News::Failure(cause)
            | News::Objects(_, Update::Unlisted { cause, .. })
            | News::Namespaces(Update::Unlisted { cause, .. })
            | News::Services(Update::Unlisted { cause, .. }) => return Some(cause),
            News::Absent(kind) => {
                self.mirror.note_absent(kind).into_iter().for_each(|gone| self.board.forget(&gone));
                self.is_plan_stale = true;
            }
            News::Forbidden(kind) => {
                self.mirror.note_forbidden(kind);
                self.is_plan_stale = true;
            }
            News::Objects(kind, Update::Changed { mut objects, is_first_list }) => {
                if is_first_list {
                    objects.extend(vanished(self.mirror.keys(kind), &objects));
                    self.mirror.note_listed(kind);
                    self.is_plan_stale = true;
                }
                // A Gateway that the router never gets may still have a Service to be deleted.
                self.is_plan_stale |= kind == Kind::Gateway;
                for (key, found) in objects {
                    self.receive_object(ObjectRef::new(kind, key), found, router);
                }
            }
            News::Namespaces(Update::Changed { mut objects, is_first_list }) => {
                if is_first_list {
                    objects.extend(vanished(self.mirror.keys(Kind::Namespace), &objects));
                    self.mirror.note_listed(Kind::Namespace);
                }
                objects.into_iter().for_each(|(key, found)| self.mirror.set_namespace(key, found));
            }
            News::Services(Update::Changed { mut objects, is_first_list }) => {
                if is_first_list {
                    objects.extend(vanished(self.exposures.keys().cloned(), &objects));
                    self.mirror.note_listed(Kind::Service);
                }
                objects.into_iter().for_each(|(key, found)| self.expose(key, found, router));
                // Someone may have edited or deleted a Service, so the leader must look again.
                self.plans.send_modify(|_| ());
            }
            News::SharedAddresses(found) => self.receive_addresses(found, router),
        }
        None
    }

    /// Call it when a namespace has entered or left `--watch-namespace-selector`.
    pub fn reconsider(&mut self, namespace: Name) {
        self.mirror.reconsider(namespace);
    }

    /// What the router has yet to be told.
    pub fn take_changes(&mut self, is_in_scope: impl Fn(&Name) -> bool) -> Vec<Change> {
        self.mirror.take_changes(is_in_scope, &mut self.unposted)
    }

    /// Call it before `Router::apply`. Returns how many changes that applies besides `changes`.
    pub fn note_batch(&mut self, changes: &[Change]) -> usize {
        self.is_plan_stale |= changes.iter().any(|change| {
            let kind = match change {
                Change::Put(object) => object.reference().kind,
                Change::Delete(object) => object.kind,
            };
            use Kind::*;
            matches!(
                kind,
                GatewayClass
                    | Gateway
                    | ListenerSet
                    | Namespace
                    | ReferenceGrant
                    | Secret
                    | ConfigMap
            )
        });
        std::mem::take(&mut self.unapplied)
    }

    /// Passes the results of the last compilations on to the leader's tasks. The work depends on
    /// what has changed, and not on the number of routes.
    pub fn publish(&mut self, router: &mut Router, backlog: &Backlog, on_demand: &OnDemand) {
        self.unposted.extend(router.take_statuses().into_iter().map(|(object, _)| object));
        if std::mem::take(&mut self.is_plan_stale) {
            let plan = self.plan(router, backlog).map(Arc::new);
            self.plans.send_if_modified(|last| std::mem::replace(last, plan) != *last);
        }
        if self.unposted.is_empty() || !self.mirror.sees_enough_for_status() {
            return;
        }
        let (holds_parents, is_fetching) = (backlog.holds_parents(), !on_demand.is_settled());
        let lacks_secrets = |object: &GatewayObject| {
            let needs = is_fetching.then(|| router.needs_of(&Object::Gateway(object.clone())));
            needs.iter().flatten().any(|need| on_demand.is_awaited(need))
        };
        for object in std::mem::take(&mut self.unposted) {
            let (served, status) = (self.mirror.served(&object), router.status(&object));
            // A status must not report a fault only because something is still being read. And an
            // object may seem not to be ours only because its Gateway is still held back.
            let must_wait = backlog.holds(&object)
                || status.is_none() && holds_parents
                || served.is_some_and(|it| lacks_secrets(it) || self.lacks_addresses(it));
            match must_wait {
                true => drop(self.unposted.insert(object)),
                false => self.board.aim(&object, status, served.is_some()),
            }
        }
    }

    pub fn duties(&self, router: &Router) -> Duties {
        Duties {
            controller_name: router.options().gateway_controller.clone(),
            services: self.watches.services.clone(),
            board: self.board.clone(),
            plans: self.plans.subscribe(),
        }
    }

    fn receive_object(
        &mut self,
        reference: ObjectRef,
        found: Option<(GatewayObject, Stored)>,
        router: &mut Router,
    ) {
        let Some((object, stored)) = found else {
            self.board.forget(&reference);
            return self.mirror.remove(reference);
        };
        if matches!(&object, GatewayObject::Gateway(gateway) if shares(gateway)) {
            if let SharedAddresses::Unwanted(source) = &self.shared_addresses {
                self.watches.follow_addresses(source.clone());
                self.shared_addresses = SharedAddresses::Awaited;
            } else if self.watches.services.is_none() {
                // `check` and `explain` do not know the proxies' flags, so they go by the status.
                self.receive_addresses(Some(status::addresses(stored.status.as_deref())), router);
            }
        }
        // The converted object's key shares its text with the router's, which saves memory.
        let reference = ObjectRef::new(reference.kind, object.identity().1.clone());
        self.board.observe(&reference, stored);
        self.mirror.put(reference, object);
    }

    fn expose(&mut self, service: Key, found: Option<(Key, Exposure)>, router: &mut Router) {
        if self.exposures.get(&service) == found.as_ref() {
            return;
        }
        if let Some((gateway, _)) = self.exposures.remove(&service) {
            router.set_exposure(&gateway, None);
        }
        if let Some((gateway, exposure)) = found {
            router.set_exposure(&gateway, Some(exposure.clone()));
            self.exposures.insert(service, (gateway, exposure));
        }
        self.unapplied += 1;
    }

    fn receive_addresses(&mut self, found: Option<Addresses>, router: &mut Router) {
        match (&self.shared_addresses, found) {
            (SharedAddresses::Known(_), None) => {}
            // As for Ingresses, a load balancer without an address does not take the old ones away.
            (SharedAddresses::Known(known), Some(found)) if found.is_empty() || found == *known => {
            }
            (_, None) => self.shared_addresses = SharedAddresses::Failing,
            (_, Some(found)) => {
                router.set_ingress_addresses(found.iter().map(|it| it.as_str().into()).collect());
                self.shared_addresses = SharedAddresses::Known(found);
                self.unapplied += 1;
            }
        }
    }

    fn lacks_addresses(&self, object: &GatewayObject) -> bool {
        matches!(self.shared_addresses, SharedAddresses::Awaited | SharedAddresses::Failing)
            && match object {
                GatewayObject::Gateway(gateway) => shares(gateway),
                GatewayObject::ListenerSet(_) => true,
                _ => false,
            }
    }

    /// `None` while we cannot tell which Gateways are ours.
    fn plan(&self, router: &Router, backlog: &Backlog) -> Option<Plan> {
        if !self.mirror.sees_gateways() {
            return None;
        }
        let wanted = router.wanted_services();
        let keys: HashSet<_> = wanted.iter().map(|it| &it.gateway.meta.key).collect();
        // A class that is missing may be a typing error, or be about to be installed again.
        let disowned = self.mirror.gateways().filter(|gateway| {
            !keys.contains(&gateway.meta.key)
                && self.mirror.has_class(&gateway.class_name)
                && !backlog.holds(&ObjectRef::new(Kind::Gateway, gateway.meta.key.clone()))
        });
        let disowned = disowned.map(|it| (it.meta.key.clone(), it.meta.clone())).collect();
        let table = router.table();
        let other_listeners = table.listeners().iter().filter(|it| it.service.is_some());
        Some(Plan {
            disowned,
            gateway_count: self.mirror.gateways().count(),
            stream_ports: other_listeners.map(|it| it.id.port).collect(),
            wanted,
        })
    }
}

impl Duties {
    /// Writes status and keeps the Services. It never returns, and stops when it is dropped.
    pub async fn perform(&self, cluster: &Cluster, faults: &watch::Sender<Faults>) {
        let keeping = async {
            if let Some(settings) = &self.services {
                Keeper { cluster, settings }.run(self.plans.clone(), faults).await;
            }
        };
        tokio::join!(writer::run(cluster, &self.board, &self.controller_name), keeping);
    }

    pub fn uid(&self, object: &ObjectRef) -> Option<Name> {
        self.board.uid(object)
    }
}

fn shares(gateway: &Gateway) -> bool {
    gateway.addresses.iter().any(|address| *address.kind == *SHARED_ADDRESS)
}

/// A watch that was started anew does not know what an earlier one reported. These are the
/// deletions that its first list implies.
fn vanished<T>(
    known: impl IntoIterator<Item = Key>,
    listed: &[(Key, Option<T>)],
) -> Vec<(Key, Option<T>)> {
    let listed: HashSet<_> = listed.iter().map(|(key, _)| key).collect();
    known.into_iter().filter(|key| !listed.contains(key)).map(|key| (key, None)).collect()
}
