//! A backend is one port of a Service, with the endpoints behind it.

use std::{
    net::{IpAddr, Ipv6Addr},
    ops::Deref,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, AtomicUsize, Ordering},
    },
    time::Instant,
};

use arc_swap::ArcSwap;

use crate::{
    condition::Condition,
    endpoint::Endpoint,
    hash,
    name::{Name, Port, QualifiedName},
    rotation::{Rotation, Turn},
};

/// All routes to one Service port share one of these. Its endpoints are replaced in place, so pods
/// can come and go without any route being compiled again.
#[derive(Debug)]
pub struct Backend {
    pub service: QualifiedName,
    pub port: Port,
    /// `NAMESPACE-SERVICE-PORT`, as logs and metrics spell it.
    pub name: Name,
    pub holdings: Holdings,
    tag: u64,
    endpoints: ArcSwap<Endpoints>,
    /// Whether `endpoints` has canaries. Every request asks, and this is the cheaper one to read.
    has_canaries: AtomicBool,
    pub rotation: Rotation,
}

/// How much a backend's requests hold of each of the proxy's three budgets. It is kept with the
/// backend so that counting needs no lookup.
pub type Holdings = [AtomicUsize; 3];

/// A backend's endpoints at one moment.
#[derive(Debug, Default)]
pub struct Endpoints {
    list: Vec<Endpoint>,
    /// The Service's cluster IP, for routes that use it in place of the pods.
    pub cluster_ip: Option<Arc<Endpoints>>,
    /// The Service's UID, which is mixed into each pod's tag. Clients do not know it, so they
    /// cannot find a pod's address by guessing from a cookie.
    pub salt: Option<Name>,
    /// No pod is ready, so the list holds those that are terminating but still serving.
    pub is_terminating: bool,
    /// An ExternalName outside the cluster, whose certificate is verified.
    pub outside_name: Option<Name>,
    /// The new pods of Deployments that are being released. They are not in the list.
    pub canaries: Vec<CanaryPods>,
    /// Computed when a route first needs them for hashing or affinity.
    marks: OnceLock<Box<[Marks]>>,
}

/// The pods of a Deployment's new revision behind one backend, and the requests that they get.
#[derive(Debug)]
pub struct CanaryPods {
    pub deployment: Name,
    /// The new revision, as `DEPLOYMENT-HASH`.
    pub revision: Name,
    /// The revision that it would replace, in the same form.
    pub stable: Name,
    /// The same Service and port, with only these pods. Having a backend of their own keeps a retry
    /// on the same revision, and keeps their failures from counting against the other pods.
    pub backend: Arc<Backend>,
    /// Their share of the Service's requests, out of [`Self::ALL`].
    pub millionths: u64,
    /// A request that meets one of these conditions always gets these pods.
    pub testers: Arc<[Condition]>,
    /// Names the step of the release that is in force. `None` if the share has lapsed or failed.
    pub stamp: Option<Name>,
}

impl CanaryPods {
    pub const ALL: u64 = 1_000_000;
}

/// An endpoint's hashes, which are the same on every replica.
#[derive(Debug)]
pub(crate) struct Marks {
    pub place: u64,
    /// Identifies the endpoint in an affinity cookie.
    pub tag: u64,
}

impl Backend {
    pub fn new(service: QualifiedName, port: Port, endpoints: impl Into<Endpoints>) -> Self {
        let name = format!("{}-{}-{port}", service.namespace, service.name).into();
        let endpoints: Endpoints = endpoints.into();
        let has_canaries = AtomicBool::new(!endpoints.canaries.is_empty());
        let endpoints = ArcSwap::from_pointee(endpoints);
        let tag = hash::fixed(format!("{}/{}:{port}", service.namespace, service.name));
        Self {
            service,
            port,
            name,
            holdings: Holdings::default(),
            tag,
            endpoints,
            has_canaries,
            rotation: Rotation::default(),
        }
    }

    pub fn endpoints(&self) -> Arc<Endpoints> {
        self.endpoints.load_full()
    }

    pub fn is_ready(&self) -> bool {
        !self.endpoints.load().is_empty()
    }

    /// Whether a Deployment behind this backend has new pods that are being released.
    #[inline]
    pub fn has_canaries(&self) -> bool {
        self.has_canaries.load(Ordering::Acquire)
    }

