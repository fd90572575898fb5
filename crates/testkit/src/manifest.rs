//! Builders for the Kubernetes objects that tests need.

use std::collections::BTreeMap;
use std::net::SocketAddr;

use serde_json::{Value, json};

use crate::{Backend, Certificate, HOST};

/// Objects that are applied and deleted together. The first one gives them their identity.
pub trait Manifest {
    fn objects(&self) -> Vec<Value>;

    /// One `List` in JSON, which both Lodesman and kubectl read.
    fn render(&self) -> String {
        format!("{:#}\n", json!({"apiVersion": "v1", "kind": "List", "items": self.objects()}))
    }
}

/// Any other object, written with `json!`.
impl Manifest for Value {
    fn objects(&self) -> Vec<Value> {
        vec![self.clone()]
    }
}

impl Manifest for Backend {
    fn objects(&self) -> Vec<Value> {
        Service::new(self.name()).endpoint(self.address()).objects()
    }
}

/// An Ingress of class `nginx` with one host, whose backends are Services' port 80.
#[derive(Clone)]
pub struct Ingress {
    metadata: Value,
    class: Option<String>,
    host: Option<String>,
    paths: Vec<Value>,
    secret: Option<String>,
    default_backend: Option<String>,
}

impl Ingress {
    /// An Ingress for [`HOST`] with no paths yet.
    pub fn new(name: &str) -> Self {
        Self {
            metadata: metadata(name),
            class: Some("nginx".to_owned()),
            host: Some(HOST.to_owned()),
            paths: Vec::new(),
            secret: None,
            default_backend: None,
        }
    }

    /// An Ingress named after `service` that sends it all of [`HOST`].
    pub fn to(service: &str) -> Self {
        Self::new(service).prefix("/", service)
    }

    pub fn namespace(mut self, namespace: &str) -> Self {
        self.metadata["namespace"] = namespace.into();
        self
    }

    pub fn host(mut self, host: &str) -> Self {
        self.host = Some(host.to_owned());
        self
    }

    /// Sets or removes `spec.ingressClassName`.
    pub fn class(mut self, class: Option<&str>) -> Self {
        self.class = class.map(From::from);
        self
    }

    pub fn any_host(mut self) -> Self {
        self.host = None;
        self
    }

    pub fn prefix(self, path: &str, service: &str) -> Self {
        self.path("Prefix", path, service)
    }

    pub fn path(mut self, path_type: &str, path: &str, service: &str) -> Self {
        self.paths.push(json!({"path": path, "pathType": path_type, "backend": backend(service)}));
        self
    }

    /// A name without a `/` stands under `nginx.ingress.kubernetes.io/`.
    pub fn annotation(mut self, name: &str, value: &str) -> Self {
        let prefix = if name.contains('/') { "" } else { "nginx.ingress.kubernetes.io/" };
        self.metadata["annotations"][format!("{prefix}{name}")] = value.into();
        self
    }

    /// Serves the host with the certificate in `secret`.
    pub fn tls(mut self, secret: &str) -> Self {
        self.secret = Some(secret.to_owned());
        self
    }

    /// Sets `spec.defaultBackend`.
    pub fn default_backend(mut self, service: &str) -> Self {
        self.default_backend = Some(service.to_owned());
        self
    }
}

impl Manifest for Ingress {
    fn objects(&self) -> Vec<Value> {
        let mut spec = json!({});
        if let Some(class) = &self.class {
            spec["ingressClassName"] = json!(class);
        }
        if !self.paths.is_empty() {
            spec["rules"] = json!([{"http": {"paths": self.paths}}]);
            if let Some(host) = &self.host {
                spec["rules"][0]["host"] = json!(host);
            }
        }
        if let Some(secret) = &self.secret {
            spec["tls"] = json!([{"hosts": self.host.as_slice(), "secretName": secret}]);
        }
        if let Some(service) = &self.default_backend {
            spec["defaultBackend"] = backend(service);
        }
        vec![json!({
            "apiVersion": "networking.k8s.io/v1", "kind": "Ingress",
            "metadata": self.metadata, "spec": spec,
        })]
    }
}

pub struct IngressClass {
    pub name: &'static str,
    pub controller: &'static str,
}

