//! What a Gateway's new Service takes over from the Ingresses' Service.
//!
//! An installation whose load balancer is private, or open to few addresses, must not gain a public
//! one because somebody created a Gateway. Other settings are not copied, since many of them name an
//! address or a DNS record that only one load balancer can have.

use k8s_openapi::api::core::v1::{Service, ServiceSpec};
use kube::ResourceExt;

/// The annotations with which clouds are told who may reach a load balancer.
const REACH_ANNOTATIONS: [&str; 14] = [
    "cloud.google.com/load-balancer-type",
    "networking.gke.io/load-balancer-type",
    "oci-network-load-balancer.oraclecloud.com/internal",
    "service.beta.kubernetes.io/alibaba-cloud-loadbalancer-address-type",
    "service.beta.kubernetes.io/aws-load-balancer-internal",
    "service.beta.kubernetes.io/aws-load-balancer-scheme",
    "service.beta.kubernetes.io/aws-load-balancer-type",
    "service.beta.kubernetes.io/azure-allowed-ip-ranges",
    "service.beta.kubernetes.io/azure-load-balancer-internal",
    "service.beta.kubernetes.io/do-loadbalancer-allow-rules",
    "service.beta.kubernetes.io/do-loadbalancer-network",
    "service.beta.kubernetes.io/load-balancer-source-ranges",
    "service.beta.kubernetes.io/oci-load-balancer-internal",
    "service.beta.kubernetes.io/openstack-internal-load-balancer",
];

/// The start of a new Service of the type LoadBalancer.
pub(super) fn from_published(published: &Service) -> Service {
    let spec = published.spec.clone().unwrap_or_default();
    let spec = ServiceSpec {
        load_balancer_class: spec.load_balancer_class,
        load_balancer_source_ranges: spec.load_balancer_source_ranges,
        external_traffic_policy: spec.external_traffic_policy,
        ..ServiceSpec::default()
    };
    let mut service = Service { spec: Some(spec), ..Service::default() };
    let mut annotations = published.annotations().clone();
    annotations.retain(|name, _| REACH_ANNOTATIONS.contains(&name.as_str()));
    service.metadata.annotations = Some(annotations);
    service
}
