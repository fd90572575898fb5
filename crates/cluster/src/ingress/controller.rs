//! Keeps a router in step with the cluster.
//!
//! Watches and fetches are tasks that report to the controller, which never waits for one of them
//! in particular. Compiling blocks, so a server runs the controller on a thread of its own.

use std::{sync::Arc, time::Duration};

use foldhash::{HashMap, HashSet};
use lodesman_compile::{Options, Router};
use lodesman_objects::{
    Change, Diagnostic, Ingress, IngressClass, Key, Kind, Name, Object, ObjectRef,
};
use tokio::{
    sync::{mpsc, oneshot, watch},
    task::JoinSet,
    time::{Instant, sleep_until},
};

use super::{
    addresses::{AddressSource, Addresses},
    backlog::Backlog,
    deployments,
    gateway::{Duties, GatewayServices, Gateways},
    on_demand::{Delivery, OnDemand},
    scope::{Message, Scope},
    shares::Shares,
    snapshot::{Served, Snapshot},
    zone,
};
use crate::{Cluster, watch::Update};

/// Status and Events wait this long after a change, for the objects that are applied with it.
const SETTLING_TIME: Duration = Duration::from_millis(500);
const BATCH_LIMIT: usize = 1024;
/// A review waits this long for the Secrets that it needs. The API server gives a webhook 10 s.
const REVIEW_PATIENCE: Duration = Duration::from_secs(5);

pub struct Controller {
    router: Router,
    scope: Scope,
    messages: mpsc::Receiver<Message>,
    /// Watches whose first list is still to come.
    unlisted: usize,
    _watches: JoinSet<()>,
    is_class_assumed: bool,
    /// The pod whose zone is still to be looked up.
    own_pod: Option<(Cluster, Key)>,
    /// All Ingresses, whatever their class and namespace, with the addresses in their status.
    ingresses: HashMap<Key, (Arc<Ingress>, Addresses)>,
    selected_namespaces: HashSet<Name>,
    on_demand: OnDemand,
    shares: Shares,
    gateways: Gateways,
    changes: Vec<Change>,
    backlog: Backlog,
    waiting_reviews: Vec<WaitingReview>,
    settles_at: Option<Instant>,
    pub(super) reviews: (mpsc::Sender<Review>, mpsc::Receiver<Review>),
    pub(super) snapshots: watch::Sender<Arc<Snapshot>>,
}

/// The webhook's question: what would be wrong with this Ingress if it were stored?
pub(super) struct Review {
    pub ingress: Arc<Ingress>,
    pub reply: oneshot::Sender<Vec<Diagnostic>>,
}

/// A review whose Secrets and ConfigMaps are still being fetched.
struct WaitingReview {
    review: Review,
    needs: Vec<ObjectRef>,
    deadline: Instant,
}

pub struct Applied {
    /// How many objects were added, changed or removed.
    pub changes: usize,
    /// The diagnostics that are new.
    pub diagnostics: Vec<Diagnostic>,
}

impl Controller {
    pub fn start(cluster: &Cluster, scope: Scope, options: Options) -> Self {
        let (sender, messages) = mpsc::channel(BATCH_LIMIT);
        let watches = scope.watch(cluster, &options, sender);
        let settings = options.configmap.clone().map(|key| ObjectRef::new(Kind::ConfigMap, key));
        Self {
            on_demand: OnDemand::new(cluster.clone(), scope.namespace.clone(), settings),
            gateways: Gateways::new(cluster, scope.namespace.clone(), BATCH_LIMIT),
            router: Router::new(options),
            shares: Shares::default(),
            scope,
            messages,
            unlisted: watches.len(),
            _watches: watches,
            is_class_assumed: false,
            own_pod: None,
            ingresses: HashMap::default(),
            selected_namespaces: HashSet::default(),
            changes: Vec::new(),
            backlog: Backlog::default(),
            waiting_reviews: Vec::new(),
            settles_at: None,
            reviews: mpsc::channel(64),
            snapshots: watch::Sender::default(),
        }
    }

    pub fn router(&self) -> &Router {
        &self.router
    }

    /// Says where the Gateways' Services are, and where to find the addresses for a Gateway that
    /// shares the Ingresses'. A proxy calls this before [`sync`](Self::sync).
    pub fn serve_gateways(&mut self, services: GatewayServices, shared: Option<AddressSource>) {
        self.gateways.serve(services, shared);
    }

