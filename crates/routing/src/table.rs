//! The immutable snapshot that requests are routed by.

mod aliases;
mod handshake;
mod paths;
mod route;
mod spellings;

use std::sync::Arc;

pub(crate) use aliases::{AliasTable, alias_pattern};
use foldhash::HashMap;
pub(crate) use handshake::Gate;
pub use handshake::{Handshake, Terms};
use lodesman_objects::Name;
pub(crate) use paths::{PathPattern, Paths, literal_start};
pub use route::Route;
pub(crate) use spellings::GuardedPaths;

use crate::{
    AddressGuard, Certificate, Listener, ListenerId, Settings,
    pattern::StepLimit,
    router::AliasClaim,
    snippet::{Found, Locations, Rival},
};

#[derive(Clone, Debug)]
pub struct RouteTable {
    /// Keyed by the rule's host.
    pub(crate) exact: HashMap<Name, Arc<Host>>,
    /// Keyed by what follows `*.`.
    pub(crate) wildcards: HashMap<Name, Arc<Host>>,
    pub(crate) aliases: AliasTable,
    pub(crate) catch_all: Arc<Host>,
    /// The route to the default backend that no Ingress has a say in.
    pub(crate) unclaimed: Option<Arc<Route>>,
    pub(crate) https_port: u16,
    pub(crate) default_certificate: Option<Arc<Certificate>>,
    pub settings: Arc<Settings>,
    /// Sorted by protocol and port.
    listeners: Arc<[Listener]>,
    pub address_guard: AddressGuard,
}

#[derive(Debug, Default)]
pub(crate) struct Host {
    pub paths: Paths,
    /// Routes that lost their path to an older Ingress.
    pub shadowed: Box<[Arc<Route>]>,
    pub tls: HostTls,
    pub gate: Gate,
    pub closed_by: Option<Name>,
    pub has_guards: bool,
    pub guarded_paths: GuardedPaths,
    /// Holds the rules and locations of the `server-snippet`.
    pub server: Option<Arc<Route>>,
    /// A route of the Ingress whose `app-root` is in force.
    pub app_root: Option<Arc<Route>>,
    /// The further names that it asks for.
    pub aliases: Box<[AliasClaim]>,
    /// It is a `www` twin, which only redirects to this host.
    pub twin_of: Option<Name>,
}

#[derive(Clone, Debug, Default)]
pub(crate) enum HostTls {
    #[default]
    None,
    /// There is a `tls` section, but no certificate in it that fits.
    Default,
    Own(Arc<Certificate>),
}

impl RouteTable {
    /// Answers every request with 404.
    pub fn empty(address_guard: AddressGuard) -> Self {
        Self {
            exact: HashMap::default(),
            wildcards: HashMap::default(),
            aliases: AliasTable::default(),
            catch_all: Arc::default(),
            unclaimed: None,
            https_port: 443,
            default_certificate: None,
            listeners: Arc::default(),
            settings: Arc::new(Settings::standard()),
            address_guard,
        }
    }

    pub fn listeners(&self) -> &[Listener] {
        &self.listeners
    }

    pub fn listener(&self, id: ListenerId) -> Option<&Listener> {
        self.listeners.get(self.listeners.binary_search_by_key(&id, |it| it.id).ok()?)
    }

    /// Of several listeners with the same protocol and port, the first is kept.
    pub fn set_listeners(&mut self, mut listeners: Vec<Listener>) {
        listeners.sort_by_key(|listener| listener.id);
        listeners.dedup_by_key(|listener| listener.id);
        self.listeners = listeners.into();
    }

    /// The certificate for an SNI name; `None` asks for the generated one.
    pub fn certificate(&self, server_name: Option<&str>) -> Option<&Arc<Certificate>> {
        let name = server_name.map(|name| name.trim_end_matches('.').to_ascii_lowercase());
        match name.and_then(|name| self.tls(&name)) {
            Some(HostTls::Own(certificate)) => Some(certificate),
            _ => self.default_certificate.as_ref(),
        }
    }

    /// Each certificate in use, with its rule's host; the default one has the host `_`.
    pub fn certificates(&self) -> impl Iterator<Item = (&str, &Certificate)> {
        let own = self.hosts().filter_map(|host| match &host.tls {
            HostTls::Own(certificate) => {
                Some((&*host.paths.routes().first()?.host, &**certificate))
            }
            _ => None,
        });
        own.chain(self.default_certificate.as_deref().map(|certificate| ("_", certificate)))
    }

    pub fn routes(&self) -> impl Iterator<Item = &Arc<Route>> {
        self.hosts().flat_map(|host| host.paths.routes().iter().chain(&host.server)).flat_map(
            |route| [route].into_iter().chain(route.locations.iter().flat_map(Locations::routes)),
        )
    }

