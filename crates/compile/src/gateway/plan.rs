//! Judges a Gateway together with its ListenerSets, without looking at any route.
//!
//! Each of these objects becomes a [`Parent`], which has the listeners that routes attach to and the
//! object's status.

use lodesman_objects::{
    FieldPath, Key, Kind, ObjectRef,
    gateway::{GROUP, GatewayClass, Listener, ListenerSet, Reference},
};

use super::{
    addresses,
    backend_tls::ClientCertificate,
    conflicts::{Claims, mark_overlaps},
    credentials::validations,
    listener::{Judge, Judged, RESOLVED},
    status::{Condition, Status, StatusBody},
};
use crate::shared::report::Reporter;

/// A Gateway or a ListenerSet of ours.
pub(super) struct Parent {
    pub object: ObjectRef,
    pub gateway: Key,
    /// What the Gateway shows to the backends of the routes.
    pub client: ClientCertificate,
    /// This is empty for a ListenerSet that its Gateway does not allow.
    pub listeners: Vec<Judged>,
    /// It counts no routes yet.
    pub status: Status,
}

/// What is to be judged, and what holds around it.
pub(super) struct Planner<'a> {
    pub judge: Judge<'a>,
    pub class: Option<&'a GatewayClass>,
    /// The ListenerSets that name the Gateway, oldest first.
    pub sets: Vec<&'a ListenerSet>,
    /// The listeners of the older Gateways on the Ingresses' address.
    pub shared: &'a mut Claims,
    /// A key of the ConfigMap that guards all Ingresses.
    pub global_guard: Option<&'static str>,
}

/// An object whose listeners are being judged.
struct Draft {
    object: ObjectRef,
    /// `None` for a ListenerSet that is not allowed.
    listeners: Option<Vec<Judged>>,
    report: Reporter,
}

impl Planner<'_> {
    /// The Gateway and then its ListenerSets, each with its diagnostics.
    pub fn plan(&mut self) -> Vec<(Parent, Reporter)> {
        let gateway = self.judge.network.gateway;
        let mut report = Reporter::new(Kind::Gateway, &gateway.meta.key);
        let refusal = self.refusal(&mut report);
        self.warn(&mut report);
        let (client, client_fault) =
            self.judge.credentials.client_certificate(gateway, &mut report);
        let (mut own, mut sets) = self.draft(report, refusal.is_some());
        let lack = self.judge.network.lack(&mut own.report);
        let has_valid = [&own].into_iter().chain(&sets).any(Draft::has_valid);
        let [accepted, programmed] = match &refusal {
            Some(refusal) => [refusal.clone(), invalid()],
            None if !has_valid => [none_valid("Accepted"), invalid()],
            None => [own.accepted(), lack.clone().unwrap_or_else(|| own.programmed())],
        };
        let mut conditions = vec![accepted, programmed, client_fault.unwrap_or(own.resolved())];
        if validations(gateway).any(|validation| validation.is_optional) {
            let message = "clients are let in without a valid certificate";
            let insecure = Condition::met("InsecureFrontendValidationMode", message);
            conditions.push(Condition { reason: "ConfigurationChanged", ..insecure });
        }
        let body = StatusBody::Gateway {
            conditions,
            addresses: self.judge.network.addresses().to_vec(),
            listeners: own.all().map(Judged::status).collect(),
            attached_listener_sets: sets
                .iter()
                .filter(|it| refusal.is_none() && it.has_valid())
                .count(),
        };
        let mut statuses = vec![Status::of(&gateway.meta, body)];
        for (set, draft) in self.sets.iter().zip(&mut sets) {
            let conditions = draft.set_conditions(refusal.is_some(), lack.is_some()).into();
            let listeners = draft.all().map(Judged::status).collect();
            statuses.push(Status::of(&set.meta, StatusBody::ListenerSet { conditions, listeners }));
        }
        let parent = |(draft, status): (Draft, Status)| {
            let Draft { object, listeners, report } = draft;
            let (gateway, listeners) = (gateway.meta.key.clone(), listeners.unwrap_or_default());
            (Parent { object, gateway, client: client.clone(), listeners, status }, report)
        };
        [own].into_iter().chain(sets).zip(statuses).map(parent).collect()
    }

    /// Judges the listeners of the Gateway, and those of each ListenerSet.
    fn draft(&mut self, mut report: Reporter, is_refused: bool) -> (Draft, Vec<Draft>) {
        let (gateway, store) = (self.judge.network.gateway, self.judge.credentials.store);
        let is_allowed = |set: &ListenerSet| {
            let (owner, namespace) = (&gateway.meta.key.namespace, &set.meta.key.namespace);
            store.gateway.admits(&gateway.allowed_listeners, owner, namespace)
        };
        self.judge.prepare(&gateway.listeners, &mut report);
        for set in self.sets.iter().filter(|set| is_allowed(set)) {
            self.judge.prepare(&set.listeners, &mut report);
        }
        let mut own_claims = Claims::default();
        let claims = match addresses::is_sharing(gateway) && !is_refused {
            true => &mut *self.shared,
            false => &mut own_claims,
        };
        let mut draft = |object: ObjectRef, written: Option<&[Listener]>, mut report: Reporter| {
            let listeners = written.map(|written| {
                let judge = |listener| self.judge.listener(&object, listener, &mut report);
                let mut listeners: Vec<_> = written.iter().enumerate().map(judge).collect();
                claims.settle(&mut listeners, &mut report);
                listeners.iter_mut().filter(|_| is_refused).for_each(|it| it.place = None);
                listeners
            });
            Draft { object, listeners, report }
        };
        let object = ObjectRef::new(Kind::Gateway, gateway.meta.key.clone());
        let mut own = draft(object, Some(&gateway.listeners), report);
        let set_draft = |set: &&ListenerSet| {
            let object = ObjectRef::new(Kind::ListenerSet, set.meta.key.clone());
            let report = Reporter::new(Kind::ListenerSet, &set.meta.key);
            draft(object, is_allowed(set).then_some(&set.listeners), report)
        };
        let mut sets: Vec<_> = self.sets.iter().map(set_draft).collect();
        let drafts = [&mut own].into_iter().chain(&mut sets);
        mark_overlaps(drafts.flat_map(|draft| draft.listeners.iter_mut().flatten()));
        (own, sets)
    }

    /// Accepted, if the Gateway as a whole cannot be served.
    fn refusal(&self, report: &mut Reporter) -> Option<Condition> {
        let (gateway, spec) = (self.judge.network.gateway, FieldPath::root("spec"));
        let unsupported = addresses::refusal(gateway, report);
        let (field, message) = if gateway.parameters.is_some() {
            (spec.field("infrastructure").field("parametersRef"), "Lodesman takes no parameters")
        } else if self.class.is_some_and(|class| class.parameters.is_some()) {
            (spec.field("gatewayClassName"), "its class has parameters, and Lodesman takes none")
        } else {
            return unsupported;
        };
        report.error(field, message).help = Some("the Gateway is not served".into());
        Some(Condition::unmet("Accepted", "InvalidParameters", message))
    }

    /// Reports what a user may expect to apply, but does not.
    fn warn(&self, report: &mut Reporter) {
        if self.judge.network.gateway.is_default {
            let field = FieldPath::root("spec").field("defaultScope");
            report.warn(field, "this experimental field is not honoured").help =
                Some("only routes that name the Gateway in `parentRefs` attach to it".into());
        }
        if let Some(key) = self.global_guard {
            let message = format!(
                "the ConfigMap's `{key}` guards only Ingresses, so this Gateway's routes are open without it"
            );
            report.warn(FieldPath::default(), message).help =
                Some("keep the hosts that need it on Ingresses".into());
        }
    }
}

