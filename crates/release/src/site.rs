//! Where releases take place.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use lodesman_objects::{Ingress, Name, Object};
use lodesman_routing::figures::Figures;

use crate::{Plan, Pod, layout};

/// One namespace and the proxies that serve it. Errors are whole sentences.
pub trait Site {
    /// What stands before the slash in annotations' names.
    fn prefix(&self) -> &str;

    /// One Ingress and its Services, or else all.
    fn survey(&self, ingress: Option<&str>) -> impl Future<Output = Result<Survey, String>>;

    /// Writes the plan's edits unless the Ingress has changed. The result may be a warning.
    fn write(
        &self,
        over: &Stored,
        plan: &Plan,
    ) -> impl Future<Output = Result<Option<String>, WriteError>>;

    /// Asks every replica. A run gives its Ingress and Service, so that they know that it lives.
    fn readings(
        &self,
        run: Option<(&str, &str)>,
    ) -> impl Future<Output = Result<Vec<Reading>, String>>;
}

#[derive(Clone, Debug, Default)]
pub struct Survey {
    pub namespace: Name,
    pub ingresses: Vec<Stored>,
    /// Services and their endpoints.
    pub backends: Vec<Object>,
    /// By Service.
    pub placements: BTreeMap<Name, Placement>,
    /// By Service, for those that share a path. Only a survey of one Ingress reads them. A failure
    /// is kept here, since it must not stand in the way of a rollback.
    pub pods: BTreeMap<Name, Result<Vec<Pod>, String>>,
}

#[derive(Clone, Debug)]
pub struct Stored {
    pub ingress: Arc<Ingress>,
    /// For compare-and-swap.
    pub version: String,
    /// The tool that would put its own version back.
    pub owner: Option<&'static str>,
}

/// Where a Service's pods are.
#[derive(Clone, Debug, Default)]
pub struct Placement {
    /// Of the ready ones.
    pub nodes: BTreeSet<String>,
    pub zones: BTreeSet<String>,
    /// Each Pending pod's name and reason.
    pub pending: Vec<(String, String)>,
}

#[derive(Debug)]
pub enum WriteError {
    Conflict,
    /// Trying again would not help.
    Refused(String),
    /// The write may still have happened.
    Failed(String),
}

/// What one replica answered.
#[derive(Clone, Debug)]
pub struct Reading {
    pub replica: String,
    /// Replicas of one installation serve the same Ingresses. `None` was named by the user.
    pub installation: Option<String>,
    pub figures: Result<Figures, String>,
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

    pub(crate) fn ingress(&self, name: &str) -> Result<&Stored, String> {
        let found = self.ingresses.iter().find(|stored| *stored.ingress.key.name == *name);
        found.ok_or_else(|| {
            format!("there is no Ingress {name} in the namespace {}", self.namespace)
        })
    }
}
