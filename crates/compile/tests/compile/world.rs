//! A router with ready Services, and short ways to write Ingresses and requests.

use std::{
    collections::BTreeMap,
    sync::Arc,
    time::{Instant, SystemTime},
};

use http::{HeaderMap, Request};
use lodesman_compile::{Options, Router};
use lodesman_objects::{
    Backend, Change, Diagnostic, EndpointPort, EndpointSet, Ingress, IngressPath, IngressRule, Key,
    Object, PathType, PortRef, Protocol, Service, ServicePort,
};
use lodesman_route::{Connection, Dealer, RequestHead, Scope, Steering, choose, decide};

pub const SERVICES: [&str; 4] = ["old", "new", "third", "spare"];

pub struct World {
    pub router: Router,
    dealer: Dealer,
    /// The affinity cookie that the last forwarded request was given.
    pub cookie: Option<String>,
}

impl World {
    pub fn new(ingresses: impl IntoIterator<Item = Ingress>) -> Self {
        let mut router = Router::new(Options { from_files: true, ..Options::default() });
        router.apply(SERVICES.iter().flat_map(|name| [service(name), endpoints(name, true)]));
        router.apply(ingresses.into_iter().map(put));
        Self { router, dealer: Dealer::new(1), cookie: None }
    }

    pub fn apply(&mut self, change: Change) -> Vec<Diagnostic> {
        self.router.apply([change])
    }

    /// The Service or its new revision, and any rewritten target, or the status and any location.
    pub fn get(&mut self, target: &str, headers: &[(&str, &str)]) -> String {
        let lines =
            headers.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap()));
        let mut headers: HeaderMap = lines.collect();
        headers.entry("host").or_insert("app.test".parse().unwrap());
        let mut request = Request::get(target).body(()).unwrap();
        *request.headers_mut() = headers;
        let (table, connection) =
            (self.router.table(), Connection::new(([127, 0, 0, 1], 0).into(), 80, false));
        let request = request.into();
        let request = RequestHead::imagined(&request, &connection, &table.settings);
        let decision = decide(&table, &request);
        let (route, visit) = (decision.route.map(|route| &**route), decision.visit.as_deref());
        let scope = Scope { request: &request, route, member: None, visit };
        let (outcome, detail) = match decision
            .reply
            .map_or_else(|| choose(&table, &scope, &mut self.dealer), Err)
        {
            Err(reply) => (reply.status.as_str().to_owned(), reply.location),
            Ok(forward) => {
                let member = route.unwrap().member(forward.member).unwrap();
                let member = forward.canary.as_deref().unwrap_or(member);
                let scope = Scope { member: Some(member), ..scope };
                self.cookie = Steering::of(&scope, &mut self.dealer).and_then(|mut steering| {
                    steering.next(
                        &scope,
                        &member.endpoints(),
                        |_| false,
                        &mut self.dealer,
                        Instant::now(),
                    );
                    let line = steering.cookie(&scope, SystemTime::now())?;
                    Some(line.to_str().ok()?.split(';').next()?.to_owned())
                });
                (
                    member.revision.as_ref().unwrap_or(&member.backend.service.name).to_string(),
                    forward.target.map(|it| String::from_utf8(it).unwrap()),
                )
            }
        };
        detail.map_or(outcome.clone(), |detail| format!("{outcome} {detail}"))
    }

    /// Where 600 such requests go, in percent: `new:20 old:80`.
    pub fn split(&mut self, target: &str, headers: &[(&str, &str)]) -> String {
        let mut counts = BTreeMap::<_, f64>::new();
        for _ in 0..600 {
            *counts.entry(self.get(target, headers)).or_default() += 1.0;
        }
        let shares: Vec<_> =
            counts.iter().map(|(name, count)| format!("{name}:{}", count / 6.0)).collect();
        shares.join(" ")
    }

    pub fn reports(&self, text: &str) -> bool {
        self.router.diagnostics().iter().any(|each| each.to_string().contains(text))
    }
}

/// Each path is `/path service`, with `=` in front for Exact.
pub fn ingress(name: &str, paths: &[&str], annotations: &[(&str, &str)]) -> Ingress {
    let paths = paths.iter().map(|text| {
        let (path, service) = text.rsplit_once(' ').unwrap();
        IngressPath {
            path: path.trim_start_matches('=').into(),
            path_type: if path.starts_with('=') { PathType::Exact } else { PathType::Prefix },
            backend: Some(Backend { service: service.into(), port: PortRef::Number(80) }),
        }
    });
    let annotations = annotations.iter().map(|&(name, value)| match name.contains('/') {
        true => (name.into(), value.into()),
        false => (format!("nginx.ingress.kubernetes.io/{name}").into(), value.into()),
    });
    Ingress {
        key: Key::new("default", name),
        uid: None,
        created: None,
        annotations: annotations.collect(),
        class_name: None,
        default_backend: None,
        rules: [IngressRule { host: "app.test".into(), paths: paths.collect() }].into(),
        tls: Box::default(),
    }
}

pub fn put(ingress: Ingress) -> Change {
    Change::Put(Object::Ingress(Arc::new(ingress)))
}

pub fn service(name: &str) -> Change {
    let port = ServicePort {
        name: "".into(),
        port: 80,
        target: PortRef::Number(80),
        protocol: Protocol::Tcp,
        app_protocol: None,
    };
    let key = Key::new("default", name);
    Change::Put(Object::Service(Arc::new(Service {
        key,
        uid: None,
        ports: [port].into(),
        external_name: None,
        cluster_ip: None,
        selector: Default::default(),
        publishes_unready: false,
        prefers_same_zone: false,
    })))
}

pub fn endpoints(name: &str, is_ready: bool) -> Change {
    let ready = is_ready.then_some([192, 0, 2, 1].into()).into_iter().collect();
    let port = EndpointPort {
        name: "".into(),
        port: Some(80),
        protocol: Protocol::Tcp,
        ready,
        terminating: [].into(),
    };
    let key = Key::new("default", name);
    Change::Put(Object::EndpointSlice(Arc::new(EndpointSet {
        key,
        service: name.into(),
        ports: [port].into(),
        pods: [].into(),
        zone_hints: [].into(),
    })))
}
