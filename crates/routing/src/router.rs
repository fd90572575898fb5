//! Folds changes into the route table, compiling only what they touch.

mod aliases;
mod audit;
mod backends;
mod canaries;
mod certificates;
mod class;
mod departures;
mod findings;
mod gate;
mod globals;
mod host;
mod index;
mod ingress;
mod ownership;
mod review;
mod server;
mod store;
mod streams;

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use lodesman_objects::{Change, ConfigMap, Diagnostic, Key, Kind, Name, ObjectRef};

pub(crate) use self::{aliases::AliasClaim, store::Store};
pub use self::{
    audit::{Audit, Example, Reason, Verdict},
    certificates::ParsedSecret,
};
use self::{
    backends::Backends,
    certificates::Certificates,
    findings::{Findings, Step},
    host::Merger,
    index::Index,
    ingress::{Compiled, Compiler},
};
use crate::{AddressGuard, Options, Route, RouteTable, report::Report};

pub struct Router {
    options: Options,
    store: Store,
    backends: Backends,
    certificates: Certificates,
    /// The values of the ConfigMap that are in force.
    accepted_settings: Option<ConfigMap>,
    /// The objects that the settings name.
    settings_needs: Vec<ObjectRef>,
    /// The Ingresses of our class.
    served: HashMap<Key, Compiled>,
    by_host: Index<Name>,
    by_need: Index<ObjectRef>,
    alias_claims: aliases::AliasClaims,
    unclaimed: Option<Arc<Route>>,
    /// Secrets and ConfigMaps that became needed since `take_wanted` was last called.
    wanted: Vec<ObjectRef>,
    findings: Findings,
    table: Arc<RouteTable>,
}

/// What a batch of changes leaves to do.
#[derive(Default)]
struct Stale {
    settings: bool,
    defaults: bool,
    streams: bool,
    ingresses: HashSet<Key>,
    services: HashSet<Key>,
    hosts: HashSet<Name>,
    aliases: HashSet<Name>,
    /// Objects that an Ingress may have stopped needing.
    released: Vec<ObjectRef>,
}

impl Router {
    pub fn new(options: Options) -> Self {
        let guard = AddressGuard { allows_loopback: options.from_files };
        let named = [
            (Kind::ConfigMap, &options.configmap),
            (Kind::ConfigMap, &options.tcp_services),
            (Kind::ConfigMap, &options.udp_services),
            (Kind::Secret, &options.default_ssl_certificate),
        ];
        let mut table = RouteTable::empty(guard);
        Arc::make_mut(&mut table.settings).tls.allows_passthrough = options.enable_ssl_passthrough;
        table.set_listeners(options.listeners());
        Self {
            wanted: named
                .into_iter()
                .filter_map(|(kind, key)| Some(ObjectRef::new(kind, key.clone()?)))
                .collect(),
            store: Store::new(&options),
            backends: Backends::new(guard, &options.cluster_domain),
            options,
            certificates: Certificates::default(),
            accepted_settings: None,
            settings_needs: Vec::new(),
            served: HashMap::default(),
            by_host: Index::default(),
            by_need: Index::default(),
            alias_claims: HashMap::default(),
            unclaimed: None,
            findings: Findings::default(),
            table: Arc::new(table),
        }
    }

    /// Applies a batch as one step, and returns the diagnostics that it newly raises.
    pub fn apply(&mut self, changes: impl IntoIterator<Item = Change>) -> Vec<Diagnostic> {
        let mut stale = Stale { settings: self.unclaimed.is_none(), ..Stale::default() };
        for change in changes {
            for object in self.store.apply(change) {
                if object.kind == Kind::Secret && !self.store.secrets.contains_key(&object.key) {
                    self.certificates.forget(&object.key);
                }
                stale.streams |= self.streams_need(&object);
                self.mark(object, &mut stale);
            }
        }
        if stale.settings {
            self.read_settings();
            stale.defaults = true;
            stale.ingresses.extend(self.store.ingresses.keys().cloned());
        }
        if stale.streams || stale.settings {
            self.compile_streams();
        }
        self.refresh_backends(&mut stale);
        if stale.defaults {
            self.compile_defaults();
            stale.hosts.insert("".into());
        }
        for key in std::mem::take(&mut stale.ingresses) {
            self.compile_ingress(key, &mut stale);
        }
        for name in &stale.hosts {
            self.merge_host(name, &mut stale.aliases);
        }
        for alias in &stale.aliases {
            self.settle_alias(alias);
        }
        for object in &stale.released {
            self.release(object);
        }
        self.findings.take_fresh()
    }

    /// The same `Arc` comes back until a route, a certificate or a setting changes.
    pub fn table(&self) -> Arc<RouteTable> {
        self.table.clone()
    }

    /// All that are in force, by object and field.
    pub fn diagnostics(&self) -> Vec<Diagnostic> {
        self.findings.all()
    }

    pub fn still_finds(&self, diagnostic: &Diagnostic) -> bool {
        let key = &diagnostic.object.key;
        let hosts = self.served.get(key).into_iter().flat_map(|compiled| &compiled.hosts);
        let steps = [Step::Settings, Step::Defaults, Step::Streams, Step::Ingress(key.clone())];
        let aliases = hosts.clone().filter_map(|host| self.table.named_host(&host.name));
        let aliases = aliases.flat_map(|host| &host.aliases).map(|it| Step::Alias(it.name.clone()));
        let hosts = hosts.map(|host| Step::Host(host.name.clone()));
        let mut steps = steps.into_iter().chain(hosts).chain(aliases);
        steps.any(|step| self.findings.has(&step, diagnostic))
    }