    /// The hosts that match a name, best first. Only the first is ever asked for a route.
    pub(crate) fn hosts_for<'t>(&'t self, name: &str) -> impl Iterator<Item = &'t Host> {
        let hosts = [
            self.exact.get(name).or_else(|| self.aliases.exact(name)),
            self.wildcard(name),
            self.aliases.loose(name),
            Some(&self.catch_all),
        ];
        hosts.into_iter().flatten().map(|host| &**host)
    }

    pub(crate) fn host(&self, name: &str) -> &Host {
        (self.exact.get(name).or_else(|| self.aliases.exact(name)))
            .or_else(|| self.wildcard(name))
            .or_else(|| self.aliases.loose(name))
            .unwrap_or(&self.catch_all)
    }

    /// Whether a rule or an alias covers the name, so that it does not fall to the catch-all.
    pub(crate) fn has_host(&self, name: &str) -> bool {
        self.hosts_for(name).nth(1).is_some()
    }

    /// The host whose rules have this very name.
    pub(crate) fn named_host(&self, name: &str) -> Option<&Arc<Host>> {
        match name.strip_prefix("*.") {
            Some(parent) => self.wildcards.get(parent),
            None if name.is_empty() => Some(&self.catch_all),
            None => self.exact.get(name),
        }
    }

    /// As in ingress-nginx, a host without a `tls` section takes a wildcard host's.
    pub(crate) fn tls(&self, name: &str) -> Option<&HostTls> {
        // An alias has TLS only if its host's certificate covers it.
        let is_covered = |host: &&Arc<Host>| match &host.tls {
            HostTls::Own(certificate) => certificate.covers(name),
            _ => self.default_certificate.as_ref().is_some_and(|it| it.covers(name)),
        };
        let hosts = match (self.exact.get(name), self.aliases.exact(name), self.wildcard(name)) {
            (None, None, None) => [self.aliases.loose(name).filter(is_covered), None],
            (exact, alias, wildcard) => [exact.or(alias.filter(is_covered)), wildcard],
        };
        hosts.into_iter().flatten().map(|host| &host.tls).find(|tls| !matches!(tls, HostTls::None))
    }

    /// The hosts that would take the `tls` section of a wildcard such as `*.a.com`, by name.
    pub(crate) fn hosts_without_tls_below(&self, wildcard: &str) -> Vec<&Host> {
        let is_below = |name: &str| name.split_once('.').map(|it| it.1) == wildcard.get(2..);
        let plain = self.exact.iter().filter(|(_, host)| matches!(host.tls, HostTls::None));
        let mut below: Vec<_> = plain.filter(|(name, _)| is_below(name)).collect();
        below.sort_unstable_by_key(|(name, _)| *name);
        below.into_iter().map(|(_, host)| &**host).collect()
    }

    /// `host` is the one that serves `name`.
    pub(crate) fn has_tls(&self, host: &Host, name: &str) -> bool {
        if !host.aliases.is_empty() {
            return self.tls(name).is_some();
        }
        let has_tls = |host: &Host| !matches!(host.tls, HostTls::None);
        has_tls(host)
            || !self.wildcards.is_empty() && self.wildcard(name).is_some_and(|host| has_tls(host))
    }

    pub(crate) fn set_host(&mut self, name: &Name, host: Option<Arc<Host>>) {
        let (hosts, key) = match name.strip_prefix("*.") {
            Some(parent) => (&mut self.wildcards, parent.into()),
            None => (&mut self.exact, name.clone()),
        };
        match host {
            Some(host) if name.is_empty() => self.catch_all = host,
            Some(host) => drop(hosts.insert(key, host)),
            None => drop(hosts.remove(&key)),
        }
    }

    fn wildcard(&self, name: &str) -> Option<&Arc<Host>> {
        self.wildcards.get(name.split_once('.')?.1)
    }

    fn hosts(&self) -> impl Iterator<Item = &Arc<Host>> {
        self.exact.values().chain(self.wildcards.values()).chain([&self.catch_all])
    }
}

impl Host {
    pub fn find(&self, path: &[u8]) -> Result<Option<Found<'_>>, StepLimit> {
        let route = self.paths.find(path)?;
        let Some(locations) = self.server.as_ref().and_then(|server| server.locations.as_ref())
        else {
            return route.map(|route| Found::at(route, path, true)).transpose();
        };
        // ingress-nginx writes Prefix `/a` as the exact `/a` and the prefix `/a/`.
        let rival = route.map(|route| match route.path.as_bytes() {
            _ if self.paths.is_regex() => (route, Rival::Regex),
            own if own == path && (route.is_exact || !own.ends_with(b"/")) => (route, Rival::Exact),
            own => (route, Rival::Prefix(own.len() + usize::from(!own.ends_with(b"/")))),
        });
        locations.find(path, rival)
    }
}
