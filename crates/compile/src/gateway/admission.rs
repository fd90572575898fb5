//! Decides which listeners of a parent take a route, and for which of its hostnames.

use std::sync::Arc;

use lodesman_objects::{
    FieldPath, Key, Kind, Name,
    gateway::{ParentRef, Route},
};

use super::{
    addresses::{Binding, Sharing},
    hostnames,
    listener::Judged,
    plan::Parent,
    status::Condition,
};
use crate::shared::{
    report::{Reporter, did_you_mean},
    store::Store,
};

/// What the Ingresses have on the address that they share with Gateways.
pub(crate) trait IngressHosts {
    /// The Ingress that gets the requests for this hostname instead of any route.
    fn taker(&self, name: &str) -> Option<&Key>;

    /// Why a route of the namespace may not have this exact name, and a hint.
    fn objection(&self, name: &Name, namespace: &Name) -> Option<(String, String)>;
}

pub(super) struct Admitter<'a> {
    pub route: &'a Route,
    pub store: &'a Store,
    pub ingresses: &'a dyn IngressHosts,
    pub from_files: bool,
}

/// The outcome for one of a route's `parentRefs`.
#[derive(Default)]
pub(super) struct Admission {
    /// Each listener that takes the route, by index, with the route's hostnames that count there.
    /// A route without hostnames has the empty one.
    pub listeners: Vec<(usize, Arc<[Name]>)>,
    /// Accepted, if no listener takes the route.
    pub refusal: Option<Condition>,
    /// The names that it asks for on the Ingresses' address. Each has its listener's index, unless
    /// it is withheld.
    pub shared: Vec<(Name, Option<usize>)>,
}

pub(super) fn parent_field(index: usize) -> FieldPath {
    FieldPath::root("spec").field("parentRefs").index(index)
}

pub(super) fn sharing(listener: &Judged) -> Option<Sharing> {
    match listener.place {
        Some((_, Binding::Shared(sharing))) => Some(sharing),
        _ => None,
    }
}