impl Draft {
    fn all(&self) -> impl Iterator<Item = &Judged> {
        self.listeners.iter().flatten()
    }

    fn has_valid(&self) -> bool {
        self.all().any(|listener| listener.is_valid)
    }

    fn names(&self, is_meant: impl Fn(&Judged) -> bool) -> String {
        Vec::from_iter(self.all().filter(|it| is_meant(it)).map(|it| &*it.terms.name)).join(", ")
    }

    /// For an object that has a valid listener.
    fn accepted(&self) -> Condition {
        let accepted = Condition::met("Accepted", "all listeners are valid");
        match self.names(|listener| !listener.is_valid) {
            names if names.is_empty() => accepted,
            names => {
                let message = format!("all listeners are valid but for {names}").into();
                Condition { reason: "ListenersNotValid", message, ..accepted }
            }
        }
    }

    /// For an object that is accepted and has its address.
    fn programmed(&self) -> Condition {
        match self.all().any(Judged::is_pending) {
            true => Condition::unmet("Programmed", "Pending", "the Gateway's Service lacks a port"),
            false => Condition::met("Programmed", "the valid listeners are served"),
        }
    }

    fn resolved(&self) -> Condition {
        match self.names(|listener| listener.unresolved.is_some()) {
            names if names.is_empty() => Condition::met("ResolvedRefs", RESOLVED),
            names => {
                let message = format!("these listeners have invalid references: {names}");
                Condition::unmet("ResolvedRefs", "ListenersNotResolved", message)
            }
        }
    }

    /// Accepted and Programmed, for a ListenerSet.
    fn set_conditions(&mut self, is_parent_refused: bool, lacks_address: bool) -> [Condition; 2] {
        let field = FieldPath::root("spec").field("parentRef");
        let waits = |why: &'static str| Condition::unmet("Programmed", "ParentNotProgrammed", why);
        if self.listeners.is_none() {
            let message = "the Gateway does not allow ListenerSets from this namespace";
            self.report.error(field, message).help =
                Some("the Gateway's `allowedListeners` decides, and allows none by default".into());
            return ["Accepted", "Programmed"]
                .map(|it| Condition::unmet(it, "NotAllowed", message));
        }
        if is_parent_refused {
            self.report.error(field, NOT_ACCEPTED);
            let accepted = Condition::unmet("Accepted", "ParentNotAccepted", NOT_ACCEPTED);
            return [accepted, waits(NOT_ACCEPTED)];
        }
        match self.has_valid() {
            false => ["Accepted", "Programmed"].map(none_valid),
            true if lacks_address => [self.accepted(), waits("the Gateway lacks an address")],
            true => [self.accepted(), self.programmed()],
        }
    }
}

const NOT_ACCEPTED: &str = "the Gateway is not accepted";

fn none_valid(kind: &'static str) -> Condition {
    Condition::unmet(kind, "ListenersNotValid", "no listener is valid")
}

fn invalid() -> Condition {
    Condition::unmet("Programmed", "Invalid", NOT_ACCEPTED)
}

/// The object that a route's or a ListenerSet's `parentRef` means, if Lodesman knows its kind.
pub(super) fn parent_of(reference: &Reference, from: &Key) -> Option<ObjectRef> {
    let mut kinds = [Kind::Gateway, Kind::ListenerSet].into_iter();
    let kind = kinds.find(|kind| reference.is(GROUP, kind.name()))?;
    Some(ObjectRef::new(kind, reference.key(from)))
}
