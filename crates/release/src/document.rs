//! The object that holds a release's weights and its record: an Ingress, an HTTPRoute or a GRPCRoute.
//!
//! Within its namespace a document is known by a *label*, as it is in the proxy's figures: `NAME` for
//! an Ingress, and `httproute/NAME` or `grpcroute/NAME` for a route. Wherever this crate has a text
//! called `ingress`, that is such a label.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    sync::Arc,
};

use lodesman_objects::{
    Ingress, Key, Kind, Name, Object,
    gateway::{self, BackendRef, GatewayObject},
};

const ROUTE_PREFIXES: [(Kind, &str); 2] =
    [(Kind::HTTPRoute, "httproute/"), (Kind::GRPCRoute, "grpcroute/")];

/// It prints as its kind and key, such as `HTTPRoute shop/web`.
#[derive(Clone, Debug)]
pub enum Document {
    Ingress(Arc<Ingress>),
    Route(Arc<gateway::Route>),
}

impl Document {
    /// `None` for an object of any other kind.
    pub fn of(object: Object) -> Option<Self> {
        match object {
            Object::Ingress(ingress) => Some(Self::Ingress(ingress)),
            Object::Gateway(GatewayObject::Route(route)) => {
                let has_releases = ROUTE_PREFIXES.iter().any(|(kind, _)| *kind == route.kind);
                has_releases.then_some(Self::Route(route))
            }
            _ => None,
        }
    }

    pub fn label_of(kind: Kind, name: &str) -> Name {
        let prefix = ROUTE_PREFIXES.iter().find(|(each, _)| *each == kind);
        format!("{}{name}", prefix.map_or("", |(_, prefix)| prefix)).into()
    }

    /// The kind and the name that a label stands for.
    pub fn identify(label: &str) -> (Kind, &str) {
        let route = |&(kind, prefix): &(Kind, &str)| Some((kind, label.strip_prefix(prefix)?));
        ROUTE_PREFIXES.iter().find_map(route).unwrap_or((Kind::Ingress, label))
    }

    /// A label in words, such as `HTTPRoute web`.
    pub fn title(label: &str) -> String {
        let (kind, name) = Self::identify(label);
        format!("{kind} {name}")
    }

    pub fn kind(&self) -> Kind {
        match self {
            Self::Ingress(_) => Kind::Ingress,
            Self::Route(route) => route.kind,
        }
    }

    pub fn key(&self) -> &Key {
        match self {
            Self::Ingress(ingress) => &ingress.key,
            Self::Route(route) => &route.meta.key,
        }
    }

    pub fn label(&self) -> Name {
        Self::label_of(self.kind(), &self.key().name)
    }

    /// The namespace and the label, such as `shop/httproute/web`.
    pub fn full_label(&self) -> String {
        format!("{}/{}", self.key().namespace, self.label())
    }

    pub fn uid(&self) -> Option<&str> {
        match self {
            Self::Ingress(ingress) => ingress.uid.as_deref(),
            Self::Route(route) => route.meta.uid.as_deref(),
        }
    }

    pub fn as_ingress(&self) -> Option<&Ingress> {
        if let Self::Ingress(ingress) = self { Some(ingress) } else { None }
    }

    pub fn as_route(&self) -> Option<&gateway::Route> {
        if let Self::Route(route) = self { Some(route) } else { None }
    }

    pub fn annotations(&self) -> &[(Name, Name)] {
        match self {
            Self::Ingress(ingress) => &ingress.annotations,
            Self::Route(route) => &route.annotations,
        }
    }

    pub fn annotation(&self, name: &str) -> Option<&str> {
        self.annotations().iter().find(|(each, _)| **each == *name).map(|(_, value)| &**value)
    }

    /// The Services of its own namespace that its paths or rules list.
    pub fn services(&self) -> BTreeSet<&Name> {
        match self {
            Self::Ingress(ingress) => {
                let paths = ingress.rules.iter().flat_map(|rule| &rule.paths);
                paths.filter_map(|path| Some(&path.backend.as_ref()?.service)).collect()
            }
            Self::Route(route) => {
                let backends = route.rules.iter().flat_map(|rule| &rule.backends);
                backends.filter_map(|backend| local_service(route, backend)).collect()
            }
        }
    }

    /// A copy in which the annotation has this value, or is absent.
    pub(crate) fn with(&self, name: &str, value: Option<String>) -> Self {
        let mut annotations: BTreeMap<_, _> = self.annotations().iter().cloned().collect();
        annotations.remove(name);
        annotations.extend(value.map(|value| (name.into(), value.into())));
        let annotations = annotations.into_iter().collect();
        match self {
            Self::Ingress(ingress) => Ingress { annotations, ..Ingress::clone(ingress) }.into(),
            Self::Route(route) => {
                gateway::Route { annotations, ..gateway::Route::clone(route) }.into()
            }
        }
    }
}

/// The backend's name, if it is a Service in the route's own namespace.
pub(crate) fn local_service<'b>(
    route: &gateway::Route,
    backend: &'b BackendRef,
) -> Option<&'b Name> {
    let target = &backend.target;
    let is_near = target.namespace.as_ref().is_none_or(|it| *it == route.meta.key.namespace);
    (is_near && target.is("", "Service")).then_some(&target.name)
}

impl From<Ingress> for Document {
    fn from(ingress: Ingress) -> Self {
        Self::Ingress(Arc::new(ingress))
    }
}

impl From<gateway::Route> for Document {
    fn from(route: gateway::Route) -> Self {
        Self::Route(Arc::new(route))
    }
}

impl fmt::Display for Document {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind(), self.key())
    }
}
