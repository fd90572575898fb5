//! The command-line flags that affect routing.

use jiff::Timestamp;
use lodesman_objects::{Key, Protocol};
use lodesman_route::Listener;

/// Most fields are the flag of the same name.
#[derive(Clone, Debug)]
pub struct Options {
    /// Objects come from files: an Ingress needs no class, and a backend may be on loopback.
    pub from_files: bool,
    pub controller_class: String,
    pub ingress_class: String,
    pub ingress_class_by_name: bool,
    pub watch_ingress_without_class: bool,
    /// `--gateway-controller-name`, which a GatewayClass names to make its Gateways ours.
    pub gateway_controller: String,
    pub annotations_prefix: String,
    /// An ExternalName under this domain is inside the cluster, so its certificate is not verified.
    pub cluster_domain: String,
    pub configmap: Option<Key>,
    pub default_ssl_certificate: Option<Key>,
    pub default_backend_service: Option<Key>,
    pub tcp_services: Option<Key>,
    pub udp_services: Option<Key>,
    pub enable_ssl_passthrough: bool,
    /// An Ingress with `spec.defaultBackend` is not served.
    pub disable_catch_all: bool,
    pub disable_external_names: bool,
    /// `--log-format json`, which also changes the default formats of the access log.
    pub logs_json: bool,
    /// The ports of the HTTP and HTTPS listeners. The proxy must be started with the same two.
    pub http_port: u16,
    pub https_port: u16,
    /// Tells the time, for warnings about certificates. By default none ever counts as expired.
    pub clock: fn() -> Timestamp,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            from_files: false,
            controller_class: "k8s.io/ingress-nginx".into(),
            ingress_class: "nginx".into(),
            ingress_class_by_name: false,
            watch_ingress_without_class: false,
            gateway_controller: "lodesman/gateway".into(),
            annotations_prefix: "nginx.ingress.kubernetes.io".into(),
            cluster_domain: "cluster.local".into(),
            configmap: None,
            default_ssl_certificate: None,
            default_backend_service: None,
            tcp_services: None,
            udp_services: None,
            enable_ssl_passthrough: false,
            disable_catch_all: false,
            disable_external_names: false,
            logs_json: false,
            http_port: 80,
            https_port: 443,
            clock: || Timestamp::MIN,
        }
    }
}

impl Options {
    /// The listeners that flags ask for.
    pub(super) fn listeners(&self) -> Vec<Listener> {
        vec![Listener::http(self.http_port), Listener::https(self.https_port)]
    }

    pub fn stream_maps(&self) -> impl Iterator<Item = (Protocol, &Key)> {
        let maps = [(Protocol::Tcp, &self.tcp_services), (Protocol::Udp, &self.udp_services)];
        maps.into_iter().filter_map(|(protocol, key)| Some((protocol, key.as_ref()?)))
    }
}
