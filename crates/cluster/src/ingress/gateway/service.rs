//! What a Gateway's Service looks like: how it is made from a Gateway, and what it exposes.
//!
//! The Service is the only record of the pod ports that the leader has picked. Every replica reads
//! them from there, and listens on them.

use std::{collections::BTreeMap, ops::Range};

use const_fnv1a_hash::fnv1a_hash_str_64;
use foldhash::HashSet;
use k8s_openapi::{
    api::core::v1::{Service, ServicePort},
    apimachinery::pkg::util::intstr::IntOrString,
};
use kube::ResourceExt;
use lodesman_compile::{ExposedPort, Exposure, WantedService};
use lodesman_objects::{Key, Name, Protocol};
use serde_json::{Map, Value, json};

use crate::ingress::addresses::of_service;

/// Its value tells the Services of two installations in one namespace apart.
pub(super) const OWNER_LABEL: &str = "lodesman/gateway-of";
const NAME_LABEL: &str = "gateway.networking.k8s.io/gateway-name";
const NAMESPACE_LABEL: &str = "lodesman/gateway-namespace";
/// `NAMESPACE/NAME`. A Gateway's name can be too long for the label.
const GATEWAY_ANNOTATION: &str = "lodesman/gateway";
const UID_ANNOTATION: &str = "lodesman/gateway-uid";
/// The keys that were copied from the Gateway, so that they can be told from other controllers'.
const COPIED_LABELS: &str = "lodesman/copied-labels";
const COPIED_ANNOTATIONS: &str = "lodesman/copied-annotations";

/// These lie below the ports that Linux gives to outgoing connections, and below node ports.
const POD_PORTS: Range<u16> = 20_000..30_000;
/// The longest name of a Service, and the longest value of a label.
const NAME_LIMIT: usize = 63;

pub(super) type Pairs = BTreeMap<String, String>;

/// How the Gateways' Services are made.
#[derive(Clone, Debug)]
pub struct GatewayServices {
    /// The proxies' namespace.
    pub namespace: String,
    pub election_id: String,
    /// The Services' `spec.type`.
    pub kind: String,
    /// The labels of the proxies' pods. Without them, the selector of `published` is used.
    pub selector: Option<BTreeMap<String, String>>,
    pub published: Option<Key>,
    /// The ports that flags have the proxies listen on.
    pub reserved_ports: Vec<u16>,
}

impl GatewayServices {
    /// The label selector that finds this installation's Services.
    pub(super) fn labels(&self) -> String {
        format!("{OWNER_LABEL}={}", label_value(&self.election_id))
    }

    pub(super) fn name_for(&self, gateway: &Key) -> String {
        name_for(gateway, &label_value(&self.election_id))
    }

    /// The Service as it should be. All that is not ours is kept from `stored`, or from the template
    /// of a new one. The pod ports that it picks are added to `taken`.
    pub(super) fn update(
        &self,
        stored: &Service,
        wanted: &WantedService,
        selector: &Pairs,
        taken: &mut HashSet<u16>,
    ) -> Result<Service, String> {
        let (gateway, mut service) = (&wanted.gateway, stored.clone());
        let (key, uid) = (&gateway.meta.key, gateway.meta.uid.as_deref().unwrap_or_default());
        service.metadata.name = Some(self.name_for(key));
        let earlier = |record| stored.annotations().get(record).map_or("", String::as_str);
        let labels = copy(&gateway.labels, earlier(COPIED_LABELS), service.labels_mut());
        let annotations = service.annotations_mut();
        let copied = copy(&gateway.annotations, earlier(COPIED_ANNOTATIONS), annotations);
        for (name, value) in [
            (GATEWAY_ANNOTATION, key.to_string()),
            (UID_ANNOTATION, uid.to_owned()),
            (COPIED_LABELS, labels),
            (COPIED_ANNOTATIONS, copied),
        ] {
            match value.is_empty() {
                true => annotations.remove(name),
                false => annotations.insert(name.into(), value),
            };
        }
        let ours = [
            (NAME_LABEL, &*key.name),
            (NAMESPACE_LABEL, &*key.namespace),
            (OWNER_LABEL, &*self.election_id),
        ];
        service.labels_mut().extend(ours.map(|(name, value)| (name.into(), label_value(value))));

        let spec = service.spec.get_or_insert_default();
        spec.type_ = Some(self.kind.clone());
        spec.selector = Some(selector.clone());
        let address = wanted.address.filter(|_| self.kind == "LoadBalancer");
        spec.load_balancer_ip = address.map(|address| address.to_string());
        let ports = spec.ports.get_or_insert_default();
        // A Service needs a port, so one whose Gateway has no valid listener keeps those it has.
        if !wanted.ports.is_empty() {
            let port = |&(protocol, number)| port_for(ports, uid, protocol, number, taken);
            *ports = wanted.ports.iter().map(port).collect::<Result<_, _>>()?;
        }
        if self.kind == "ClusterIP" {
            ports.iter_mut().for_each(|port| port.node_port = None);
        }
        Ok(service)
    }
}

/// The Gateway that a Service was made for. A copy under another name belongs to whoever made it.
pub(super) fn gateway_of(service: &Service) -> Option<Key> {
    let gateway = service.annotations().get(GATEWAY_ANNOTATION)?.parse().ok()?;
    let name = name_for(&gateway, service.labels().get(OWNER_LABEL)?);
    (service.metadata.name == Some(name)).then_some(gateway)
}