    pub fn options(&self) -> &Options {
        &self.options
    }

    /// Whether the Ingress is of this controller's class.
    pub fn serves(&self, ingress: &Key) -> bool {
        self.served.contains_key(ingress)
    }

    pub fn needs(&self, object: &ObjectRef) -> bool {
        self.by_need.contains(object)
            || self.is_named_by_flag(object)
            || self.settings_needs.contains(object)
            || self.streams_need(object)
    }

    /// Secrets and ConfigMaps that have become needed, for a source that fetches no others.
    pub fn take_wanted(&mut self) -> Vec<ObjectRef> {
        std::mem::take(&mut self.wanted)
    }

    fn mark(&self, object: ObjectRef, stale: &mut Stale) {
        match object.kind {
            Kind::Ingress => drop(stale.ingresses.insert(object.key)),
            Kind::IngressClass => stale.ingresses.extend(self.store.ingresses.keys().cloned()),
            Kind::Endpoints => drop(stale.services.insert(object.key)),
            Kind::ConfigMap if self.options.configmap.as_ref() == Some(&object.key) => {
                stale.settings = true
            }
            kind => {
                self.mark_users(&object, stale);
                stale.services.extend((kind == Kind::Service).then_some(object.key));
            }
        }
    }

    fn mark_users(&self, object: &ObjectRef, stale: &mut Stale) {
        stale.ingresses.extend(self.by_need.get(object).cloned());
        stale.defaults |= self.is_named_by_flag(object);
        stale.settings |= self.settings_needs.contains(object);
    }

    fn is_named_by_flag(&self, object: &ObjectRef) -> bool {
        let named = match object.kind {
            Kind::Service => &self.options.default_backend_service,
            Kind::Secret => &self.options.default_ssl_certificate,
            Kind::ConfigMap => &self.options.configmap,
            _ => return false,
        };
        named.as_ref() == Some(&object.key)
    }

    fn refresh_backends(&mut self, stale: &mut Stale) {
        let routes_change = !stale.ingresses.is_empty();
        for service in std::mem::take(&mut stale.services) {
            if self.backends.refresh(&self.store, &service, routes_change) {
                self.mark_users(&ObjectRef::new(Kind::Service, service), stale);
            }
        }
    }

    fn compile_ingress(&mut self, key: Key, stale: &mut Stale) {
        let earlier = self.served.remove(&key);
        if let Some(earlier) = &earlier {
            earlier.hosts.iter().for_each(|host| self.by_host.remove(&host.name, &key));
            earlier.needs.iter().for_each(|object| self.by_need.remove(object, &key));
            stale.hosts.extend(earlier.hosts.iter().map(|host| host.name.clone()));
            stale.released.extend(earlier.needs.iter().cloned());
        }
        let mut report = Report::new(Kind::Ingress, &key);
        if let Some(ingress) = self.store.ingresses.get(&key).cloned() {
            match class::check(&ingress, &self.store, &self.options) {
                Ok(()) => {
                    let mut compiler = self.compiler(&key);
                    let compiled = compiler.compile(&ingress, earlier.as_ref());
                    report = compiler.report;
                    compiled.hosts.iter().for_each(|host| self.by_host.insert(&host.name, &key));
                    compiled.needs.iter().for_each(|object| self.by_need.insert(object, &key));
                    stale.hosts.extend(compiled.hosts.iter().map(|host| host.name.clone()));
                    if !self.options.from_files {
                        let fetched =
                            compiled.needs.iter().filter(|object| object.kind != Kind::Service);
                        self.wanted.extend(fetched.cloned());
                    }
                    self.served.insert(key.clone(), compiled);
                }
                // In a cluster, other controllers' Ingresses are no news.
                Err((field, cause)) if self.options.from_files => {
                    report.warn(field, format!("this Ingress is not served: {cause}"));
                }
                Err(_) => {}
            }
        }
        self.findings.replace(Step::Ingress(key), report.diagnostics);
    }

    fn merge_host(&mut self, name: &Name, aliases: &mut HashSet<Name>) {
        let ingresses: Vec<_> =
            self.by_host.get(name).filter_map(|key| self.served.get(key)).collect();
        let mut merger = self.merger(name);
        let host = merger.merge(&ingresses, self.unclaimed.as_ref().filter(|_| name.is_empty()));
        self.findings.replace(Step::Host(name.clone()), merger.diagnostics);
        self.note_aliases(name, host.as_ref(), aliases);
        Arc::make_mut(&mut self.table).set_host(name, host.map(Arc::new));
    }

    fn release(&mut self, object: &ObjectRef) {
        match object.kind {
            _ if self.needs(object) => {}
            Kind::Service => self.backends.forget(&object.key),
            Kind::Secret => self.certificates.forget(&object.key),
            _ => {}
        }
    }

    fn merger<'a>(&'a self, name: &'a Name) -> Merger<'a> {
        let (prefix, settings) = (&self.options.annotations_prefix, &self.table.settings);
        Merger { name, prefix, settings, diagnostics: Vec::new() }
    }

    fn compiler(&mut self, ingress: &Key) -> Compiler<'_> {
        Compiler {
            options: &self.options,
            settings: &self.table.settings,
            store: &self.store,
            backends: &mut self.backends,
            certificates: &mut self.certificates,
            report: Report::new(Kind::Ingress, ingress),
            needs: Vec::new(),
        }
    }
}
