//! Services and their endpoints, from which the route compiler builds backends.

use std::{fmt, net::IpAddr};

use crate::{Key, Labels, Name};

/// The label of an EndpointSlice that names its Service.
pub const SERVICE_LABEL: &str = "kubernetes.io/service-name";

#[derive(Clone, Debug, PartialEq)]
pub struct Service {
    pub key: Key,
    pub uid: Option<Name>,
    pub ports: Box<[ServicePort]>,
    /// Set for a Service of type ExternalName.
    pub external_name: Option<Name>,
    pub cluster_ip: Option<IpAddr>,
    /// Empty if the Service has no selector.
    pub selector: Labels,
    /// `publishNotReadyAddresses`: its pods get traffic whether or not they are ready.
    pub publishes_unready: bool,
    /// The Service asks that requests stay in their zone, by `trafficDistribution` or by the
    /// annotation `topology-mode`.
    pub prefers_same_zone: bool,
}

impl Service {
    /// Whether a pod with these labels, in the same namespace, belongs to this Service.
    pub fn selects(&self, labels: &Labels) -> bool {
        self.external_name.is_none()
            && !self.selector.is_empty()
            && self.selector.iter().all(|(key, value)| labels.get(key) == Some(value))
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct ServicePort {
    /// Empty when the port has no name.
    pub name: Name,
    pub port: u16,
    /// Defaults to `port`.
    pub target: PortRef,
    pub protocol: Protocol,
    /// `appProtocol`, such as `kubernetes.io/h2c`.
    pub app_protocol: Option<Name>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum PortRef {
    Number(u16),
    Name(Name),
}

impl fmt::Display for PortRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(number) => number.fmt(f),
            Self::Name(name) => name.fmt(f),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Protocol {
    Tcp,
    Udp,
    Sctp,
}

/// The usable addresses of one EndpointSlice or Endpoints object.
#[derive(Clone, Debug, PartialEq)]
pub struct EndpointSet {
    pub key: Key,
    /// The Service in the same namespace that these addresses belong to.
    pub service: Name,
    pub ports: Box<[EndpointPort]>,
    /// The pods that a slice names and that are not shutting down, whether ready or not. The
    /// addresses of a canary's held pods are found here.
    pub pods: Box<[EndpointPod]>,
    /// Each address with a zone that it should serve. It is empty unless every endpoint of the slice
    /// has such a hint.
    pub zone_hints: Box<[(IpAddr, Name)]>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct EndpointPod {
    pub name: Name,
    pub address: IpAddr,
    /// The pod is ready, which includes its readiness gates.
    pub is_serving: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct EndpointPort {
    /// The name of the Service's port; empty when it has none.
    pub name: Name,
    /// A slice that lists no ports gets one entry without a number, which holds for any protocol.
    pub port: Option<u16>,
    pub protocol: Protocol,
    pub ready: Box<[IpAddr]>,
    /// Pods that are shutting down, and still pass their readiness probe.
    pub terminating: Box<[IpAddr]>,
}
