//! Converts EndpointSlices and the older Endpoints to one type, which lists the usable addresses of
//! each port.

use std::{net::IpAddr, sync::Arc};

use k8s_openapi::api::{core::v1 as core, discovery::v1 as discovery};

use super::{Convert, Findings, child, each, service::PortNames};
use crate::{
    EndpointPod, EndpointPort, EndpointSet, FieldPath, Key, Kind, Name, Object, Protocol,
    SERVICE_LABEL, intern,
};

impl Convert for discovery::EndpointSlice {
    const AS: Kind = Kind::EndpointSlice;

    fn to_object(self, key: Key, findings: &mut Findings) -> Object {
        let service = self.metadata.labels.and_then(|mut labels| labels.remove(SERVICE_LABEL));
        if service.is_none() {
            findings
                .warning(FieldPath::root("metadata").field("labels"), "no Service owns this slice")
                .help(format!("name one in the label {SERVICE_LABEL}"));
        }
        let endpoints = self.endpoints.unwrap_or_default();
        let pods = endpoints.iter().filter_map(named_pod).collect();
        let zone_hints = zone_hints(&endpoints).unwrap_or_default().into();
        let (ready, terminating) = match family(&self.address_type, findings) {
            Some(family) => usable_addresses(endpoints, family, findings),
            None => Default::default(),
        };
        // Unlike a Service, a slice may leave one of several ports unnamed.
        let mut names = PortNames::among(1);
        let ports = each(self.ports, &FieldPath::root("ports"), |found, field| {
            Some(EndpointPort {
                name: names.admit(found.name, &field, findings),
                protocol: findings.protocol(&field, found.protocol.as_deref()),
                port: Some(findings.port(field.field("port"), found.port?)),
                ready: ready.as_slice().into(),
                terminating: terminating.as_slice().into(),
            })
        });
        let mut ports: Vec<_> = ports.into_iter().flatten().collect();
        if ports.is_empty() {
            let (name, ready, terminating) = ("".into(), ready.into(), terminating.into());
            ports.push(EndpointPort {
                name,
                port: None,
                protocol: Protocol::Tcp,
                ready,
                terminating,
            });
        }
        Object::EndpointSlice(Arc::new(EndpointSet {
            key,
            service: service.unwrap_or_default().into(),
            ports: ports.into(),
            pods,
            zone_hints,
        }))
    }
}

impl Convert for core::Endpoints {
    const AS: Kind = Kind::Endpoints;

    fn to_object(self, key: Key, findings: &mut Findings) -> Object {
        let subsets = each(self.subsets, &FieldPath::root("subsets"), |subset, field| {
            let ready = each(subset.addresses, &child(&field, "addresses"), |address, field| {
                endpoint_address(&address.ip, field.field("ip"), findings)
            });
            let mut names = PortNames::among(subset.ports.as_ref().map_or(0, Vec::len));
            each(subset.ports, &field.field("ports"), |found, field| EndpointPort {
                name: names.admit(found.name, &field, findings),
                protocol: findings.protocol(&field, found.protocol.as_deref()),
                port: Some(findings.port(field.field("port"), found.port)),
                ready: ready.iter().flatten().copied().collect(),
                terminating: Box::default(),
            })
        });
        let ports = subsets.into_iter().flatten().collect();
        Object::Endpoints(Arc::new(EndpointSet {
            service: key.name.clone(),
            key,
            ports,
            pods: Box::default(),
            zone_hints: Box::default(),
        }))
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Family {
    V4,
    V6,
}

fn family(address_type: &str, findings: &mut Findings) -> Option<Family> {
    let field = FieldPath::root("addressType");
    match address_type {
        "" => findings.error(field, "an addressType is required").help("use IPv4 or IPv6"),
        "FQDN" => findings
            .warning(field, "addresses of type FQDN get no traffic")
            .help("use a Service of type ExternalName"),
        word => {
            let choices = [("IPv4", Family::V4), ("IPv6", Family::V6)];
            return Some(findings.choose(field, Some(word), choices));
        }
    }
    None
}

/// The pod behind an endpoint, unless it is shutting down. A bad address is reported elsewhere.
fn named_pod(endpoint: &discovery::Endpoint) -> Option<EndpointPod> {
    let target = endpoint
        .target_ref
        .as_ref()
        .filter(|it| it.kind.as_deref().is_none_or(|kind| kind == "Pod"))?;
    let conditions = endpoint.conditions.clone().unwrap_or_default();
    (conditions.terminating != Some(true)).then_some(EndpointPod {
        name: target.name.as_deref()?.into(),
        address: endpoint.addresses.first()?.parse().ok()?,
        is_serving: conditions.ready != Some(false) && conditions.serving != Some(false),
    })
}

/// `None` if an endpoint has no hint. Kubernetes is then adding or withdrawing them, and following
/// only some would overload those pods.
fn zone_hints(endpoints: &[discovery::Endpoint]) -> Option<Vec<(IpAddr, Name)>> {
    let mut hints = Vec::new();
    for endpoint in endpoints {
        let zones = endpoint.hints.as_ref()?.for_zones.as_ref().filter(|it| !it.is_empty())?;
        for address in endpoint.addresses.iter().filter_map(|text| text.parse::<IpAddr>().ok()) {
            hints.extend(zones.iter().map(|zone| (address, intern::name(&zone.name))));
        }
    }
    Some(hints)
}

/// The addresses of the ready pods, and of those that are terminating but still serving.
fn usable_addresses(
    endpoints: Vec<discovery::Endpoint>,
    family: Family,
    findings: &mut Findings,
) -> (Vec<IpAddr>, Vec<IpAddr>) {
    let (mut ready, mut terminating) = (Vec::new(), Vec::new());
    each(endpoints, &FieldPath::root("endpoints"), |endpoint, field| {
        let field = field.field("addresses");
        if endpoint.addresses.is_empty() {
            findings.error(field.clone(), "at least one address is required");
        }
        let addresses = each(endpoint.addresses, &field, |text, field| {
            let address = endpoint_address(&text, field.clone(), findings)?;
            if address.is_ipv4() != (family == Family::V4) {
                findings.error(field, format!("{address} is not of this slice's addressType"));
            }
            Some(address)
        });
        let conditions = endpoint.conditions.unwrap_or_default();
        if conditions.ready != Some(false) {
            ready.extend(addresses.into_iter().flatten());
        } else if conditions.terminating == Some(true) && conditions.serving != Some(false) {
            terminating.extend(addresses.into_iter().flatten());
        }
    });
    (ready, terminating)
}

/// Parses an endpoint's address. Unlike the API server we accept loopback, because that is where
/// the backends are when Lodesman runs from files on one machine.
fn endpoint_address(text: &str, field: FieldPath, findings: &mut Findings) -> Option<IpAddr> {
    let address = findings.address(|| field.clone(), text)?;
    let is_link_local = match address.to_canonical() {
        IpAddr::V4(address) => address.is_link_local(),
        IpAddr::V6(address) => address.is_unicast_link_local(),
    };
    if is_link_local || address.to_canonical().is_unspecified() {
        let class = if is_link_local { "a link-local" } else { "the unspecified" };
        findings.error(field, format!("{address} is {class} address, which no endpoint may have"));
    }
    Some(address)
}
