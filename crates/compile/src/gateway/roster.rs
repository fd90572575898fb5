//! The routes that are attached to one listener, and the [`Server`] that is built from them.
//!
//! Each hostname's matches are kept in order of precedence. So a change to one route costs a search
//! and one new host, however many routes there are.

mod contest;

use std::{cmp::Ordering, sync::Arc};

use foldhash::{HashMap, HashSet};
use lodesman_objects::{Name, ObjectRef, gateway::Route};
use lodesman_route::{Server, table::Host};

use self::contest::Contest;
use super::{backend_tls::ClientCertificate, rules::CompiledRules};

/// A route's rules, as compiled for the Gateways that have one client certificate.
pub(super) struct Rules {
    pub route: Arc<Route>,
    pub client: ClientCertificate,
    pub compiled: CompiledRules,
}

/// What one route brings to a listener.
#[derive(Clone)]
pub(super) struct Attachment {
    pub rules: Arc<Rules>,
    /// The route's hostnames that count on this listener.
    pub names: Arc<[Name]>,
}

/// One match of a route, by its index. A route of streams has a single entry.
struct Entry(Arc<Rules>, usize);

pub(super) struct Roster {
    pub server: Arc<Server>,
    attached: HashMap<ObjectRef, Attachment>,
    /// How many of those are not accepted, because none of their rules is valid. Their closed rules
    /// are served, so that their requests do not fall to other routes.
    refused: usize,
    contest: Contest,
    /// The entries of the routes that are served, by hostname and in order of precedence.
    hosts: HashMap<Name, Vec<Entry>>,
    /// The hostnames in which `server` is behind `hosts`.
    stale: HashSet<Name>,
}

impl Roster {
    pub fn new(server: Server) -> Self {
        Self {
            server: Arc::new(server),
            attached: HashMap::default(),
            refused: 0,
            contest: Contest::default(),
            hosts: HashMap::default(),
            stale: HashSet::default(),
        }
    }

    /// Attaches or detaches a route, and returns whether that changes anything. `affected` gains the
    /// other routes that win or lose by it.
    pub fn set(
        &mut self,
        route: &ObjectRef,
        attachment: Option<Attachment>,
        affected: &mut HashSet<ObjectRef>,
    ) -> bool {
        if self.attached.get(route) == attachment.as_ref() {
            return false;
        }
        if let Some(earlier) = self.attached.remove(route) {
            self.refused -= usize::from(earlier.is_refused());
            self.contest.leave(route);
            self.withdraw(&earlier, affected);
        }
        if let Some(attachment) = attachment {
            self.refused += usize::from(attachment.is_refused());
            self.contest.enter(route, &attachment, &self.attached);
            self.serve(&attachment, affected);
            self.attached.insert(route.clone(), attachment);
        }
        true
    }

    /// Brings `server` up to date after calls of [`Self::set`].
    pub fn settle(&mut self, affected: &mut HashSet<ObjectRef>) {
        for route in self.contest.settle(&self.attached) {
            match self.attached.get(&route).cloned() {
                Some(it) if self.has_lost(&route) => self.withdraw(&it, affected),
                Some(it) => self.serve(&it, affected),
                None => {}
            }
            affected.insert(route);
        }
        for name in std::mem::take(&mut self.stale) {
            let entries = self.hosts.get(&name).map_or(&[][..], Vec::as_slice);
            let stream = entries.first().and_then(|first| first.0.compiled.stream.clone());
            let mut rules = Vec::with_capacity(entries.len());
            let matches = entries.iter().filter_map(|it| it.0.compiled.matches.get(it.1));
            rules.extend(matches.map(|(_, rule)| rule.clone()));
            let server = Arc::make_mut(&mut self.server);
            server.streams.set(&name, stream);
            server.hosts.set(&name, (!rules.is_empty()).then(|| Arc::new(Host::ordered(rules))));
            if entries.is_empty() {
                self.hosts.remove(&name);
            }
        }
    }

    /// How many routes are accepted here.
    pub fn count(&self) -> usize {
        self.attached.len() - self.refused - self.contest.losers.len()
    }

    /// Whether an older route of the other kind keeps this HTTPRoute or GRPCRoute off the listener.
    pub fn has_lost(&self, route: &ObjectRef) -> bool {
        self.contest.losers.contains(route)
    }

    /// The route that has precedence for a hostname. Of routes of streams, only that one is used.
    pub fn first(&self, hostname: &str) -> Option<&Route> {
        Some(&self.hosts.get(hostname)?.first()?.0.route)
    }

    fn serve(&mut self, attachment: &Attachment, affected: &mut HashSet<ObjectRef>) {
        for name in &*attachment.names {
            self.stale.insert(name.clone());
            let entries = self.hosts.entry(name.clone()).or_insert_with(|| Vec::with_capacity(1));
            for entry in attachment.entries() {
                let position = entries.partition_point(|other| other.order(&entry).is_lt());
                affected.extend(entries.first().filter(|_| position == 0).and_then(Entry::stream));
                entries.insert(position, entry);
            }
        }
    }

    fn withdraw(&mut self, attachment: &Attachment, affected: &mut HashSet<ObjectRef>) {
        for name in &*attachment.names {
            let Some(entries) = self.hosts.get_mut(name) else { continue };
            for entry in attachment.entries() {
                if let Ok(position) = entries.binary_search_by(|other| other.order(&entry)) {
                    entries.remove(position);
                    affected.extend(entries.first().and_then(Entry::stream));
                    self.stale.insert(name.clone());
                }
            }
        }
    }
}

impl Attachment {
    fn is_refused(&self) -> bool {
        self.rules.compiled.refusal.is_some()
    }

    fn entries(&self) -> impl Iterator<Item = Entry> {
        let CompiledRules { matches, stream, .. } = &self.rules.compiled;
        let count = matches.len().max(usize::from(stream.is_some()));
        (0..count).map(|index| Entry(self.rules.clone(), index))
    }
}

impl PartialEq for Attachment {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.rules, &other.rules) && self.names == other.names
    }
}

impl Entry {
    /// The more specific match comes first, then the older route, and then the earlier rule.
    fn order(&self, other: &Self) -> Ordering {
        let [one, other] = [self, other].map(|Entry(rules, index)| {
            let rank = rules.compiled.matches.get(*index).map(|(rank, _)| rank);
            (rank, rules.route.meta.seniority(), rules.route.kind, index)
        });
        one.cmp(&other)
    }

    /// The entry's route, if it is one of streams.
    fn stream(&self) -> Option<ObjectRef> {
        let Rules { route, compiled, .. } = &*self.0;
        compiled.stream.is_some().then(|| ObjectRef::new(route.kind, route.meta.key.clone()))
    }
}
