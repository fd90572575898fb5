//! Builds the example requests that `check` prints with each difference.

use std::fmt;

use lodesman_route::{
    Route,
    path::{PATH_ESCAPES, escape},
    table::{HostTls, literal_start},
};
use serde::Serialize;

use crate::ingress::{
    compiler::Compiled,
    snapshot::{IngressHost, Snapshot},
};

/// Stands for a host that no Ingress names.
pub(super) const OTHER_HOST: &str = "other.invalid";

/// A GET request.
#[derive(Clone, Debug, Serialize)]
pub struct Example {
    pub url: String,
    /// As `Name: value`.
    pub headers: Vec<String>,
}

impl Example {
    pub(super) fn for_ingress(snapshot: &Snapshot, ingress: &Compiled) -> Self {
        let routes = ingress
            .hosts
            .iter()
            .flat_map(|claim| claim.routes.iter().map(|(route, _)| route).chain(&claim.implicit));
        let mut examples =
            routes.filter_map(|route| Some(Self::for_route(snapshot.host(&route.host)?, route)));
        let unserved = ingress.hosts.first().map_or("", |claim| &claim.name);
        examples.next().unwrap_or_else(|| Self::at(&HostTls::None, unserved, "/"))
    }

    pub(super) fn for_route(host: IngressHost, route: &Route) -> Self {
        Self::at(host.tls, &route.host, &path_to(host, route))
    }

    /// `name` is the rule's host, and `target` is escaped.
    pub(super) fn at(tls: &HostTls, name: &str, target: &str) -> Self {
        let scheme = if matches!(tls, HostTls::None) { "http" } else { "https" };
        let name = if name.is_empty() { OTHER_HOST.into() } else { name.replacen('*', "any", 1) };
        Self { url: format!("{scheme}://{name}{target}"), headers: Vec::new() }
    }

    pub(super) fn over(&self, scheme: &str) -> Self {
        let rest = self.url.trim_start_matches(char::is_alphabetic);
        Self { url: format!("{scheme}{rest}"), ..self.clone() }
    }

    pub(super) fn with(mut self, header: impl Into<String>) -> Self {
        self.headers.push(header.into());
        self
    }
}

impl fmt::Display for Example {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "GET {}", self.url)?;
        self.headers.iter().try_for_each(|header| write!(f, " -H '{header}'"))
    }
}

/// An escaped path that leads to the route. For a complex expression, it may be only the start of
/// one.
pub(super) fn path_to(host: IngressHost, route: &Route) -> String {
    let start = match route.pattern {
        Some(_) => literal_start(&route.path),
        None => route.path.as_bytes(),
    };
    let start = if start.is_empty() { b"/" } else { start };
    let leads_there = |path: &Vec<u8>| {
        host.paths.find(path).is_ok_and(|found| found.is_some_and(|found| found.id == route.id))
    };
    let mut paths =
        ["", "/", "x", "/x", "1", "/1"].iter().map(|end| [start, end.as_bytes()].concat());
    let mut escaped = String::new();
    escape(&paths.find(leads_there).unwrap_or_else(|| start.into()), PATH_ESCAPES, &mut escaped);
    escaped
}
