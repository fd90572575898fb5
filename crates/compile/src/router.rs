//! Keeps the route table up to date as objects change.
//!
//! The [`Router`] knows which Ingresses use which objects and hosts, so it compiles only what a
//! change touches. [`Gateways`] does the same for Gateway API.

mod aliases;
mod canaries;
mod gateways;
mod globals;
mod inventory;
mod review;
mod sharing;
mod snippet_servers;
mod streams;

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use lodesman_objects::{Change, ConfigMap, Diagnostic, Key, Kind, Name, ObjectRef};
use lodesman_route::{AddressGuard, Listener, RouteTable};

use self::aliases::AliasClaims;
use crate::{
    gateway::front::Gateways,
    ingress::{
        audit::Audit,
        catalog::flags::GivenFlag,
        class,
        compiler::{Compiled, Compiler, Unclaimed},
        merge::{Merger, aliases::AliasClaim},
        settings::IngressSettings,
        snapshot::Snapshot,
    },
    options::Options,
    shared::{
        backends::Backends,
        certificates::{Certificates, ParsedSecret},
        findings::{Findings, Stage},
        index::Index,
        report::Reporter,
        store::Store,
    },
};

/// Turns changes to objects into route tables. Call [`Self::apply`], and then [`Self::table`].
pub struct Router {
    options: Options,
    /// The ConfigMap as it was last read.
    settings: IngressSettings,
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
    alias_claims: AliasClaims,
    /// The claims in `alias_claims` again, by the host that makes them.
    host_aliases: HashMap<Name, Box<[AliasClaim]>>,
    unclaimed: Option<Unclaimed>,
    /// The listeners of the flags and of the TCP and UDP services. Gateways add theirs to these.
    own_listeners: Vec<Listener>,
    gateways: Gateways,
    /// Secrets and ConfigMaps that became needed since `take_wanted` was last called.
    wanted: Vec<ObjectRef>,
    findings: Findings,
    table: Arc<RouteTable>,
}