pub(super) fn exposure(service: Service) -> Option<(Key, Exposure)> {
    let gateway = gateway_of(&service)?;
    let gateway_uid = service.annotations().get(UID_ANNOTATION).map(|uid| uid.as_str().into());
    let exposed = |port: &ServicePort| {
        let number = u16::try_from(port.port).ok()?;
        Some(ExposedPort { protocol: protocol_of(port), port: number, pod_port: pod_port(port)? })
    };
    let ports = ports_of(&service).filter_map(exposed).collect();
    let mut addresses: Vec<Name> = of_service(service).into_iter().map(Name::from).collect();
    addresses.retain(|address| !matches!(&**address, "" | "None"));
    addresses.sort();
    addresses.dedup();
    Some((gateway, Exposure { gateway_uid, ports, addresses }))
}

pub(super) fn pod_ports(service: &Service) -> impl Iterator<Item = u16> {
    ports_of(service).filter_map(pod_port)
}

/// The merge patch from one version of a Service to the next. Unlike a replacement, it keeps the
/// fields of a newer Kubernetes that we do not know.
pub(super) fn patch(stored: &Service, updated: &Service) -> Value {
    let spec = |service: &Service| service.spec.clone().unwrap_or_default();
    let (before, after) = (spec(stored), spec(updated));
    let selectors = [before.selector, after.selector].map(Option::unwrap_or_default);
    json!({
        "metadata": {
            "resourceVersion": stored.metadata.resource_version,
            "labels": map_patch(stored.labels(), updated.labels()),
            "annotations": map_patch(stored.annotations(), updated.annotations()),
        },
        "spec": {
            "type": after.type_,
            "selector": map_patch(&selectors[0], &selectors[1]),
            "ports": after.ports,
            "loadBalancerIP": after.load_balancer_ip,
        },
    })
}

fn map_patch(before: &Pairs, after: &Pairs) -> Map<String, Value> {
    before.keys().chain(after.keys()).map(|key| (key.clone(), json!(after.get(key)))).collect()
}

/// Replaces the pairs that were copied `earlier` with those of `from`, and returns their keys.
fn copy(from: &[(Name, Name)], earlier: &str, to: &mut Pairs) -> String {
    to.retain(|key, _| !earlier.split(',').any(|copied| copied == key));
    let allowed =
        from.iter().filter(|(key, _)| !key.starts_with("lodesman/") && **key != *NAME_LABEL);
    to.extend(allowed.clone().map(|(key, value)| (key.to_string(), value.to_string())));
    allowed.map(|(key, _)| &**key).collect::<Vec<_>>().join(",")
}

/// A port that the Service already has keeps its pod port and its node port.
fn port_for(
    stored: &[ServicePort],
    uid: &str,
    protocol: Protocol,
    number: u16,
    taken: &mut HashSet<u16>,
) -> Result<ServicePort, String> {
    let word = if protocol == Protocol::Udp { "UDP" } else { "TCP" };
    let is_same =
        |port: &&ServicePort| port.port == i32::from(number) && protocol_of(port) == protocol;
    let mut port = stored.iter().find(is_same).cloned().unwrap_or_default();
    if pod_port(&port).is_none() {
        let start = fnv1a_hash_str_64(&format!("{uid}/{word}/{number}")) % POD_PORTS.len() as u64;
        let mut candidates = POD_PORTS.cycle().skip(start as usize).take(POD_PORTS.len());
        let free = candidates.find(|candidate| taken.insert(*candidate));
        let free = free.ok_or("the proxies have no port left from 20000 to 29999")?;
        port.target_port = Some(IntOrString::Int(free.into()));
    }
    port.name = Some(format!("{}-{number}", word.to_ascii_lowercase()));
    (port.port, port.protocol) = (number.into(), Some(word.into()));
    Ok(port)
}

fn ports_of(service: &Service) -> impl Iterator<Item = &ServicePort> {
    service.spec.iter().flat_map(|spec| &spec.ports).flatten()
}

fn pod_port(port: &ServicePort) -> Option<u16> {
    let Some(IntOrString::Int(number)) = port.target_port else { return None };
    u16::try_from(number).ok().filter(|number| POD_PORTS.contains(number))
}

fn protocol_of(port: &ServicePort) -> Protocol {
    match port.protocol.as_deref() {
        Some("UDP") => Protocol::Udp,
        Some("SCTP") => Protocol::Sctp,
        _ => Protocol::Tcp,
    }
}

/// The uid has no part in the name, so a Gateway that is restored from a backup keeps its address.
fn name_for(gateway: &Key, owner: &str) -> String {
    let stem = format!("gateway-{}", gateway.name.replace('.', "-"));
    with_hash(&stem, &format!("{owner}/{gateway}"))
}

fn label_value(text: &str) -> String {
    if text.len() <= NAME_LIMIT { text.to_owned() } else { with_hash(text, text) }
}

/// As much of `stem` as fits in a name, and then a hash that is the same in every release.
fn with_hash(stem: &str, identity: &str) -> String {
    let hash = fnv1a_hash_str_64(identity);
    let suffix = format!("-{:08x}", (hash >> 32) ^ (hash & 0xffff_ffff));
    format!("{}{suffix}", &stem[..stem.floor_char_boundary(NAME_LIMIT - suffix.len())])
}