    /// Makes backends prefer the endpoints that are meant for this pod's zone. A proxy calls this
    /// before [`sync`](Self::sync).
    pub fn prefer_zone_of(&mut self, cluster: &Cluster, pod: Key) {
        self.own_pod = Some((cluster.clone(), pod));
    }

    pub(super) fn gateway_duties(&self) -> Duties {
        self.gateways.duties(&self.router)
    }

    /// Waits until every object has been read once. Unless `is_patient`, a failure ends the wait.
    pub async fn sync(&mut self, is_patient: bool) -> Result<Applied, String> {
        while self.unlisted > 0 {
            let message = self.messages.recv().await.ok_or("the watches have ended")?;
            if let Some(failure) = self.receive(message).filter(|_| !is_patient) {
                return Err(failure);
            }
        }
        if let Some((cluster, pod)) = self.own_pod.take() {
            self.router.set_zone(zone::of_pod(&cluster, &pod).await);
        }
        // An API server that is starting may refuse everyone. Now that it has answered the other
        // watches, a refusal means that the role does not allow Gateway API.
        self.gateways.start();
        while !self.gateways.is_synced() {
            let news = self.gateways.news.recv().await.ok_or("the watches have ended")?;
            let failure = self.gateways.receive(news, &mut self.router);
            if let Some(failure) = failure.filter(|_| !is_patient) {
                return Err(failure);
            }
        }
        // Nothing is served yet, so nothing needs holding back.
        let (mut changes, mut batch) = (0, Vec::new());
        loop {
            let pending = self.take_changes();
            changes += self.apply(pending).changes;
            if self.on_demand.is_settled() {
                match self.on_demand.failure() {
                    Some(failure) if !is_patient => return Err(failure),
                    _ if !self.on_demand.lacks_too_much() => break,
                    _ => {}
                }
            }
            tokio::select! {
                delivery = self.on_demand.deliver() => self.accept(delivery),
                1.. = self.messages.recv_many(&mut batch, BATCH_LIMIT) => {
                    batch.drain(..).for_each(|message| drop(self.receive(message)));
                }
            }
        }
        self.shares.lapse(&mut self.router);
        self.gateways.publish(&mut self.router, &self.backlog, &self.on_demand);
        self.router.take_inventory();
        Ok(Applied { changes, diagnostics: self.router.diagnostics() })
    }

    /// Gives the router the Deployments that have annotations for canaries, for `check`. Call it
    /// after [`sync`](Self::sync). Returns how many there are, or `None` if listing is forbidden.
    pub async fn read_deployments(&mut self, cluster: &Cluster) -> Result<Option<usize>, String> {
        let found = deployments::annotated(cluster, self.scope.namespace.as_deref()).await?;
        let Some(mut found) = found else { return Ok(None) };
        found.retain(|deployment| self.is_in_scope(&deployment.key.namespace));
        let changes = found.into_iter().map(|it| Change::Put(Object::Deployment(it)));
        Ok(Some(self.apply(changes.collect()).changes))
    }

    /// Waits for changes and applies them, answering the webhook meanwhile.
    pub async fn next(&mut self) -> Applied {
        let (mut batch, mut news) = (Vec::new(), Vec::new());
        loop {
            let reviews = self.waiting_reviews.iter().map(|waiting| waiting.deadline);
            let due = reviews
                .chain(self.backlog.next_due(&self.on_demand))
                .chain(self.settles_at)
                .chain(self.shares.next_lapse())
                .min();
            tokio::select! {
                1.. = self.messages.recv_many(&mut batch, BATCH_LIMIT) => {
                    batch.drain(..).for_each(|message| drop(self.receive(message)));
                }
                delivery = self.on_demand.deliver() => self.accept(delivery),
                1.. = self.gateways.news.recv_many(&mut news, BATCH_LIMIT) => {}
                Some(review) = self.reviews.1.recv() => self.receive_review(review),
                () = sleep_until(due.unwrap_or_else(Instant::now)), if due.is_some() => {}
            }
            // A review is judged by every change that came before it.
            while batch.len() < BATCH_LIMIT
                && let Ok(message) = self.messages.try_recv()
            {
                batch.push(message);
            }
            batch.drain(..).for_each(|message| drop(self.receive(message)));
            // What came earlier on the other channel, such as a new route, must not be overtaken by
            // the deletion of the Ingress that it replaces.
            while news.len() < BATCH_LIMIT
                && let Ok(item) = self.gateways.news.try_recv()
            {
                news.push(item);
            }
            news.drain(..).for_each(|item| drop(self.gateways.receive(item, &mut self.router)));
            self.shares.lapse(&mut self.router);
            if self.settles_at.is_some_and(|at| at <= Instant::now()) {
                self.settle();
            }
            let applied = self.apply_what_is_ready();
            self.answer_reviews();
            if applied.changes > 0 {
                return applied;
            }
        }
    }

