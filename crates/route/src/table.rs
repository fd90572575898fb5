//! The route table: an immutable snapshot of all listeners, hosts and routes.
//!
//! The proxy swaps in a new table when something changes. Finding a host takes a few hash lookups,
//! however many hosts there are.

mod aliases;
pub(crate) mod handshake;
pub(crate) mod host;
pub(crate) mod host_map;
pub(crate) mod inventory;
pub(crate) mod listener;
pub(crate) mod nginx;
pub(crate) mod ordered;
pub(crate) mod outage;
mod path_pattern;
mod paths;
mod record;
pub(crate) mod route;
pub(crate) mod servers;
pub(crate) mod sides;
mod snippet_servers;
mod spellings;
pub(crate) mod summary;

use std::sync::Arc;

use arc_swap::ArcSwap;
use foldhash::{HashMap, HashSet};

use self::{aliases::AliasTable, inventory::Inventory, listener::Listener, route::Route};
pub use self::{
    aliases::alias_pattern,
    host::{Host, HostHandshake, HostRules, HostTls},
    host_map::HostMap,
    nginx::NginxRules,
    ordered::{OrderedRule, PathMatch, ValueMatch},
    path_pattern::{PathPattern, literal_start},
    paths::Paths,
    route::locations::{Locations, Matcher},
    servers::{Server, ServerSet, ServerTls, Termination},
    snippet_servers::{ServerList, SnippetServers},
};
use crate::{
    backend::AddressGuard,
    listener_id::{ListenerId, ListenerProtocol},
    name::Name,
    settings::Settings,
    tls::certificate::Certificate,
};

/// All that the proxy needs to route a request. Clones share their hosts.
#[derive(Clone, Debug)]
pub struct RouteTable {
    /// Keyed by the rule's host.
    pub(crate) exact: HashMap<Name, Arc<Host>>,
    /// Keyed by what follows `*.`.
    pub(crate) wildcards: HashMap<Name, Arc<Host>>,
    pub aliases: AliasTable,
    pub snippet_servers: Option<Arc<SnippetServers>>,
    pub(crate) catch_all: Arc<Host>,
    /// The route to the controller's default backend, with the default policy.
    pub unclaimed: Option<Arc<Route>>,
    pub https_port: u16,
    pub default_certificate: Option<Arc<Certificate>>,
    pub settings: Arc<Settings>,
    /// Sorted by protocol and port.
    listeners: Arc<[Listener]>,
    /// Some Gateway shares a port with the Ingresses.
    has_shared_ports: bool,
    /// The ports of Gateways that have no port in this process, for `explain`.
    pub unbound: Vec<(ListenerProtocol, Arc<ServerSet>)>,
    pub address_guard: AddressGuard,
    inventory: Arc<ArcSwap<Inventory>>,
}