/// What has to be compiled again after a batch of changes.
#[derive(Default)]
struct Stale {
    settings: bool,
    defaults: bool,
    streams: bool,
    listeners: bool,
    ingresses: HashSet<Key>,
    services: HashSet<Key>,
    hosts: HashSet<Name>,
    aliases: HashSet<Name>,
    /// Objects that may have stopped being needed.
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
        let mut settings = IngressSettings::standard();
        settings.allows_passthrough = options.enable_ssl_passthrough;
        if options.logs_json {
            settings.default_to_json_logs(None);
        }
        table.settings = settings.runtime.clone();
        table.set_listeners(options.listeners());
        Self {
            wanted: named
                .into_iter()
                .filter_map(|(kind, key)| Some(ObjectRef::new(kind, key.clone()?)))
                .collect(),
            settings,
            store: Store::new(&options),
            backends: Backends::new(guard, &options.cluster_domain),
            own_listeners: options.listeners(),
            gateways: Gateways::default(),
            options,
            certificates: Certificates::default(),
            accepted_settings: None,
            settings_needs: Vec::new(),
            served: HashMap::default(),
            by_host: Index::default(),
            by_need: Index::default(),
            alias_claims: HashMap::default(),
            host_aliases: HashMap::default(),
            unclaimed: None,
            findings: Findings::default(),
            table: Arc::new(table),
        }
    }

    /// Applies a batch of changes at once, and returns the diagnostics that are new.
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
            self.gateways.mark_all();
            stale.ingresses.extend(self.store.ingresses.keys().cloned());
        }
        if stale.streams || stale.settings {
            stale.listeners = self.compile_streams();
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
        self.compile_gateways(&mut stale);
        for object in &stale.released {
            self.forget_if_unneeded(object);
        }
        self.findings.take_fresh()
    }

    /// The same `Arc` comes back until a route, a certificate or a setting changes.
    pub fn table(&self) -> Arc<RouteTable> {
        self.table.clone()
    }

    /// All diagnostics that are in force, sorted by object and field.
    pub fn diagnostics(&self) -> Vec<Diagnostic> {
        self.findings.all()
    }

    pub fn still_finds(&self, diagnostic: &Diagnostic) -> bool {
        let ObjectRef { kind, key } = &diagnostic.object;
        if Kind::GATEWAY.contains(kind) {
            let object = || diagnostic.object.clone();
            let stages = [Stage::Gateway(object()), Stage::Rules(object()), Stage::Ports];
            return stages.iter().any(|stage| self.findings.has(stage, diagnostic));
        }
        let hosts = self.served.get(key).into_iter().flat_map(|compiled| &compiled.hosts);
        let stages =
            [Stage::Settings, Stage::Defaults, Stage::Streams, Stage::Ingress(key.clone())];
        let aliases = hosts.clone().filter_map(|host| self.host_aliases.get(&host.name));
        let aliases = aliases.flatten().map(|it| Stage::Alias(it.name.clone()));
        let hosts = hosts.map(|host| Stage::Host(host.name.clone()));
        let mut stages = stages.into_iter().chain(hosts).chain(aliases);
        stages.any(|stage| self.findings.has(&stage, diagnostic))
    }

    /// What moving over from ingress-nginx would change, for each Ingress that is served, by name.
    pub fn audit(&self, flags: &[GivenFlag]) -> Vec<Audit> {
        self.snapshot().audit(&self.diagnostics(), flags)
    }

    /// Makes backends prefer the endpoints whose hints name this zone. Call it before the first
    /// [`apply`](Self::apply).
    pub fn set_zone(&mut self, zone: Option<Name>) {
        self.store.zone = zone;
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
            || self.gateways.needs(object)
    }

    /// The Secrets and ConfigMaps that have become needed since the last call, for a caller that
    /// fetches them on demand.
    pub fn take_wanted(&mut self) -> Vec<ObjectRef> {
        std::mem::take(&mut self.wanted)
    }

    fn mark(&mut self, object: ObjectRef, stale: &mut Stale) {
        match object.kind {
            Kind::Ingress => drop(stale.ingresses.insert(object.key)),
            Kind::IngressClass => stale.ingresses.extend(self.store.ingresses.keys().cloned()),
            Kind::Endpoints => drop(stale.services.insert(object.key)),
            Kind::ConfigMap if self.options.configmap.as_ref() == Some(&object.key) => {
                stale.settings = true;
                self.gateways.mark(&object);
            }
            kind => {
                self.mark_users(&object, stale);
                stale.services.extend((kind == Kind::Service).then_some(object.key));
            }
        }
    }

    fn mark_users(&mut self, object: &ObjectRef, stale: &mut Stale) {
        self.gateways.mark(object);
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
        let routes_change = !stale.ingresses.is_empty() || self.gateways.routes_change();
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
        let mut report = Reporter::new(Kind::Ingress, &key);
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
                // In a cluster it is normal for other controllers to have Ingresses, so only files
                // get a warning.
                Err((field, cause)) if self.options.from_files => {
                    report.warn(field, format!("this Ingress is not served: {cause}"));
                }
                Err(_) => {}
            }
        }
        self.findings.replace(Stage::Ingress(key), report.diagnostics);
    }

    fn merge_host(&mut self, name: &Name, aliases: &mut HashSet<Name>) {
        let ingresses: Vec<_> =
            self.by_host.get(name).filter_map(|key| self.served.get(key)).collect();
        let mut merger = self.merger(name);
        let (host, claims) =
            merger.merge(&ingresses, self.unclaimed.as_ref().filter(|_| name.is_empty())).unzip();
        self.findings.replace(Stage::Host(name.clone()), merger.diagnostics);
        self.note_aliases(name, claims.unwrap_or_default(), aliases);
        Arc::make_mut(&mut self.table).set_host(name, host.map(Arc::new));
    }

    fn forget_if_unneeded(&mut self, object: &ObjectRef) {
        match object.kind {
            _ if self.needs(object) => {}
            Kind::Service => self.backends.forget(&object.key),
            Kind::Secret => self.certificates.forget(&object.key),
            _ => {}
        }
    }

    fn snapshot(&self) -> Snapshot<'_> {
        let Self { options, settings, store, served, by_host, table, .. } = self;
        Snapshot { options, settings, store, served, by_host, table }
    }

    fn merger<'a>(&'a self, name: &'a Name) -> Merger<'a> {
        let (prefix, settings) = (&self.options.annotations_prefix, &self.settings);
        Merger { name, prefix, settings, diagnostics: Vec::new() }
    }

    fn compiler(&mut self, ingress: &Key) -> Compiler<'_> {
        Compiler {
            options: &self.options,
            settings: &self.settings,
            store: &self.store,
            backends: &mut self.backends,
            certificates: &mut self.certificates,
            report: Reporter::new(Kind::Ingress, ingress),
            needs: Vec::new(),
        }
    }

    /// Takes a Secret that was parsed elsewhere. Call it before applying the change that stores the
    /// Secret.
    pub fn take_parsed(&mut self, parsed: ParsedSecret) {
        self.certificates.enter(&parsed.secret, || parsed.certificate);
    }
}
