//! Works out how Ingresses and routes split their traffic, by compiling them with the code that the
//! proxy runs.
//!
//! Plans and the status both ask here, so neither needs its own idea of what the annotations mean.

pub(crate) mod gateway;

use std::{collections::BTreeMap, sync::Arc};

use lodesman_compile::{Options, Router};
use lodesman_objects::{Change, Diagnostic, Ingress, Name, Object, PathType};
use lodesman_route::{Odds, Route, route_name};

use crate::Document;

const CLASS_ANNOTATION: &str = "kubernetes.io/ingress.class";

/// The versions of one route: the Services that an Ingress lists under the same host, path and path
/// type, or a route of Gateway API in one rule, in the order of the spec.
#[derive(Clone, Debug)]
pub(crate) struct Group {
    pub route: String,
    pub members: Vec<Name>,
}

/// Compiles the documents, whoever serves them, and returns their routes in a fixed order.
pub(crate) fn routes<'i>(
    documents: impl IntoIterator<Item = &'i Document>,
    backends: &[Object],
    prefix: &str,
) -> Vec<Arc<Route>> {
    compile(documents, backends, prefix).0
}

/// Like [`routes`], and also returns the diagnostics of the Ingresses. No Secret or ConfigMap is
/// loaded here, so ignore any diagnostic about a missing one.
pub(crate) fn compile<'i>(
    documents: impl IntoIterator<Item = &'i Document>,
    backends: &[Object],
    prefix: &str,
) -> (Vec<Arc<Route>>, Vec<Diagnostic>) {
    let mut by_class = BTreeMap::<_, Vec<_>>::new();
    let documents = Vec::from_iter(documents);
    for ingress in documents.iter().filter_map(|document| document.as_ingress()) {
        let class = ingress.class_name.as_deref().or(ingress.annotation(CLASS_ANNOTATION));
        let annotations =
            ingress.annotations.iter().filter(|(name, _)| &**name != CLASS_ANNOTATION);
        let classless = Ingress {
            class_name: None,
            annotations: annotations.cloned().collect(),
            ..ingress.clone()
        };
        by_class
            .entry(class.unwrap_or("nginx"))
            .or_default()
            .push(Object::Ingress(Arc::new(classless)));
    }
    let of_gateways: Vec<_> = documents.iter().filter_map(|document| document.as_route()).collect();
    let (mut routes, mut diagnostics) = (gateway::compile(&of_gateways, backends), Vec::new());
    for ingresses in by_class.into_values() {
        let options =
            Options { from_files: true, annotations_prefix: prefix.into(), ..Options::default() };
        let mut router = Router::new(options);
        diagnostics
            .extend(router.apply(backends.iter().cloned().chain(ingresses).map(Change::Put)));
        routes.extend(router.table().routes().filter(|route| route.source.is_some()).cloned());
    }
    routes.sort_by_cached_key(|route| (route.source.clone(), route.name()));
    diagnostics.sort();
    (routes, diagnostics)
}

/// The routes of the document that have more than one Service.
pub(crate) fn groups(document: &Document) -> Vec<Group> {
    let ingress = match document {
        Document::Ingress(ingress) => ingress,
        Document::Route(route) => return gateway::groups(route),
    };
    let mut members = BTreeMap::<_, Vec<Name>>::new();
    for rule in &ingress.rules {
        for (path, backend) in
            rule.paths.iter().filter_map(|path| Some((path, path.backend.as_ref()?)))
        {
            let route = route_name(&rule.host, &path.path, path.path_type == PathType::Exact);
            let members = members.entry(route).or_default();
            if !members.contains(&backend.service) {
                members.push(backend.service.clone());
            }
        }
    }
    let shared = members.into_iter().filter(|(_, members)| members.len() > 1);
    shared.map(|(route, members)| Group { route, members }).collect()
}

/// The Service's part of the traffic, from 0 to 1.
pub(crate) fn share(odds: &Odds, service: &str) -> f64 {
    odds.get(service).map_or(0.0, |&weight| weight as f64 / odds.values().sum::<u64>() as f64)
}

pub(crate) fn ready_endpoints(route: &Route, service: &str) -> usize {
    let own = route.versions().iter().filter(|member| *member.backend.service.name == *service);
    own.map(|member| member.endpoints().len()).max().unwrap_or(0)
}
