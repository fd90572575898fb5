//! Gateway API's objects in, statuses and routes out. This file holds what the tests share.

mod attachment;
mod incremental;
mod listeners;
mod precedence;
mod rules;
mod sharing;

use std::{fmt::Write, sync::LazyLock};

use http::Request;
use lodesman_compile::{Condition, ExposedPort, Exposure, Options, Router, StatusBody};
use lodesman_objects::{
    Change, Key, Kind, Object, ObjectRef, Protocol, ReadOptions, manifest::Manifest,
};
use lodesman_route::{Connection, RequestHead, decide};

const HTTP: &str =
    "{name: http, port: 80, protocol: HTTP, allowedRoutes: {namespaces: {from: All}}}";
const SHARED: &str = "addresses: [{type: lodesman/ingress}]";

/// A certificate and its key, in PEM.
static PAIR: LazyLock<(String, String)> = LazyLock::new(|| {
    let made = rcgen::generate_simple_self_signed(["a.test".to_owned()]).unwrap();
    (made.cert.pem(), made.signing_key.serialize_pem())
});

/// A router with our class, and the Service `app` in the namespace `default`.
struct Site {
    router: Router,
}

impl Site {
    fn new(options: Options, changes: impl IntoIterator<Item = Change>) -> Self {
        let mut router = Router::new(options);
        let class = object("GatewayClass ours", "spec: {controllerName: lodesman/gateway}");
        router.apply([class, service("app", 80)].into_iter().chain(changes));
        Self { router }
    }

    fn cluster(changes: impl IntoIterator<Item = Change>) -> Self {
        let mut site = Self::new(Options::default(), changes);
        site.expose();
        site
    }

    fn files(changes: impl IntoIterator<Item = Change>) -> Self {
        Self::new(Options { from_files: true, ..Options::default() }, changes)
    }

    /// Does the cluster's part. The Gateway at position N in the list of wanted Services gets the
    /// pod port `20000 + 1000 * N + PORT`.
    fn expose(&mut self) {
        for (position, wanted) in (0..).zip(self.router.wanted_services()) {
            let port = |&(protocol, port): &(Protocol, u16)| ExposedPort {
                protocol,
                port,
                pod_port: 20000 + 1000 * position + port,
            };
            let exposure = Exposure {
                gateway_uid: wanted.gateway.meta.uid.clone(),
                ports: wanted.ports.iter().map(port).collect(),
                addresses: vec!["192.0.2.1".into()],
            };
            self.router.set_exposure(&wanted.gateway.meta.key, Some(exposure));
        }
        self.router.set_ingress_addresses(vec!["192.0.2.9".into()]);
        self.router.apply([]);
    }

    fn apply(&mut self, change: Change) {
        self.router.apply([change]);
    }

    /// A status in one line. Its parts are the object's own conditions, and then each listener with
    /// its number of routes, or else each parent. Only the conditions that are news are listed.
    fn status(&self, object: &str) -> String {
        let Some(status) = self.router.status(&reference(object)) else { return "none".into() };
        let (own, listeners) = match &status.body {
            StatusBody::Class { conditions, .. } => (conditions, &[][..]),
            StatusBody::Gateway { conditions, listeners, .. }
            | StatusBody::ListenerSet { conditions, listeners } => (conditions, &listeners[..]),
            StatusBody::Route { parents } | StatusBody::Policy { ancestors: parents } => {
                let parents =
                    parents.iter().map(|(it, all)| format!("{} {}", it.target.name, news(all)));
                return Vec::from_iter(parents).join("; ");
            }
        };
        listeners.iter().fold(news(own), |mut text, it| {
            write!(text, "; {}={} {}", it.name, it.attached_routes, news(&it.conditions)).unwrap();
            text
        })
    }

    /// The name of the object whose route takes a plain request to a port of this process.
    fn get(&self, port: u16, url: &str) -> String {
        let (host, path) = url.split_at(url.find('/').unwrap());
        let request = Request::get(path).header("host", host).body(()).unwrap().into();
        let table = self.router.table();
        let mut connection = Connection::new(([127, 0, 0, 1], 0).into(), port, false);
        if !table.adopt(&mut connection) {
            return "closed".into();
        }
        let request = RequestHead::imagined(&request, &connection, &table.settings);
        let source = decide(&table, &request).route.and_then(|route| route.source.as_ref());
        source.map_or("404".into(), |source| source.name.to_string())
    }

    fn diagnostics(&self) -> String {
        Vec::from_iter(self.router.diagnostics().iter().map(ToString::to_string)).join("\n")
    }

    #[track_caller]
    fn assert_reports(&self, text: &str) {
        assert!(self.diagnostics().contains(text), "no {text:?} in:\n{}", self.diagnostics());
    }
}

/// The conditions that do not just say that all is well: `!Accepted:Reason` for one that is false.
fn news(conditions: &[Condition]) -> String {
    let is_news = |it: &&Condition| it.reason != it.kind && it.reason != "NoConflicts";
    let describe =
        |it: &Condition| format!("{}{}:{}", if it.is_true { "" } else { "!" }, it.kind, it.reason);
    let news = Vec::from_iter(conditions.iter().filter(is_news).map(describe));
    if news.is_empty() { "ok".into() } else { news.join(" ") }
}