    /// Takes in one message from a watch. If it says that the watch's first list is failing,
    /// returns the cause.
    fn receive(&mut self, message: Message) -> Option<String> {
        match message {
            Message::Objects(Kind::IngressClass, update) => self.receive_classes(update),
            Message::Objects(kind, update) => self.unpack(update, |this, key, object| {
                this.changes
                    .push(object.map_or(Change::Delete(ObjectRef::new(kind, key)), Change::Put));
            }),
            Message::Versions(kind, update) => self.unpack(update, |this, key, version| {
                this.on_demand.observe(ObjectRef::new(kind, key), version);
            }),
            Message::Ingresses(update) => self.unpack(update, Self::receive_ingress),
            Message::Namespaces(update) => self.unpack(update, Self::receive_namespace),
            Message::Shares(update) => {
                // Routes are served without shares, so even a failure ends the wait for them.
                self.unlisted -= usize::from(!self.shares.is_answered);
                self.shares.receive(update, &mut self.router);
                None
            }
        }
    }

    fn unpack<T>(
        &mut self,
        update: Update<T>,
        mut each: impl FnMut(&mut Self, Key, Option<T>),
    ) -> Option<String> {
        match update {
            Update::Unlisted { cause, .. } => Some(cause),
            Update::Changed { objects, is_first_list } => {
                self.unlisted = self.unlisted.saturating_sub(usize::from(is_first_list));
                objects.into_iter().for_each(|(key, object)| each(self, key, object));
                None
            }
        }
    }

    /// A controller with a Role for one namespace cannot read classes, and goes by their name.
    fn receive_classes(&mut self, update: Update<Object>) -> Option<String> {
        let Options { ingress_class, controller_class, .. } = self.router.options();
        let key = Key::new("", ingress_class.as_str());
        match update {
            Update::Unlisted { is_forbidden: true, .. } if self.scope.namespace.is_some() => {
                if !std::mem::replace(&mut self.is_class_assumed, true) {
                    tracing::warn!(
                        "IngressClasses cannot be read, so the class {key} is taken to be ours"
                    );
                    let class = IngressClass { key, controller: controller_class.as_str().into() };
                    self.changes.push(Change::Put(Object::IngressClass(Arc::new(class))));
                    self.unlisted -= 1;
                }
                None
            }
            Update::Changed { objects, is_first_list } => {
                let was_assumed = std::mem::take(&mut self.is_class_assumed);
                let assumed = was_assumed.then_some((key, None));
                let objects = assumed.into_iter().chain(objects).collect();
                let update =
                    Update::Changed { objects, is_first_list: is_first_list && !was_assumed };
                self.unpack(update, |this, key, class| {
                    this.changes.push(class.map_or(
                        Change::Delete(ObjectRef::new(Kind::IngressClass, key)),
                        Change::Put,
                    ));
                })
            }
            Update::Unlisted { cause, .. } => Some(cause),
        }
    }

    fn receive_ingress(&mut self, key: Key, found: Option<(Arc<Ingress>, Addresses)>) {
        self.settle_soon();
        let Some((ingress, addresses)) = found else {
            self.ingresses.remove(&key);
            return self.changes.push(Change::Delete(ObjectRef::new(Kind::Ingress, key)));
        };
        match self.ingresses.get_mut(&key) {
            Some(known) if known.0 == ingress => known.1 = addresses,
            _ => {
                self.ingresses.insert(ingress.key.clone(), (ingress.clone(), addresses));
                if self.is_in_scope(&key.namespace) {
                    self.changes.push(Change::Put(Object::Ingress(ingress)));
                }
            }
        }
    }

