//! Keeps a router in step with the cluster.

use std::{sync::Arc, time::Duration};

use foldhash::{HashMap, HashSet};
use lodesman_objects::{
    Change, Diagnostic, Ingress, IngressClass, Key, Kind, Name, Object, ObjectRef,
};
use lodesman_routing::{Options, Router};
use tokio::{
    sync::{mpsc, watch},
    task::JoinSet,
    time::{Instant, sleep_until},
};

use super::{
    addresses::Addresses,
    leader::{Served, Snapshot},
    on_demand::OnDemand,
    scope::{Message, Scope},
    webhook::Review,
};
use crate::{Cluster, watch::Update};

/// Status and Events wait this long after a change, for the objects that are applied with it.
const SETTLING_TIME: Duration = Duration::from_millis(500);
const BATCH_LIMIT: usize = 1024;

pub struct Controller {
    router: Router,
    scope: Scope,
    messages: mpsc::Receiver<Message>,
    /// Watches whose first list is still to come.
    unlisted: usize,
    _watches: JoinSet<()>,
    is_class_assumed: bool,
    /// Of every class and namespace, with the addresses in their status.
    ingresses: HashMap<Key, (Arc<Ingress>, Addresses)>,
    selected_namespaces: HashSet<Name>,
    on_demand: OnDemand,
    changes: Vec<Change>,
    settles_at: Option<Instant>,
    pub(super) reviews: (mpsc::Sender<Review>, mpsc::Receiver<Review>),
    pub(super) snapshots: watch::Sender<Arc<Snapshot>>,
}

pub struct Applied {
    /// How many objects were added, changed or removed.
    pub changes: usize,
    /// Those that were not in force before.
    pub diagnostics: Vec<Diagnostic>,
}

impl Controller {
    pub fn start(cluster: &Cluster, scope: Scope, options: Options) -> Self {
        let (sender, messages) = mpsc::channel(BATCH_LIMIT);
        let watches = scope.watch(cluster, &options, sender);
        Self {
            router: Router::new(options),
            scope,
            messages,
            unlisted: watches.len(),
            _watches: watches,
            is_class_assumed: false,
            ingresses: HashMap::default(),
            selected_namespaces: HashSet::default(),
            on_demand: OnDemand::new(cluster.clone()),
            changes: Vec::new(),
            settles_at: None,
            reviews: mpsc::channel(64),
            snapshots: watch::Sender::default(),
        }
    }

    pub fn router(&self) -> &Router {
        &self.router
    }

    /// Waits until every object has been read once. Unless `is_patient`, a failure ends the wait.
    pub async fn sync(&mut self, is_patient: bool) -> Result<Applied, String> {
        while self.unlisted > 0 {
            let message = self.messages.recv().await.ok_or("the watches have ended")?;
            if let Some(failure) = self.receive(message).filter(|_| !is_patient) {
                return Err(failure);
            }
        }
        let changes = self.apply().await.changes;
        while let Some(failure) = self.on_demand.failure.clone() {
            if !is_patient {
                return Err(failure);
            }
            tokio::time::sleep(SETTLING_TIME).await;
            self.settles_at = None;
            self.apply().await;
        }
        Ok(Applied { changes, diagnostics: self.router.diagnostics() })
    }

    /// Waits for changes and applies them, answering the webhook meanwhile.
    pub async fn next(&mut self) -> Applied {
        let mut batch = Vec::new();
        loop {
            tokio::select! {
                biased;
                () = sleep_until(self.settles_at.unwrap_or_else(Instant::now)), if self.settles_at.is_some() => {
                    self.settle();
                }
                1.. = self.messages.recv_many(&mut batch, BATCH_LIMIT) => {
                    batch.drain(..).for_each(|message| drop(self.receive(message)));
                }
                Some(review) = self.reviews.1.recv() => return self.review(review).await,
            }
            if self.on_demand.is_due() || !self.changes.is_empty() {
                return self.apply().await;
            }
        }
    }

    /// Returns why a first list is failing, if that is the news.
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
        self.scope.namespace.as_ref().is_none_or(|watched| **watched == **namespace)
            && (self.scope.namespace_selector.is_none()
                || self.selected_namespaces.contains(namespace))
    }

    /// The caller sees no table until the Secrets that it needs are there too.
    async fn apply(&mut self) -> Applied {
        let mut changes = self.changes.len();
        let mut diagnostics = self.router.apply(std::mem::take(&mut self.changes));
        // After a failed fetch only the timer tries again, so that endpoints are not held up.
        let may_fetch = self.on_demand.failure.is_none() || self.settles_at.is_none();
        loop {
            self.on_demand.want(self.router.take_wanted());
            if !self.on_demand.is_due() || !may_fetch {
                break;
            }
            let fetched = self.on_demand.fetch().await;
            changes += fetched.len();
            diagnostics.extend(self.router.apply(fetched));
            diagnostics.retain(|diagnostic| self.router.still_finds(diagnostic));
            if self.on_demand.failure.is_some() {
                break;
            }
        }
        self.settle_soon();
        Applied { changes, diagnostics }
    }

    async fn review(&mut self, review: Review) -> Applied {
        let is_ours = self.is_in_scope(&review.ingress.key.namespace);
        if is_ours {
            self.on_demand.want(self.router.needs_of(&review.ingress));
        }
        let applied = self.apply().await;
        drop(review.verdict.send(if is_ours {
            self.router.review(&review.ingress)
        } else {
            Vec::new()
        }));
        applied
    }

    fn settle_soon(&mut self) {
        self.settles_at.get_or_insert_with(|| Instant::now() + SETTLING_TIME);
    }

    fn settle(&mut self) {
        self.settles_at = None;
        self.changes.extend(self.on_demand.prune(|object| self.router.needs(object)));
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