impl Admitter<'_> {
    /// `index` is the parent's position in `parentRefs`.
    pub fn admit(&self, index: usize, parent: &Parent, report: &mut Reporter) -> Admission {
        let mut admission = Admission::default();
        let listeners = match self.candidates(index, parent, report) {
            Ok(listeners) => listeners,
            Err(refusal) => return Admission { refusal: Some(refusal), ..admission },
        };
        let mut written = self.route.hostnames.to_vec();
        written.sort_unstable();
        written.dedup();
        if written.is_empty() {
            written.push("".into());
        }
        for (position, listener) in listeners {
            let mut names = Vec::new();
            for name in &written {
                let Some(common) = hostnames::intersection(name, &listener.terms.hostname) else {
                    continue;
                };
                let is_given = sharing(listener).is_none_or(|sharing| {
                    let is_given = self.share(common, sharing, self.field(index, name), report);
                    admission.shared.push((common.clone(), is_given.then_some(position)));
                    is_given
                });
                names.extend(is_given.then(|| name.clone()));
            }
            admission.listeners.extend((!names.is_empty()).then(|| (position, names.into())));
        }
        if admission.listeners.is_empty() {
            admission.refusal = Some(if admission.shared.is_empty() {
                let message = "no listener that allows the route has one of its hostnames";
                report.error(parent_field(index), message).help = self.hostnames_of(parent);
                Condition::unmet("Accepted", "NoMatchingListenerHostname", message)
            } else {
                let message = "an Ingress of another namespace covers the route's hostnames";
                Condition::unmet("Accepted", "HostnameConflict", message)
            });
        }
        admission
    }

    /// The listeners that the reference names, and that allow the route's kind and namespace.
    fn candidates<'p>(
        &self,
        index: usize,
        parent: &'p Parent,
        report: &mut Reporter,
    ) -> Result<Vec<(usize, &'p Judged)>, Condition> {
        let (Route { kind, meta, .. }, object) = (self.route, &parent.object);
        let mut refuse = |reason, field, message: String, help| {
            report.error(field, &message).help = help;
            Err(Condition::unmet("Accepted", reason, message))
        };
        let (reference, field) = (&self.route.parents[index], parent_field(index));
        let mut listeners: Vec<_> = parent.listeners.iter().enumerate().collect();
        if listeners.is_empty() && object.kind == Kind::ListenerSet {
            let message = format!("the {object} is not attached to its Gateway");
            return refuse("NoMatchingParent", field, message, None);
        }
        if let Some(section) = &reference.section {
            listeners.retain(|(_, listener)| listener.terms.name == *section);
            if listeners.is_empty() {
                let names = parent.listeners.iter().map(|listener| &*listener.terms.name);
                let help = did_you_mean(section, names).filter(|_| self.may_see(parent));
                let message = format!("the {object} has no listener named {section:?}");
                return refuse("NoMatchingParent", field.field("sectionName"), message, help);
            }
        }
        if let ParentRef { port: Some(port), section, .. } = reference {
            listeners.retain(|(_, listener)| listener.terms.port == *port);
            if listeners.is_empty() {
                let which = if section.is_some() { "no such listener" } else { "no listener" };
                let message = format!("the {object} has {which} on port {port}");
                return refuse("NoMatchingParent", field.field("port"), message, None);
            }
        }
        listeners.retain(|(_, listener)| listener.terms.kinds.contains(kind));
        if listeners.is_empty() {
            let message = format!("no listener that it names takes the kind {kind}");
            let help = "a listener's `protocol` and `allowedRoutes.kinds` decide".to_owned();
            return refuse("NotAllowedByListeners", field, message, Some(help));
        }
        let (owner, namespace) = (&object.key.namespace, &meta.key.namespace);
        listeners
            .retain(|(_, it)| self.store.gateway.admits(&it.terms.namespaces, owner, namespace));
        if listeners.is_empty() {
            let message = format!("no listener that it names allows the namespace {namespace}");
            let help =
                "a listener allows only its own, unless `allowedRoutes.namespaces` says otherwise";
            return refuse("NotAllowedByListeners", field, message, Some(help.into()));
        }
        Ok(listeners)
    }

    /// Whether the route may have a name on a port of the Ingresses. It then still gets no requests
    /// while an Ingress has that very name, which is how a host waits to be moved.
    fn share(&self, name: &Name, why: Sharing, field: FieldPath, report: &mut Reporter) -> bool {
        let namespace = &self.route.meta.key.namespace;
        if why == Sharing::Asked
            && hostnames::is_exact(name)
            && let Some((message, help)) = self.ingresses.objection(name, namespace)
        {
            report.error(field, format!("{message}, so this route does not get it")).help =
                Some(help);
            return false;
        }
        if let Some(ingress) = self.ingresses.taker(name) {
            let taker = match self.from_files || ingress.namespace == *namespace {
                true => format!("the Ingress {ingress}"),
                false => "an Ingress of another namespace".to_owned(),
            };
            let name = if name.is_empty() { "the hosts that nothing else names" } else { name };
            let help = match why {
                Sharing::Asked => "this route gets them once no Ingress has that host",
                Sharing::ByPort => "this holds only for files, where they share a port",
            };
            report.warn(field, format!("{taker} still takes the requests for {name}")).help =
                Some(help.into());
        }
        true
    }

    /// Where a hostname is written. For a route without any, that is the reference to its parent.
    fn field(&self, index: usize, hostname: &Name) -> FieldPath {
        match self.route.hostnames.iter().position(|it| it == hostname) {
            Some(position) => FieldPath::root("spec").field("hostnames").index(position),
            None => parent_field(index),
        }
    }

    fn hostnames_of(&self, parent: &Parent) -> Option<String> {
        let mut names = Vec::from_iter(parent.listeners.iter().map(|it| &*it.terms.hostname));
        names.retain(|name| !name.is_empty());
        names.sort_unstable();
        names.dedup();
        let names = lodesman_objects::some_of(names.into_iter(), 5);
        self.may_see(parent).then(|| format!("the listeners have {names}"))
    }

    /// In a cluster a hint becomes an Event, which must not show another namespace's listeners.
    fn may_see(&self, parent: &Parent) -> bool {
        self.from_files || parent.object.key.namespace == self.route.meta.key.namespace
    }
}