    /// Like [`is_ready`](Self::is_ready), but pods that are terminating do not count.
    pub(crate) fn has_lasting_endpoint(&self) -> bool {
        let endpoints = self.endpoints.load();
        !endpoints.is_empty() && !endpoints.is_terminating
    }

    /// The name that the backend's certificate must cover, if it lies outside the cluster.
    pub fn outside_name(&self) -> Option<Name> {
        self.endpoints.load().outside_name.clone()
    }

    /// See [`Rotation::next`].
    pub(crate) fn next_endpoint(
        &self,
        tried: impl Fn(&Endpoint) -> bool,
        now: impl FnOnce() -> Instant,
    ) -> Option<(Endpoint, Turn)> {
        self.rotation.next(&self.endpoints.load(), tried, now)
    }

    /// Identifies the backend in an affinity cookie.
    pub(crate) fn tag(&self) -> u64 {
        self.tag
    }

    pub fn cluster_ip(&self) -> Option<Arc<Endpoints>> {
        self.endpoints.load().cluster_ip.clone()
    }

    pub fn is_same_port(&self, other: &Self) -> bool {
        (&self.service, &self.port) == (&other.service, &other.port)
    }

    pub fn set_endpoints(&self, endpoints: impl Into<Endpoints>) {
        let endpoints: Endpoints = endpoints.into();
        let has_canaries = !endpoints.canaries.is_empty();
        // The flag is raised before the swap and lowered after it, so no request misses a canary.
        self.has_canaries.fetch_or(has_canaries, Ordering::AcqRel);
        self.endpoints.store(Arc::new(endpoints));
        self.has_canaries.store(has_canaries, Ordering::Release);
    }
}

impl Endpoints {
    /// The endpoints of an ExternalName, once the proxy has looked up its addresses.
    pub fn resolved_to(&self, list: Vec<Endpoint>) -> Self {
        Self { list, salt: self.salt.clone(), ..Self::default() }
    }

    pub fn retain(&mut self, keep: impl FnMut(&Endpoint) -> bool) {
        self.list.retain(keep);
        self.marks.take();
    }

    pub(crate) fn marks(&self) -> &[Marks] {
        let salt = self.salt.as_deref().unwrap_or_default();
        let marks = |endpoint: &Endpoint| Marks {
            place: hash::fixed(endpoint.to_string()),
            tag: hash::fixed(format!("{salt}/{endpoint}")),
        };
        self.marks.get_or_init(|| self.list.iter().map(marks).collect())
    }
}

impl From<Vec<Endpoint>> for Endpoints {
    fn from(list: Vec<Endpoint>) -> Self {
        Self { list, ..Self::default() }
    }
}

impl Deref for Endpoints {
    type Target = [Endpoint];

    fn deref(&self) -> &[Endpoint] {
        &self.list
    }
}

/// Keeps the author of a route from pointing the proxy at itself or at a cloud's metadata service.
#[derive(Clone, Copy, Debug, Default)]
pub struct AddressGuard {
    pub allows_loopback: bool,
}

impl AddressGuard {
    /// Why the address may not be dialled, if it may not.
    pub fn refusal(self, address: IpAddr) -> Option<&'static str> {
        const AWS_METADATA: Ipv6Addr = Ipv6Addr::new(0xfd00, 0xec2, 0, 0, 0, 0, 0, 0x254);
        let address = address.to_canonical();
        let is_link_local = match address {
            IpAddr::V4(address) => address.is_link_local(),
            IpAddr::V6(address) => address.is_unicast_link_local() || address == AWS_METADATA,
        };
        if is_link_local {
            return Some("link-local and metadata addresses are never dialled");
        }
        let is_this_host = address.is_loopback() || address.is_unspecified();
        (is_this_host && !self.allows_loopback)
            .then_some("loopback addresses are dialled only when serving from files")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn link_local_is_never_allowed_and_loopback_only_from_files() {
        let allowed = |allows_loopback, text: &str| {
            AddressGuard { allows_loopback }.refusal(text.parse().unwrap()).is_none()
        };
        for text in ["169.254.169.254", "::ffff:169.254.0.1", "fe80::1", "fd00:ec2::254"] {
            assert!(!allowed(true, text), "{text}");
        }
        for text in ["127.0.0.2", "::1", "::ffff:127.0.0.1", "0.0.0.0", "::"] {
            assert!(allowed(true, text) && !allowed(false, text), "{text}");
        }
        assert!(allowed(false, "192.0.2.1"));
    }
}
