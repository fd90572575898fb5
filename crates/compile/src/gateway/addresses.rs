//! Where a Gateway is reached: the addresses that it asks for and has, and the port of this process
//! that each of its listeners gets.

use std::net::IpAddr;

use lodesman_objects::{FieldPath, Name, Protocol, gateway::Gateway};
use lodesman_route::{Listener, ListenerProtocol};

use super::{exposure::Exposure, status::Condition};
use crate::{
    options::Options,
    shared::report::{Reporter, did_you_mean},
};

/// The type of address with which a Gateway asks to share the Ingresses' one.
const SHARED: &str = "lodesman/ingress";
const IP: &str = "IPAddress";

/// The API allows no more in a status.
const MOST_ADDRESSES: usize = 16;

/// The port of this process that serves a listener.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Binding {
    Own(u16),
    /// The Ingresses' listener of the same protocol.
    Shared(Sharing),
    /// The Gateway's Service does not have the port yet.
    Pending,
}

/// Why a listener is on a port of the Ingresses.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Sharing {
    /// Its Gateway asks for their address.
    Asked,
    /// It has the same port, and objects come from files. In a cluster it would not share.
    ByPort,
}

/// What the process and the cluster have for one Gateway.
pub(super) struct Network<'a> {
    pub options: &'a Options,
    pub gateway: &'a Gateway,
    pub exposure: Option<&'a Exposure>,
    pub ingress_addresses: &'a [Name],
    /// The listeners that are not any Gateway's.
    pub own_listeners: &'a [Listener],
}

pub(super) fn is_sharing(gateway: &Gateway) -> bool {
    gateway.addresses.iter().any(|address| *address.kind == *SHARED)
}

/// The IP address that the Gateway's Service asks for. A Service can ask for only one.
pub(super) fn requested(gateway: &Gateway) -> Option<IpAddr> {
    let addresses = gateway.addresses.iter().filter(|address| *address.kind == *IP);
    addresses.filter_map(|address| address.value.parse().ok()).next()
}

pub(super) fn transport(protocol: ListenerProtocol) -> Protocol {
    if protocol == ListenerProtocol::Udp { Protocol::Udp } else { Protocol::Tcp }
}

/// The Accepted condition of a Gateway that asks for a type of address that Lodesman cannot give.
pub(super) fn refusal(gateway: &Gateway, report: &mut Reporter) -> Option<Condition> {
    let mut addresses = gateway.addresses.iter().enumerate();
    let (index, address) = addresses.find(|(_, it)| ![IP, SHARED].contains(&&*it.kind))?;
    let message = format!("the address type {:?} is not supported", address.kind);
    report.error(field(index).field("type"), &message).help =
        did_you_mean(&address.kind, [IP, SHARED]).or_else(|| Some(format!("use {IP} or {SHARED}")));
    Some(Condition::unmet("Accepted", "UnsupportedAddress", message))
}

impl Network<'_> {
    pub fn addresses(&self) -> &[Name] {
        let all = match is_sharing(self.gateway) {
            true => self.ingress_addresses,
            false => self.exposure.map_or(&[][..], |exposure| &exposure.addresses),
        };
        &all[..all.len().min(MOST_ADDRESSES)]
    }

    /// The Programmed condition of a Gateway that lacks an address.
    pub fn lack(&self, report: &mut Reporter) -> Option<Condition> {
        let asked = self.gateway.addresses.iter().enumerate();
        let mut asked = asked.filter(|(_, it)| *it.kind == *IP && !it.value.is_empty());
        if self.options.from_files {
            for (index, _) in asked {
                let message = "from files, listeners bind their ports without regard to this";
                report.warn(field(index), message).help = Some("it counts in a cluster".into());
            }
            return None;
        }
        let has = |wanted: &str| {
            let wanted = wanted.parse::<IpAddr>().ok();
            wanted.is_some() && self.addresses().iter().any(|it| it.parse().ok() == wanted)
        };
        let holder = match is_sharing(self.gateway) {
            true => "the Ingresses' Service",
            false => "the Gateway's Service",
        };
        if let Some((index, address)) = asked.find(|(_, address)| !has(&address.value)) {
            let message = format!("{holder} does not have the address {}", address.value);
            let help =
                "a Service asks for one address, which its load balancer must be able to give";
            report.warn(field(index), &message).help = Some(help.into());
            return Some(Condition::unmet("Programmed", "AddressNotUsable", message));
        }
        self.addresses().is_empty().then(|| {
            // Every new Gateway passes through this state, so it is no cause for a warning.
            let message = format!("{holder} has no address yet");
            Condition::unmet("Programmed", "AddressNotAssigned", message)
        })
    }

    /// Where a listener is served, or why its port cannot be had.
    pub fn bind(&self, protocol: ListenerProtocol, port: u16) -> Result<Binding, String> {
        let (public, local) = match protocol {
            ListenerProtocol::Http => (Some(80), Some(self.options.http_port)),
            ListenerProtocol::Https => (Some(443), Some(self.options.https_port)),
            ListenerProtocol::Tcp | ListenerProtocol::Udp => (None, None),
        };
        let is_on_their_port = self.options.from_files && local == Some(port);
        if is_sharing(self.gateway) {
            let fits = public == Some(port) || is_on_their_port;
            return fits.then_some(Binding::Shared(Sharing::Asked)).ok_or_else(|| {
                "the Ingresses' address has only port 80 for HTTP, and 443 for HTTPS and TLS".into()
            });
        }
        if is_on_their_port {
            return Ok(Binding::Shared(Sharing::ByPort));
        }
        // A port that is taken here would be free in a cluster, so `ports` only warns of that.
        if self.options.from_files {
            return Ok(Binding::Own(port));
        }
        let wanted = (transport(protocol), port);
        let mut exposed = self.exposure.iter().flat_map(|exposure| &exposure.ports);
        let local = match exposed.find(|it| (it.protocol, it.port) == wanted) {
            Some(exposed) => exposed.pod_port,
            None => return Ok(Binding::Pending),
        };
        let mut taken = self.own_listeners.iter().map(|it| (transport(it.id.protocol), it.id.port));
        match taken.any(|it| it == (wanted.0, local)) {
            true => Err(format!("a flag, or a TCP or UDP service, has the proxy's port {local}")),
            false => Ok(Binding::Own(local)),
        }
    }
}

fn field(index: usize) -> FieldPath {
    FieldPath::root("spec").field("addresses").index(index)
}