impl RouteTable {
    /// Answers every request with 404.
    pub fn empty(address_guard: AddressGuard) -> Self {
        Self {
            exact: HashMap::default(),
            wildcards: HashMap::default(),
            aliases: AliasTable::default(),
            snippet_servers: None,
            catch_all: Arc::default(),
            unclaimed: None,
            https_port: 443,
            default_certificate: None,
            listeners: Arc::default(),
            has_shared_ports: false,
            unbound: Vec::new(),
            settings: Arc::new(Settings::minimal()),
            address_guard,
            inventory: Arc::default(),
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
        self.has_shared_ports = listeners.iter().flat_map(|it| &it.servers).any(|it| it.is_shared);
        self.listeners = listeners.into();
    }

    /// The ports of all Gateways, whether they are bound or not.
    pub fn server_sets(&self) -> impl Iterator<Item = (ListenerProtocol, &Arc<ServerSet>)> {
        let bound =
            self.listeners.iter().filter_map(|it| Some((it.id.protocol, it.servers.as_ref()?)));
        bound.chain(self.unbound.iter().map(|(protocol, set)| (*protocol, set)))
    }

    /// The certificate for an SNI name; `None` asks for the generated one.
    pub fn certificate(&self, server_name: Option<&str>) -> Option<&Arc<Certificate>> {
        let name = server_name.map(|name| name.trim_end_matches('.').to_ascii_lowercase());
        match name.and_then(|name| self.tls(&name)) {
            Some(HostTls::Own(certificate)) => Some(certificate),
            _ => self.default_certificate.as_ref(),
        }
    }

    /// Each certificate in use, with its rule's or listener's host. The default one, and that of a
    /// listener without a host, have the host `_`.
    pub fn certificates(&self) -> impl Iterator<Item = (&str, &Certificate)> {
        let own = self.hosts().filter_map(|host| match &host.tls {
            HostTls::Own(certificate) => Some((&*host.routes().next()?.host, &**certificate)),
            _ => None,
        });
        let default = self.default_certificate.as_deref().map(|certificate| ("_", certificate));
        let of_listeners = self.servers().flat_map(|server| {
            let host = if server.hostname.is_empty() { "_" } else { &*server.hostname };
            let certificates = server.termination().into_iter().flat_map(|it| &it.certificates);
            certificates.map(move |certificate| (host, &**certificate))
        });
        let mut seen = HashSet::default();
        (own.chain(default).chain(of_listeners))
            .filter(move |&(host, certificate)| seen.insert((host, &certificate.secret)))
    }

    /// A Gateway's route comes once, however many listeners and host names lead to it.
    pub fn routes(&self) -> impl Iterator<Item = &Arc<Route>> {
        let of_ingresses = self.hosts().flat_map(|host| host.routes()).flat_map(|route| {
            [route].into_iter().chain(route.locations.iter().flat_map(Locations::routes))
        });
        let mut seen = HashSet::default();
        let of_gateways = self.servers().flat_map(|server| server.routes());
        of_ingresses.chain(of_gateways.filter(move |&route| seen.insert((route.id, &route.rule))))
    }

    /// The hosts that match a name, best first. Only the first is ever asked for a route.
    pub fn hosts_for<'t>(&'t self, name: &str) -> impl Iterator<Item = &'t Host> {
        let hosts = [
            self.exact.get(name).or_else(|| self.aliases.exact(name)),
            self.wildcard(name),
            self.aliases.loose(name),
            Some(&self.catch_all),
        ];
        hosts.into_iter().flatten().map(|host| &**host)
    }

    pub fn host(&self, name: &str) -> &Host {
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
    pub fn named_host(&self, name: &str) -> Option<&Arc<Host>> {
        match name.strip_prefix("*.") {
            Some(parent) => self.wildcards.get(parent),
            None if name.is_empty() => Some(&self.catch_all),
            None => self.exact.get(name),
        }
    }

    /// As in ingress-nginx, a host without a `tls` section takes a wildcard host's.
    pub fn tls(&self, name: &str) -> Option<&HostTls> {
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
    pub fn hosts_without_tls_below(&self, wildcard: &str) -> Vec<&Host> {
        let is_below = |name: &str| name.split_once('.').map(|it| it.1) == wildcard.get(2..);
        let plain = self.exact.iter().filter(|(_, host)| matches!(host.tls, HostTls::None));
        let mut below: Vec<_> = plain.filter(|(name, _)| is_below(name)).collect();
        below.sort_unstable_by_key(|(name, _)| *name);
        below.into_iter().map(|(_, host)| &**host).collect()
    }

    /// Whether there is TLS for `name`. `host` must be the host that serves that name.
    pub(crate) fn has_tls(&self, host: &Host, name: &str) -> bool {
        if host.has_aliases {
            return self.tls(name).is_some();
        }
        let has_tls = |host: &Host| !matches!(host.tls, HostTls::None);
        has_tls(host)
            || !self.wildcards.is_empty() && self.wildcard(name).is_some_and(|host| has_tls(host))
    }

    pub fn set_host(&mut self, name: &Name, host: Option<Arc<Host>>) {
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

    fn servers(&self) -> impl Iterator<Item = &Arc<Server>> {
        self.server_sets().flat_map(|(_, set)| set.servers.values())
    }

    fn hosts(&self) -> impl Iterator<Item = &Arc<Host>> {
        self.exact.values().chain(self.wildcards.values()).chain([&self.catch_all])
    }
}