/// Reads `Kind name` or `Kind namespace/name`.
fn reference(text: &str) -> ObjectRef {
    let (kind, name) = text.split_once(' ').unwrap();
    let kind = *Kind::ROUTING.iter().find(|it| it.name() == kind).unwrap();
    let namespace = if kind.is_namespaced() { "default" } else { "" };
    ObjectRef::new(kind, name.parse().unwrap_or_else(|_| Key::new(namespace, name)))
}

/// `head` is what [`reference`] reads. It may go on with `, ` and more fields of the metadata.
fn object(head: &str, body: &str) -> Change {
    let (name, metadata) = head.split_once(", ").unwrap_or((head, "generation: 1"));
    let ObjectRef { kind, key } = reference(name);
    let version = match kind {
        Kind::Ingress => "networking.k8s.io/v1",
        Kind::EndpointSlice => "discovery.k8s.io/v1",
        kind if Kind::GATEWAY.contains(&kind) => "gateway.networking.k8s.io/v1",
        _ => "v1",
    };
    let name = &key.name;
    let text = format!(
        "{{apiVersion: {version}, kind: {kind}, metadata: {{name: {name}, {metadata}}}, {body}}}"
    );
    let options = ReadOptions { namespace: key.namespace.clone(), kinds: Kind::ROUTING.to_vec() };
    let manifest = Manifest::read(&"test".into(), text.as_bytes(), &options).unwrap();
    let object = manifest.entries.first().and_then(|entry| entry.object.clone());
    assert!(object.is_some(), "{text}\n{:?}", manifest.reports);
    Change::Put(object.unwrap())
}

fn stored(change: Change) -> Option<Object> {
    if let Change::Put(object) = change { Some(object) } else { None }
}

fn delete(object: &str) -> Change {
    Change::Delete(reference(object))
}

/// A name with the year of the object's creation.
fn born(name: &str, year: u16) -> String {
    format!("{name}, creationTimestamp: '{year}-01-01T00:00:00Z'")
}

fn gateway(name: &str, listeners: &[&str], more: &str) -> Change {
    let listeners = listeners.join(", ");
    let spec = format!("spec: {{gatewayClassName: ours, listeners: [{listeners}], {more}}}");
    object(&format!("Gateway {name}"), &spec)
}

fn listener_set(name: &str, gateway: &str, listeners: &[&str]) -> Change {
    let (parent, listeners) =
        (format!("{{name: {gateway}, namespace: default}}"), listeners.join(", "));
    object(
        &format!("ListenerSet {name}"),
        &format!("spec: {{parentRef: {parent}, listeners: [{listeners}]}}"),
    )
}

/// An HTTP listener on port 80 that allows all namespaces.
fn http_on(name: &str, hostname: &str) -> String {
    HTTP.replace("name: http,", &format!("name: {name}, hostname: '{hostname}',"))
}

/// A route to `app`. `parents` and `hostnames` are the insides of those lists, and `rule` has more
/// fields of its one rule.
fn route(head: &str, parents: &str, hostnames: &str, rule: &str) -> Change {
    let hostnames =
        if hostnames.is_empty() { String::new() } else { format!("hostnames: [{hostnames}],") };
    let rules = format!("rules: [{{backendRefs: [{{name: app, port: 80}}], {rule}}}]");
    object(head, &format!("spec: {{parentRefs: [{parents}], {hostnames} {rules}}}"))
}

fn prefix(path: &str) -> String {
    format!("matches: [{{path: {{value: {path}}}}}]")
}

fn service(name: &str, port: u16) -> Change {
    let ports = format!("{{name: tcp, port: {port}}}, {{name: udp, port: {port}, protocol: UDP}}");
    object(&format!("Service {name}"), &format!("spec: {{ports: [{ports}]}}"))
}

fn secret(name: &str) -> Change {
    let (certificate, key) = &*PAIR;
    object(
        &format!("Secret {name}"),
        &format!("stringData: {{tls.crt: {certificate:?}, tls.key: {key:?}}}"),
    )
}

fn authority(name: &str) -> Change {
    object(&format!("ConfigMap {name}"), &format!("data: {{ca.crt: {:?}}}", PAIR.0))
}

/// A grant in the namespace `other`, for the objects of a kind in `default`.
fn grant(from: &str, to: &str) -> Change {
    let from = format!("{{group: gateway.networking.k8s.io, kind: {from}, namespace: default}}");
    object(
        "ReferenceGrant other/grant",
        &format!("spec: {{from: [{from}], to: [{{group: '', kind: {to}}}]}}"),
    )
}

fn namespace(name: &str, team: &str) -> Change {
    object(&format!("Namespace {name}, labels: {{team: {team}}}"), "")
}

fn policy(name: &str) -> Change {
    let validation =
        "{hostname: a.test, caCertificateRefs: [{group: '', kind: ConfigMap, name: ca}]}";
    let spec = format!(
        "spec: {{targetRefs: [{{group: '', kind: Service, name: app}}], validation: {validation}}}"
    );
    object(&format!("BackendTLSPolicy {name}"), &spec)
}

/// An Ingress of our class. `metadata` has more annotations.
fn ingress(name: &str, host: &str, path: &str, annotations: &str) -> Change {
    let head = format!(
        "Ingress {name}, annotations: {{kubernetes.io/ingress.class: nginx, {annotations}}}"
    );
    let backend = "{service: {name: app, port: {number: 80}}}";
    let paths = format!("[{{path: {path}, pathType: Prefix, backend: {backend}}}]");
    object(&head, &format!("spec: {{rules: [{{host: '{host}', http: {{paths: {paths}}}}}]}}"))
}
