//! Converts a Service, and validates its ports. The rules for port names also apply to endpoints.

use std::{collections::HashSet, net::IpAddr, sync::Arc};

use k8s_openapi::{api::core::v1 as api, apimachinery::pkg::util::intstr::IntOrString};

use super::{Convert, Findings, child, each, names};
use crate::{FieldPath, Key, Kind, Name, Object, PortRef, Protocol, Service, ServicePort, intern};

const TOPOLOGY_MODE: &str = "service.kubernetes.io/topology-mode";

impl Convert for api::Service {
    const AS: Kind = Kind::Service;

    fn to_object(self, key: Key, findings: &mut Findings) -> Object {
        let spec = self.spec.unwrap_or_default();
        let at = |name| FieldPath::root("spec").field(name);
        let types = [
            ("ClusterIP", false),
            ("NodePort", false),
            ("LoadBalancer", false),
            ("ExternalName", true),
        ];
        let is_external = findings.choose(at("type"), spec.type_.as_deref(), types);
        let external_name = is_external.then(|| {
            let name = spec.external_name.unwrap_or_default();
            let relative = name.strip_suffix('.').unwrap_or(&name);
            findings.check(|| at("externalName"), relative, names::subdomain);
            Name::from(name)
        });

        let is_headless = spec.cluster_ip.as_deref() == Some("None");
        let cluster_ip = (spec.cluster_ip.filter(|text| !is_headless && !text.is_empty()))
            .and_then(|text| findings.address(|| at("clusterIP"), &text));

        let count = spec.ports.as_ref().map_or(0, Vec::len);
        if count == 0 && !is_external && !is_headless {
            findings.error(at("ports"), "at least one port is required");
        }
        let mut names = PortNames::among(count);
        let mut numbers = HashSet::new();
        let ports = each(spec.ports, &at("ports"), |found, field| {
            let port = findings.port(child(&field, "port"), found.port);
            let protocol = findings.protocol(&field, found.protocol.as_deref());
            if port != 0 && !numbers.insert((port, protocol)) {
                findings.error(child(&field, "port"), format!("port {port} is listed twice"));
            }
            let target = target(found.target_port, child(&field, "targetPort"), findings);
            ServicePort {
                name: names.admit(found.name, &field, findings),
                port,
                target: target.unwrap_or(PortRef::Number(port)),
                protocol,
                app_protocol: found.app_protocol.as_deref().map(intern::name),
            }
        });
        let selector = spec.selector.into_iter().flatten().collect();
        let publishes_unready = spec.publish_not_ready_addresses == Some(true);
        let mode = self.metadata.annotations.as_ref().and_then(|all| all.get(TOPOLOGY_MODE));
        let prefers_same_zone = mode.is_some_and(|mode| mode.eq_ignore_ascii_case("auto"))
            || matches!(
                spec.traffic_distribution.as_deref(),
                Some("PreferClose" | "PreferSameZone")
            );
        let uid = self.metadata.uid.map(Name::from);
        Object::Service(Arc::new(Service {
            key,
            uid,
            ports,
            external_name,
            cluster_ip,
            selector,
            publishes_unready,
            prefers_same_zone,
        }))
    }
}

fn target(port: Option<IntOrString>, field: FieldPath, findings: &mut Findings) -> Option<PortRef> {
    match port? {
        IntOrString::Int(0) => None,
        IntOrString::Int(number) => Some(PortRef::Number(findings.port(field, number))),
        IntOrString::String(name) if name.is_empty() => None,
        IntOrString::String(name) => {
            findings.check(|| field, &name, names::port);
            Some(PortRef::Name(name.into()))
        }
    }
}

/// Checks that the ports of one object have distinct names. A Service's port is matched to its
/// endpoints' port by name.
pub(super) struct PortNames {
    required: bool,
    taken: HashSet<Name>,
}

impl PortNames {
    pub fn among(count: usize) -> Self {
        Self { required: count > 1, taken: HashSet::new() }
    }

    pub fn admit(
        &mut self,
        name: Option<String>,
        port: &FieldPath,
        findings: &mut Findings,
    ) -> Name {
        let name = Name::from(name.unwrap_or_default());
        let field = || child(port, "name");
        if name.is_empty() {
            if self.required {
                findings.error(field(), "each of several ports needs a name");
            }
        } else if self.taken.insert(name.clone()) {
            findings.check(field, &name, names::label);
        } else {
            findings.error(field(), format!("two ports are named {name:?}"));
        }
        name
    }
}

impl Findings {
    pub(super) fn protocol(&mut self, port: &FieldPath, word: Option<&str>) -> Protocol {
        let choices = [("TCP", Protocol::Tcp), ("UDP", Protocol::Udp), ("SCTP", Protocol::Sctp)];
        self.choose(child(port, "protocol"), word, choices)
    }

    pub(super) fn address(
        &mut self,
        field: impl FnOnce() -> FieldPath,
        text: &str,
    ) -> Option<IpAddr> {
        let address = text.parse().ok();
        if address.is_none() {
            self.error(field(), format!("{text:?} is not an IP address"));
        }
        address
    }
}
