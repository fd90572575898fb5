//! A survey is what one read of a namespace found: Ingresses, their Services, and the pods behind
//! those.
//!
//! Plans, runs and the status are all worked out from a survey, with no further I/O.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use lodesman_objects::{Ingress, Name, Object};

use crate::{Pod, layout};

#[derive(Clone, Debug, Default)]
pub struct Survey {
    pub namespace: Name,
    pub ingresses: Vec<Stored>,
    /// Services and their endpoints.
    pub backends: Vec<Object>,
    /// Where each Service's pods are.
    pub placements: BTreeMap<Name, Placement>,
    /// The pods of each Service that shares a path with another. Only a survey of one Ingress reads
    /// them. A failure is kept here instead of failing the survey, since it must not block a
    /// rollback.
    pub pods: BTreeMap<Name, Result<Vec<Pod>, String>>,
}

/// An Ingress as the API server holds it.
#[derive(Clone, Debug)]
pub struct Stored {
    pub ingress: Arc<Ingress>,
    /// The resource version. A write succeeds only if it is still current.
    pub version: String,
    /// A GitOps tool that manages the Ingress, and so may undo an edit.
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
    /// The Services whose pods a survey of one Ingress reads.
    pub fn versions(&self) -> BTreeSet<Name> {
        let groups = self.ingresses.iter().flat_map(|stored| layout::groups(&stored.ingress));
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
        let ingress = self.ingress(ingress).ok().map(|stored| &*stored.ingress);
        let routes = layout::routes(ingress, &self.backends, prefix);
        routes.iter().any(|route| layout::ready_endpoints(route, service) > 0)
    }

    pub fn ingress(&self, name: &str) -> Result<&Stored, String> {
        let found = self.ingresses.iter().find(|stored| *stored.ingress.key.name == *name);
        found.ok_or_else(|| {
            format!("there is no Ingress {name} in the namespace {}", self.namespace)
        })
    }
}
