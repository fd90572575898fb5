//! Converts Ingresses and IngressClasses, and validates their hosts, paths and backends.
//! Annotations stay text here: the route compiler parses them.

use std::{net::IpAddr, sync::Arc};

use k8s_openapi::api::networking::v1 as api;

use super::{Convert, Findings, KUBECTL_COPY, child, each, names};
use crate::{
    Backend, FieldPath, Ingress, IngressClass, IngressPath, IngressRule, IngressTls, Key, Kind,
    Name, Object, PathType, PortRef,
};

impl Convert for api::Ingress {
    const AS: Kind = Kind::Ingress;

    fn to_object(self, key: Key, findings: &mut Findings) -> Object {
        let spec = self.spec.unwrap_or_default();
        let at = |name| FieldPath::root("spec").field(name);
        if spec.default_backend.is_none() && spec.rules.as_ref().is_none_or(Vec::is_empty) {
            findings.error(FieldPath::root("spec"), "an Ingress needs rules or a default backend");
        }
        let class_name = spec.ingress_class_name.filter(|name| !name.is_empty());
        if let Some(name) = &class_name {
            findings.check(|| at("ingressClassName"), name, names::subdomain);
        }
        let annotations = self.metadata.annotations.into_iter().flatten();
        Object::Ingress(Arc::new(Ingress {
            key,
            uid: self.metadata.uid.map(Name::from),
            created: self.metadata.creation_timestamp.map(|time| time.0),
            annotations: annotations
                .filter(|(name, _)| name != KUBECTL_COPY)
                .map(|(name, value)| (name.into(), value.into()))
                .collect(),
            class_name: class_name.map(Name::from),
            default_backend: (spec.default_backend)
                .and_then(|found| backend(found, at("defaultBackend"), findings)),
            rules: each(spec.rules, &at("rules"), |found, field| rule(found, &field, findings)),
            tls: each(spec.tls, &at("tls"), |found, field| tls(found, &field, findings)),
        }))
    }
}

impl Convert for api::IngressClass {
    const AS: Kind = Kind::IngressClass;

    fn to_object(self, key: Key, findings: &mut Findings) -> Object {
        let controller = self.spec.and_then(|spec| spec.controller).unwrap_or_default();
        if controller.is_empty() {
            findings
                .error(FieldPath::root("spec").field("controller"), "a controller is required")
                .help("for example k8s.io/ingress-nginx");
        }
        Object::IngressClass(Arc::new(IngressClass { key, controller: controller.into() }))
    }
}

fn rule(rule: api::IngressRule, field: &FieldPath, findings: &mut Findings) -> IngressRule {
    let host = match rule.host.unwrap_or_default() {
        name if name.is_empty() => Name::default(),
        name if name.parse::<IpAddr>().is_ok() => {
            findings
                .error(child(field, "host"), format!("{name} is an IP address, not a DNS name"))
                .help("leave the host out to match every request");
            Name::default()
        }
        name => host(&name, child(field, "host"), findings),
    };
    let field = child(field, "http").field("paths");
    let paths = rule.http.map(|http| http.paths);
    if paths.as_ref().is_some_and(Vec::is_empty) {
        findings.error(field.clone(), "at least one path is required");
    }
    IngressRule { host, paths: each(paths, &field, |found, field| path(found, &field, findings)) }
}

fn host(name: &str, field: FieldPath, findings: &mut Findings) -> Name {
    let lower = name.to_ascii_lowercase();
    match names::host(&lower) {
        Err(help) => findings.error(field, format!("{name:?} is not a valid host")).help(help),
        Ok(()) if lower != name => findings
            .warning(field, "the API server would refuse a host with capitals")
            .help(format!("it is read as {lower} here")),
        Ok(()) => {}
    }
    lower.into()
}

fn path(path: api::HTTPIngressPath, field: &FieldPath, findings: &mut Findings) -> IngressPath {
    if path.path_type.is_empty() {
        findings
            .warning(
                child(field, "pathType"),
                "the API server would refuse a path with no pathType",
            )
            .help("it is read as ImplementationSpecific here");
    }
    let types = [
        ("ImplementationSpecific", PathType::ImplementationSpecific),
        ("Exact", PathType::Exact),
        ("Prefix", PathType::Prefix),
    ];
    let path_type = findings.choose(child(field, "pathType"), Some(&path.path_type), types);
    let text = path.path.unwrap_or_default();
    if let Some(problem) = path_problem(&text, path_type) {
        findings.error(child(field, "path"), format!("path {text:?} {problem}"));
    }
    IngressPath {
        path: if text.is_empty() { "/".into() } else { text.into() },
        path_type,
        backend: backend(path.backend, child(field, "backend"), findings),
    }
}

fn path_problem(path: &str, path_type: PathType) -> Option<String> {
    let is_free_form = path_type == PathType::ImplementationSpecific;
    if !(path.starts_with('/') || is_free_form && path.is_empty()) {
        return Some("must start with /".into());
    }
    if is_free_form { None } else { names::path_problem(path) }
}

fn backend(
    backend: api::IngressBackend,
    field: FieldPath,
    findings: &mut Findings,
) -> Option<Backend> {
    let service = match (backend.service, backend.resource) {
        (Some(service), None) => service,
        (None, Some(_)) => return None,
        (Some(_), Some(_)) => {
            findings.error(field, "a backend is a Service or a resource, not both");
            return None;
        }
        (None, None) => {
            findings.error(field, "this backend names no Service").help(
                "networking.k8s.io/v1 has service.name and service.port; \
                 v1beta1 has serviceName and servicePort",
            );
            return None;
        }
    };
    let field = field.field("service");
    findings.check(|| child(&field, "name"), &service.name, names::label);
    let field = field.field("port");
    let api::ServiceBackendPort { name, number } = service.port.unwrap_or_default();
    let port = match (name.filter(|name| !name.is_empty()), number.filter(|number| *number != 0)) {
        (None, Some(number)) => PortRef::Number(findings.port(field.field("number"), number)),
        (Some(name), None) => {
            findings.check(|| field.field("name"), &name, names::port);
            PortRef::Name(name.into())
        }
        (Some(_), Some(_)) => {
            findings.error(field, "give the port's name or its number, not both");
            return None;
        }
        (None, None) => {
            findings.error(field, "a port name, or a number from 1 to 65535, is required");
            return None;
        }
    };
    Some(Backend { service: service.name.into(), port })
}

fn tls(tls: api::IngressTLS, field: &FieldPath, findings: &mut Findings) -> IngressTls {
    let secret = tls.secret_name.filter(|name| !name.is_empty());
    // This is only a warning, because the API server lets an existing Ingress keep such a name.
    if let Some(name) = &secret
        && let Err(help) = names::subdomain(name)
    {
        let message = format!("{name:?} is not a valid name for a Secret");
        findings.warning(child(field, "secretName"), message).help(help);
    }
    let hosts = each(tls.hosts, &child(field, "hosts"), |name, field| host(&name, field, findings));
    IngressTls { hosts, secret: secret.map(Name::from) }
}
