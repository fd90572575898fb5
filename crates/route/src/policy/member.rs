//! One backend of a route, with the part of the policy that is its own: protocol, TLS and filters.
//!
//! A traffic split shares requests between members, and a mirror sends copies to one.

pub mod filters;

use std::{sync::Arc, time::Instant};

use self::filters::Filters;
use super::{Shared, balancing::Balancing};
use crate::{
    backend::{Backend, CanaryPods, Endpoints},
    endpoint::Endpoint,
    hash::identity,
    name::Name,
    protocol::{BackendProtocol, BackendTls},
    rotation::Turn,
};

/// One backend that a route can choose, and how the route speaks to it.
#[derive(Clone, Debug)]
pub struct Member {
    pub backend: Arc<Backend>,
    pub is_stable: bool,
    /// The metrics' `service` label: for a `canary-*` Ingress it names the primary's Service.
    pub service_label: Name,
    /// Identifies this member of this route. It stays the same when the route is compiled again.
    pub id: u64,
    /// Like `id`, but it also stays the same when another member becomes the stable one.
    pub version_id: u64,
    /// Set if the member stands for a Deployment's new pods. See [`Self::for_canary`].
    pub revision: Option<Name>,
    /// Requests go to the Service's cluster IP, not to its pods.
    pub uses_cluster_ip: bool,
    /// Replaces the route's balancing for this member, as for a canary Ingress.
    pub own_balancing: Option<Shared<Balancing>>,
    pub can_be_pinned: bool,
    pub protocol: BackendProtocol,
    /// How the backend is verified, if `protocol` uses TLS. `None` verifies nothing.
    pub tls: Option<Arc<BackendTls>>,
    /// They apply after the route's own filters, to the requests that this member gets.
    pub filters: Option<Arc<Filters>>,
    /// Why the member is invalid. While it is set, the member's share is answered with 500.
    pub fault: Option<Name>,
}

impl Member {
    pub fn new(route: u64, backend: Arc<Backend>, is_stable: bool) -> Self {
        let service_label = backend.service.name.clone();
        Self::labelled(route, backend, is_stable, service_label)
    }

    pub fn labelled(
        route: u64,
        backend: Arc<Backend>,
        is_stable: bool,
        service_label: Name,
    ) -> Self {
        let id = identity((route, &backend.service, &backend.port, is_stable, &service_label));
        Self {
            version_id: identity((route, &backend.service)),
            backend,
            is_stable,
            service_label,
            id,
            revision: None,
            uses_cluster_ip: false,
            own_balancing: None,
            can_be_pinned: true,
            protocol: BackendProtocol::Http,
            tls: None,
            filters: None,
            fault: None,
        }
    }

    /// This member, narrowed to a Deployment's new pods. It is counted as a version of its own.
    pub fn for_canary(&self, canary: &CanaryPods) -> Self {
        Self {
            backend: canary.backend.clone(),
            version_id: self.version_id_of(canary),
            revision: Some(canary.revision.clone()),
            // The cluster IP leads to no held pod.
            uses_cluster_ip: false,
            ..self.clone()
        }
    }

    /// The `version_id` of [`Self::for_canary`].
    pub fn version_id_of(&self, canary: &CanaryPods) -> u64 {
        identity((self.version_id, &canary.revision))
    }

    pub fn endpoints(&self) -> Arc<Endpoints> {
        self.cluster_ip().unwrap_or_else(|| self.backend.endpoints())
    }

    /// A mesh may answer for a cluster IP that has no pods of its own.
    pub fn is_ready(&self) -> bool {
        self.backend.has_lasting_endpoint() || self.cluster_ip().is_some()
    }

    /// Whether there is a pod to try, if only one that is terminating or held.
    pub fn has_any_pod(&self) -> bool {
        self.backend.is_ready() || self.backend.has_canaries()
    }

    /// See [`Rotation::next`](crate::Rotation::next).
    pub fn next_endpoint(
        &self,
        tried: impl Fn(&Endpoint) -> bool,
        now: impl FnOnce() -> Instant,
    ) -> Option<(Endpoint, Turn)> {
        match self.cluster_ip() {
            Some(only) => Some((only.first()?.clone(), Turn::Usual)),
            None => self.backend.next_endpoint(tried, now),
        }
    }

    fn cluster_ip(&self) -> Option<Arc<Endpoints>> {
        self.uses_cluster_ip.then(|| self.backend.cluster_ip())?
    }
}
