//! The immutable snapshot that requests are routed by.

mod aliases;
mod handshake;
mod paths;

use std::sync::Arc;

pub(crate) use aliases::{AliasTable, alias_pattern};
use foldhash::HashMap;
pub(crate) use handshake::Gate;
pub use handshake::{Handshake, Terms};
use lodesman_objects::{Key, Name, Protocol};
pub(crate) use paths::{PathPattern, Paths, literal_start};

use crate::{
    AddressGuard, Certificate, Member, Policy, Settings, StreamService, Visit,
    pattern::{Case, Pattern, StepLimit},
    release::{Release, identity},
    router::AliasClaim,
    snippet::{Found, Locations, Rival},
};

/// cert-manager answers its challenges over plain HTTP, and without a password.
const ACME_PATH: &str = "/.well-known/acme-challenge";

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
    pub streams: Arc<[StreamService]>,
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

/// One host, path and path type, and where its requests go.
#[derive(Clone, Debug)]
pub struct Route {
    /// `None` for the catch-all that no Ingress claims.
    pub ingress: Option<Key>,
    /// Empty for a rule without a host.
    pub host: Name,
    pub path: Name,
    pub policy: Arc<Policy>,
    /// Stands for the Ingress, host, path and path type.
    pub id: u64,
    /// The `default-backend` annotation's Service.
    pub(crate) fallback: Option<Member>,
    pub(crate) is_exact: bool,
    /// No rule names it: it takes what the host's rules leave.
    pub(crate) is_implicit: bool,
    /// It leads to the controller's default backend, which speaks plain HTTP.
    pub(crate) is_default_backend: bool,
    /// Set when its own Ingress makes the path a regular expression.
    pub(crate) pattern: Option<PathPattern>,
    /// The path, unanchored, as `rewrite-target` tries it on what a snippet has left.
    pub(crate) rewrite_pattern: Option<Arc<Pattern>>,
    pub(crate) release: Release,
    /// It has rewrite rules or a redirect.
    pub(crate) has_rules: bool,
    /// It stands for a level of a snippet, and leads to no backend.
    pub(crate) is_snippet: bool,
    /// A snippet's locations inside this one.
    pub(crate) locations: Option<Locations>,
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
            streams: Arc::default(),
            settings: Arc::new(Settings::standard()),
            address_guard,
        }
    }

    pub fn stream(&self, protocol: Protocol, port: u16) -> Option<&StreamService> {
        let found =
            self.streams.binary_search_by_key(&(protocol, port), |it| (it.protocol, it.port));
        self.streams.get(found.ok()?)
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

impl Route {
    /// A route that leads nowhere yet.
    pub(crate) fn new(
        ingress: Option<Key>,
        host: Name,
        path: Name,
        is_exact: bool,
        policy: Arc<Policy>,
    ) -> Self {
        let id = Self::id(ingress.as_ref(), &host, &path, is_exact);
        let (redirects, snippets) = (&policy.redirects, &policy.snippets);
        let has_rules = redirects.rewrite.is_some()
            || redirects.fixed().is_some()
            || !snippets.script.is_empty()
            || snippets.is_internal;
        let rewrite_pattern = (redirects.rewrite.is_some() && !snippets.script.is_empty())
            .then(|| Pattern::new(&path, Case::Insensitive).ok().map(Arc::new));
        Self {
            rewrite_pattern: rewrite_pattern.flatten(),
            ingress,
            host,
            path,
            policy,
            id,
            fallback: None,
            is_exact,
            is_implicit: false,
            is_default_backend: false,
            pattern: None,
            release: Release::single(id, None),
            has_rules,
            is_snippet: false,
            locations: None,
        }
    }

    pub(crate) fn of_snippet(
        ingress: Option<Key>,
        host: &Name,
        path: Name,
        policy: Arc<Policy>,
    ) -> Self {
        let route = Self::new(ingress, host.clone(), path, false, policy);
        Self {
            is_snippet: true,
            is_default_backend: true,
            locations: Locations::within(&route),
            ..route
        }
    }

    pub(crate) fn id(ingress: Option<&Key>, host: &str, path: &str, is_exact: bool) -> u64 {
        identity((ingress, host, path, is_exact))
    }

    /// Everything that the route can send a request to.
    pub fn members(&self) -> impl Iterator<Item = &Member> {
        self.release.members.iter().chain(&self.fallback)
    }

    /// The member that [`Forward::member`](crate::Forward::member) stands for.
    pub fn member(&self, index: usize) -> Option<&Member> {
        self.release.members.get(index).or(self.fallback.as_ref())
    }

    /// Likewise, unless that is the `default-backend`.
    pub fn version(&self, index: usize) -> Option<&Member> {
        self.release.members.get(index)
    }

    pub fn is_acme_challenge(&self) -> bool {
        self.path.starts_with(ACME_PATH)
    }

    /// Gives the visit the captures of the route's own path.
    pub(crate) fn capture_path(&self, visit: &mut Visit) -> Result<(), StepLimit> {
        if let Some(pattern) = &self.pattern {
            let captures = pattern.captures(&visit.path)?;
            visit.set_captures(visit.path.clone(), captures.unwrap_or_default());
        }
        Ok(())
    }

    pub(crate) fn rewrite(&self) -> Option<&crate::rewrite::Rewrite> {
        // The catch-all backend of an Ingress without rules has no path to rewrite.
        let applies = !(self.is_implicit && self.host.is_empty());
        self.policy
            .redirects
            .rewrite
            .as_ref()
            .filter(|rewrite| applies && *rewrite.text != *self.path)
    }
}
