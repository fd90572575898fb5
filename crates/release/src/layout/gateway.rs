//! The layout of an HTTPRoute or a GRPCRoute, where each rule is one route with weights of its own.
//!
//! Only the weights and the ready endpoints are of interest here. So the routes are compiled on a
//! Gateway that is made up, and whoever runs a release needs no right to read the real ones.

use std::{collections::BTreeSet, sync::Arc};

use lodesman_compile::{Options, Router};
use lodesman_objects::{
    Change, Key, Name, Object, Service,
    gateway::{
        self, GROUP, Gateway, GatewayObject, Listener, ListenerProtocol, Meta, Namespaces,
        ParentRef, Reference, Rule,
    },
};
use lodesman_route::Route;

use super::Group;
use crate::document::local_service;

const STAND_IN: &str = "release";

/// One route for each rule.
pub(super) fn compile(routes: &[&gateway::Route], backends: &[Object]) -> Vec<Arc<Route>> {
    if routes.is_empty() {
        return Vec::new();
    }
    let attached = routes.iter().enumerate().map(|(index, route)| attached(index, route));
    let objects = backends.iter().filter_map(as_backend).chain([stand_in()]).chain(attached);
    let mut router = Router::new(Options { from_files: true, ..Options::default() });
    router.apply(objects.map(Change::Put));
    let (table, mut seen) = (router.table(), BTreeSet::new());
    table.routes().filter(|route| route.rule.is_some() && seen.insert(route.id)).cloned().collect()
}

/// The rules that have more than one Service, and can have a release.
pub(super) fn groups(route: &gateway::Route) -> Vec<Group> {
    let groups = route.rules.iter().enumerate().filter_map(|(index, rule)| {
        let members = members(route, rule).filter(|members| members.len() > 1)?;
        Some(Group { route: rule_name(index, rule), members })
    });
    groups.collect()
}

/// The rule's Services. Orders and figures know a version only by its Service's name, so this is
/// `None` if a backend is in another namespace, is no Service, or is listed twice.
pub(crate) fn members(route: &gateway::Route, rule: &Rule) -> Option<Vec<Name>> {
    let names = rule.backends.iter().map(|backend| local_service(route, backend).cloned());
    let names: Vec<_> = names.collect::<Option<_>>()?;
    (BTreeSet::from_iter(&names).len() == names.len()).then_some(names)
}

/// The same name as [`Route::name`] gives.
pub(crate) fn rule_name(index: usize, rule: &Rule) -> String {
    rule.name.as_ref().map_or_else(|| format!("rules[{index}]"), Name::to_string)
}

fn stand_in() -> Object {
    let listener = Listener {
        name: STAND_IN.into(),
        hostname: Name::default(),
        port: 1,
        protocol: ListenerProtocol::Http,
        tls: None,
        allowed_namespaces: Namespaces::All,
        allowed_kinds: Box::default(),
    };
    Object::Gateway(GatewayObject::Gateway(Arc::new(Gateway {
        meta: Meta { key: Key::new(STAND_IN, STAND_IN), uid: None, created: None, generation: 0 },
        class_name: STAND_IN.into(),
        listeners: [listener].into(),
        addresses: Box::default(),
        allowed_listeners: Namespaces::None,
        labels: Box::default(),
        annotations: Box::default(),
        parameters: None,
        client_certificate: None,
        validation: None,
        port_validation: Box::default(),
        is_default: false,
    })))
}

/// Each route gets a host of its own, so that no two conflict.
fn attached(index: usize, route: &gateway::Route) -> Object {
    let target = Reference {
        group: GROUP.into(),
        kind: "Gateway".into(),
        namespace: Some(STAND_IN.into()),
        name: STAND_IN.into(),
    };
    Object::Gateway(GatewayObject::Route(Arc::new(gateway::Route {
        parents: [ParentRef { target, section: None, port: None }].into(),
        hostnames: [Name::from(format!("route-{index}.invalid"))].into(),
        ..route.clone()
    })))
}

/// An ExternalName Service is no backend in a cluster. No BackendTLSPolicy is loaded here, so a port
/// must not ask for one by its `appProtocol`.
fn as_backend(object: &Object) -> Option<Object> {
    let Object::Service(service) = object else { return Some(object.clone()) };
    let mut service = Service::clone(service);
    service.ports.iter_mut().for_each(|port| port.app_protocol = None);
    service.external_name.is_none().then(|| Object::Service(Arc::new(service)))
}
