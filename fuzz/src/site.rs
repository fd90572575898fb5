//! A router with one ready Service, and requests to ask of it.

use std::sync::Arc;

use lodesman_compile::{Options, Router};
use lodesman_http::{Request, Target, header};
use lodesman_objects::{
    Backend, Change, ConfigMap, EndpointPort, EndpointSet, Ingress, IngressPath, IngressRule, Key,
    Object, PathType, PortRef, Protocol, Service, ServicePort,
};
use lodesman_route::{Connection, Dealer, Forward, Reply, RequestHead, Scope, choose, decide};

pub fn router(objects: impl IntoIterator<Item = Object>) -> Router {
    let (key, protocol) = (Key::new("default", "app"), Protocol::Tcp);
    let port = ServicePort {
        name: "".into(),
        port: 80,
        target: PortRef::Number(80),
        protocol,
        app_protocol: None,
    };
    let service = Service {
        key: key.clone(),
        uid: None,
        ports: [port].into(),
        external_name: None,
        cluster_ip: None,
        selector: Default::default(),
        publishes_unready: false,
        prefers_same_zone: false,
    };
    let ready = (1..4).map(|pod| [192, 0, 2, pod].into()).collect();
    let ports =
        [EndpointPort { name: "".into(), port: Some(80), protocol, ready, terminating: [].into() }]
            .into();
    let data = [("allow-snippet-annotations", "true"), ("annotations-risk-level", "Critical")];
    let data = data.map(|(key, value)| (key.into(), value.into())).into();
    let base = [
        Object::Service(Arc::new(service)),
        Object::EndpointSlice(Arc::new(EndpointSet {
            key: key.clone(),
            service: "app".into(),
            ports,
            pods: [].into(),
            zone_hints: [].into(),
        })),
        Object::ConfigMap(Arc::new(ConfigMap { key: key.clone(), data })),
    ];
    let mut router =
        Router::new(Options { from_files: true, configmap: Some(key), ..Options::default() });
    router.apply(base.into_iter().chain(objects).map(Change::Put));
    router
}

pub fn ingress(name: &str, host: &str, path: &str, annotations: &[(&str, &str)]) -> Object {
    let backend = Some(Backend { service: "app".into(), port: PortRef::Number(80) });
    let paths = [IngressPath { path: path.into(), path_type: PathType::Prefix, backend }].into();
    let annotations = (annotations.iter())
        .map(|&(name, value)| (format!("nginx.ingress.kubernetes.io/{name}").into(), value.into()));
    Object::Ingress(Arc::new(Ingress {
        key: Key::new("default", name),
        uid: None,
        created: None,
        annotations: annotations.collect(),
        class_name: None,
        default_backend: None,
        rules: [IngressRule { host: host.into(), paths }].into(),
        tls: Box::default(),
    }))
}

/// `None` for what the codec would refuse.
pub fn request(host: &str, target: &[u8], headers: &[(&str, &[u8])]) -> Option<Request> {
    let target = Target::parse(target).ok().filter(|_| target.starts_with(b"/"))?;
    let mut request = Request { target, ..Request::default() };
    request.headers.append(&header::HOST, host);
    for &(name, value) in headers {
        request.headers.append(&name.parse().unwrap(), value);
    }
    Some(request)
}

/// Routes the request as the proxy does, but for the guards, and shows `look` the outcome.
pub fn ask<T>(
    router: &Router,
    request: &Request,
    look: impl FnOnce(&Scope, Result<Forward, Reply>) -> T,
) -> T {
    let (table, connection) =
        (router.table(), Connection::new(([127, 0, 0, 1], 1).into(), 80, false));
    let request = RequestHead::imagined(request, &connection, &table.settings);
    let decision = decide(&table, &request);
    let (route, visit) = (decision.route.map(|route| &**route), decision.visit.as_deref());
    let scope = Scope { request: &request, route, member: None, visit };
    let outcome = decision.reply.map_or_else(|| choose(&table, &scope, &mut Dealer::new(1)), Err);
    let member = outcome.as_ref().ok().and_then(|forward| route?.member(forward.member));
    look(&Scope { member, ..scope }, outcome)
}