impl IngressClass {
    /// The class that Lodesman serves unless told otherwise.
    pub const NGINX: Self = Self { name: "nginx", controller: "k8s.io/ingress-nginx" };
}

impl Manifest for IngressClass {
    fn objects(&self) -> Vec<Value> {
        vec![json!({
            "apiVersion": "networking.k8s.io/v1", "kind": "IngressClass",
            "metadata": {"name": self.name}, "spec": {"controller": self.controller},
        })]
    }
}

/// A Service with port 80, named `http`, and its endpoints.
#[derive(Clone)]
pub struct Service {
    metadata: Value,
    endpoints: Vec<(SocketAddr, bool)>,
}

impl Service {
    pub fn new(name: &str) -> Self {
        Self { metadata: metadata(name), endpoints: Vec::new() }
    }

    pub fn namespace(mut self, namespace: &str) -> Self {
        self.metadata["namespace"] = namespace.into();
        self
    }

    pub fn endpoint(mut self, address: SocketAddr) -> Self {
        self.endpoints.push((address, true));
        self
    }

    pub fn unready_endpoint(mut self, address: SocketAddr) -> Self {
        self.endpoints.push((address, false));
        self
    }
}

impl Manifest for Service {
    fn objects(&self) -> Vec<Value> {
        let name = self.metadata["name"].as_str().unwrap();
        let mut objects = vec![json!({
            "apiVersion": "v1", "kind": "Service", "metadata": self.metadata,
            "spec": {"ports": [{"name": "http", "port": 80, "targetPort": "http"}]},
        })];
        // A slice has one port number, and backends on loopback differ only by port.
        for (index, (address, ready)) in self.endpoints.iter().enumerate() {
            objects.push(json!({
                "apiVersion": "discovery.k8s.io/v1", "kind": "EndpointSlice",
                "metadata": {
                    "name": format!("{name}-{index}"),
                    "namespace": self.metadata["namespace"],
                    "labels": {"kubernetes.io/service-name": name},
                },
                "addressType": if address.is_ipv4() { "IPv4" } else { "IPv6" },
                "ports": [{"name": "http", "port": address.port(), "protocol": "TCP"}],
                "endpoints": [{"addresses": [address.ip()], "conditions": {"ready": ready}}],
            }));
        }
        objects
    }
}

/// A Service of type ExternalName, whose port 80 leads to `port` of `host`.
pub fn external_name(name: &str, host: &str, port: u16) -> Value {
    json!({
        "apiVersion": "v1", "kind": "Service", "metadata": metadata(name),
        "spec": {
            "type": "ExternalName", "externalName": host,
            "ports": [{"port": 80, "targetPort": port}],
        },
    })
}

/// A TLS Secret.
pub struct Secret(Value);

impl Secret {
    pub fn tls(name: &str, certificate: &Certificate) -> Self {
        Self::from_pem(name, &certificate.pem(), &certificate.key_pem())
    }

    pub fn from_pem(name: &str, certificate: &str, key: &str) -> Self {
        Self(json!({
            "apiVersion": "v1", "kind": "Secret", "metadata": metadata(name),
            "type": "kubernetes.io/tls", "stringData": {"tls.crt": certificate, "tls.key": key},
        }))
    }

    pub fn namespace(mut self, namespace: &str) -> Self {
        self.0["metadata"]["namespace"] = namespace.into();
        self
    }
}

impl Manifest for Secret {
    fn objects(&self) -> Vec<Value> {
        self.0.objects()
    }
}

/// The controller's ConfigMap.
#[derive(Clone, Default)]
pub struct ConfigMap(BTreeMap<String, String>);

impl ConfigMap {
    /// The value for `--configmap`.
    pub const REFERENCE: &str = "default/settings";

    pub fn set(mut self, key: &str, value: &str) -> Self {
        self.0.insert(key.to_owned(), value.to_owned());
        self
    }
}

impl Manifest for ConfigMap {
    fn objects(&self) -> Vec<Value> {
        vec![json!({
            "apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata("settings"),
            "data": self.0,
        })]
    }
}

fn metadata(name: &str) -> Value {
    json!({"name": name, "namespace": "default"})
}

fn backend(service: &str) -> Value {
    json!({"service": {"name": service, "port": {"number": 80}}})
}