    fn receive_namespace(&mut self, key: Key, is_selected: Option<()>) {
        let differs = match is_selected {
            Some(()) => self.selected_namespaces.insert(key.name.clone()),
            None => self.selected_namespaces.remove(&key.name),
        };
        if differs {
            self.gateways.reconsider(key.name.clone());
        }
        let inside = self
            .ingresses
            .values()
            .filter(|(ingress, _)| differs && ingress.key.namespace == key.name);
        self.changes.extend(inside.map(|(ingress, _)| match is_selected {
            Some(()) => Change::Put(Object::Ingress(ingress.clone())),
            None => Change::Delete(ObjectRef::new(Kind::Ingress, ingress.key.clone())),
        }));
    }

    fn is_in_scope(&self, namespace: &Name) -> bool {
        self.scope.covers(namespace, &self.selected_namespaces)
    }

    fn take_changes(&mut self) -> Vec<Change> {
        let is_in_scope =
            |namespace: &Name| self.scope.covers(namespace, &self.selected_namespaces);
        self.changes.extend(self.gateways.take_changes(is_in_scope));
        std::mem::take(&mut self.changes)
    }

    fn accept(&mut self, delivery: Delivery) {
        delivery.parsed.into_iter().for_each(|parsed| self.router.take_parsed(parsed));
        self.changes.extend(delivery.changes);
    }

    /// Endpoints and Secrets go first, so that they are in force before any Ingress is compiled.
    fn apply_what_is_ready(&mut self) -> Applied {
        let changes = self.take_changes();
        let immediate = self.backlog.enter(changes);
        let mut applied = self.apply(immediate);
        let released = self.backlog.release(&self.router, &mut self.on_demand);
        let later = self.apply(released);
        if later.changes > 0 {
            applied.changes += later.changes;
            applied.diagnostics.retain(|diagnostic| self.router.still_finds(diagnostic));
            applied.diagnostics.extend(later.diagnostics);
        }
        self.gateways.publish(&mut self.router, &self.backlog, &self.on_demand);
        applied
    }

    fn apply(&mut self, changes: Vec<Change>) -> Applied {
        let count = changes.len() + self.gateways.note_batch(&changes);
        let diagnostics = self.router.apply(changes);
        self.on_demand.want(self.router.take_wanted());
        if count > 0 {
            self.settle_soon();
        }
        Applied { changes: count, diagnostics }
    }

    fn receive_review(&mut self, review: Review) {
        if !self.is_in_scope(&review.ingress.key.namespace) {
            return drop(review.reply.send(Vec::new()));
        }
        let deadline = Instant::now() + REVIEW_PATIENCE;
        self.waiting_reviews.push(WaitingReview { review, needs: Vec::new(), deadline });
    }

    fn answer_reviews(&mut self) {
        let now = Instant::now();
        for mut waiting in std::mem::take(&mut self.waiting_reviews) {
            let must_wait = |waiting: &WaitingReview, on_demand: &OnDemand| {
                now < waiting.deadline && waiting.needs.iter().any(|it| on_demand.is_awaited(it))
            };
            if !must_wait(&waiting, &self.on_demand) {
                waiting.needs =
                    self.router.needs_of(&Object::Ingress(waiting.review.ingress.clone()));
                self.on_demand.want(waiting.needs.iter().cloned());
            }
            if must_wait(&waiting, &self.on_demand) {
                self.waiting_reviews.push(waiting);
                continue;
            }
            let Review { ingress, reply } = waiting.review;
            drop(reply.send(self.router.review(&ingress)));
            // What was fetched for it is let go again, unless the Ingress is stored by then.
            self.settle_soon();
        }
    }

    fn settle_soon(&mut self) {
        self.settles_at.get_or_insert_with(|| Instant::now() + SETTLING_TIME);
    }

    fn settle(&mut self) {
        self.settles_at = None;
        let reviews = self.waiting_reviews.iter().flat_map(|waiting| &waiting.needs);
        let awaited: HashSet<_> = self.backlog.needs().chain(reviews).collect();
        let is_needed = |object: &ObjectRef| self.router.needs(object) || awaited.contains(object);
        let unneeded = self.on_demand.prune(is_needed);
        self.changes.extend(unneeded);
        self.router.take_inventory();
        let served =
            self.ingresses.values().filter(|(ingress, _)| self.router.serves(&ingress.key));
        let served = served.map(|(ingress, addresses)| {
            (ingress.key.clone(), Served { ingress: ingress.clone(), addresses: addresses.clone() })
        });
        self.snapshots.send_replace(Arc::new(Snapshot {
            served: served.collect(),
            diagnostics: self.router.diagnostics(),
            outages: self.router.table().outages(),
        }));
    }
}
