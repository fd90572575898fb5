//! How a Gateway is reached in a cluster. The router says which Service each Gateway wants, and is
//! told what that Service has been given.

use std::{net::IpAddr, sync::Arc};

use lodesman_objects::{Name, Protocol, gateway::Gateway};

/// What a Gateway's Service has now.
#[derive(Clone, Debug, PartialEq)]
pub struct Exposure {
    /// The Gateway that the Service was made for. A later one of the same name does not get it.
    pub gateway_uid: Option<Name>,
    pub ports: Vec<ExposedPort>,
    /// IP addresses and host names.
    pub addresses: Vec<Name>,
}

/// A port of a Gateway's Service, and the port of the proxies that it leads to.
#[derive(Clone, Debug, PartialEq)]
pub struct ExposedPort {
    pub protocol: Protocol,
    pub port: u16,
    pub pod_port: u16,
}

/// The Service that a Gateway should have.
#[derive(Clone, Debug, PartialEq)]
pub struct WantedService {
    pub gateway: Arc<Gateway>,
    /// Sorted. This is empty if no listener has a protocol that Lodesman serves.
    pub ports: Vec<(Protocol, u16)>,
    /// The first IP address that the Gateway asks for.
    pub address: Option<IpAddr>,
}
