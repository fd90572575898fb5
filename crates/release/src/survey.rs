//! A survey is what one read of a namespace found: Ingresses and routes, their Services, and the
//! pods behind those.
//!
//! Plans, runs and the status are all worked out from a survey, with no further I/O.

use std::collections::{BTreeMap, BTreeSet};

use lodesman_objects::{Name, Object};

use crate::{Document, Pod, layout};

#[derive(Clone, Debug, Default)]
pub struct Survey {
    pub namespace: Name,
    pub documents: Vec<Stored>,
    /// Services and their endpoints.
    pub backends: Vec<Object>,
    /// Where each Service's pods are.
    pub placements: BTreeMap<Name, Placement>,
    /// The pods of each Service that shares a path with another. Only a survey of one document reads
    /// them. A failure is kept here instead of failing the survey, since it must not block a
    /// rollback.
    pub pods: BTreeMap<Name, Result<Vec<Pod>, String>>,
}

/// An Ingress or a route as the API server holds it.
#[derive(Clone, Debug)]
pub struct Stored {
    pub document: Document,
    /// The resource version. A write succeeds only if it is still current.
    pub version: String,
    /// A GitOps tool that manages it, and so may undo an edit.
    pub owner: Option<&'static str>,
}

/// Where a Service's pods are.
#[derive(Clone, Debug, Default)]
pub struct Placement {
    /// The nodes of the ready pods.
    pub nodes: BTreeSet<String>,
    pub zones: BTreeSet<String>,
    /// Each Pending pod's name and reason.
    pub pending: Vec<(String, String)>,
}

impl Survey {
    /// The Services whose pods a survey of one document reads.
    pub fn versions(&self) -> BTreeSet<Name> {
        let groups = self.documents.iter().flat_map(|stored| layout::groups(&stored.document));
        groups.flat_map(|group| group.members).collect()
    }

    pub(crate) fn pods_of(&self, service: &str) -> Result<&[Pod], String> {
        match self.pods.get(service) {
            None => Ok(&[]),
            Some(Ok(pods)) => Ok(pods),
            Some(Err(cause)) => Err(format!("the pods of {service} cannot be listed: {cause}")),
        }
    }

    pub(crate) fn has_endpoints(&self, ingress: &str, service: &str, prefix: &str) -> bool {
        let document = self.find(ingress).ok().map(|stored| &stored.document);
        let routes = layout::routes(document, &self.backends, prefix);
        routes.iter().any(|route| layout::ready_endpoints(route, service) > 0)
    }

    pub fn find(&self, label: &str) -> Result<&Stored, String> {
        let found = self.documents.iter().find(|stored| *stored.document.label() == *label);
        found.ok_or_else(|| {
            format!("there is no {} in the namespace {}", Document::title(label), self.namespace)
        })
    }
}
