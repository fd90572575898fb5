//! Resolves a route's reference to a Service, and finds how the proxy must speak to its pods.

use std::sync::Arc;

use lodesman_objects::{
    FieldPath, Key, Kind, ObjectRef, PortRef, Protocol, Reason, ServicePort, gateway::Reference,
};
use lodesman_route::{BackendProtocol, Member};

use super::Compiler;
use crate::{
    gateway::{backend_tls, grants},
    shared::{names::new_backend, report::did_you_mean},
};

/// Why a reference cannot be used.
struct Unusable {
    /// The reason of the route's `ResolvedRefs` condition.
    reason: &'static str,
    message: String,
    help: Option<String>,
    missing: Option<ObjectRef>,
}

impl Unusable {
    fn new(reason: &'static str, message: String) -> Self {
        Self { reason, message, help: None, missing: None }
    }

    fn with_help(self, help: impl Into<String>) -> Self {
        Self { help: Some(help.into()), ..self }
    }
}

impl Compiler<'_> {
    /// A reference that cannot be used gives a member with a fault and no endpoints, and is reported
    /// with its `effect`.
    pub(super) fn member(
        &mut self,
        (route_id, is_stable): (u64, bool),
        target: &Reference,
        port: Option<u16>,
        field: &FieldPath,
        effect: &str,
    ) -> Member {
        let key = target.key(&self.route.meta.key);
        let port_ref = PortRef::Number(port.unwrap_or_default());
        let resolved = self.find_port(target, &key, port).and_then(|port| {
            let (store, backends) = (self.context.store, &mut *self.context.backends);
            let backend = backends.get_for(port.protocol, store, &key, &port_ref);
            let mut member = Member::new(route_id, backend, is_stable);
            self.set_protocol(&mut member, &key, &port, field)?;
            Ok(member)
        });
        resolved.unwrap_or_else(|Unusable { reason, message, help, missing }| {
            self.note_unresolved(reason, &message);
            let fault = Some(message.as_str().into());
            let found = match missing {
                // Services often arrive just after their routes, so that is no error.
                Some(_) => self.context.report.warn(field.clone(), message),
                None => self.context.report.error(field.clone(), message),
            };
            found.help = help.or_else(|| Some(effect.into()));
            found.reason = missing.map_or(Reason::FailsRequests, |it| Reason::Missing(it.into()));
            let backend = Arc::new(new_backend(&key, &port_ref, Vec::new()));
            Member { fault, ..Member::new(route_id, backend, is_stable) }
        })
    }

    /// The grant is checked before the Service is looked up, so that a message never tells whether
    /// something exists in a namespace that is closed to the route.
    fn find_port(
        &mut self,
        target: &Reference,
        key: &Key,
        port: Option<u16>,
    ) -> Result<ServicePort, Unusable> {
        let (store, from_files) = (self.context.store, self.context.options.from_files);
        let (kind, namespace) = (self.route.kind, &self.route.meta.key.namespace);
        if !target.is("", "Service") {
            let group = if target.group.is_empty() { "core" } else { &target.group };
            let message = format!("a {} of the group {group} cannot be a backend", target.kind);
            return Err(Unusable::new("InvalidKind", message).with_help("name a Service"));
        }
        if !grants::permits(store, (kind, namespace), Kind::Service, key) {
            let message = format!("no ReferenceGrant lets this route use the Service {key}");
            let help = format!("add one in {} for the {kind}s of {namespace}", key.namespace);
            return Err(Unusable::new("RefNotPermitted", message).with_help(help));
        }
        let need = ObjectRef::new(Kind::Service, key.clone());
        self.context.needs.push(need.clone());
        let not_found = |message| Unusable::new("BackendNotFound", message);
        let Some(service) = store.services.get(key) else {
            // In a cluster, this search would be repeated for each route that awaits its Service.
            let known = store.services.keys().take_while(|_| from_files);
            let known = known.filter(|it| it.namespace == key.namespace).map(|it| &*it.name);
            let mut known: Vec<_> = known.collect();
            known.sort_unstable();
            let (help, missing) = (did_you_mean(&key.name, known), Some(need));
            return Err(Unusable {
                help,
                missing,
                ..not_found(format!("there is no Service {key}"))
            });
        };
        let number =
            port.ok_or_else(|| not_found("a reference to a Service needs a port".into()))?;
        let protocol = if kind == Kind::UDPRoute { Protocol::Udp } else { Protocol::Tcp };
        if service.external_name.is_some() && !from_files {
            // It could name a Service in any namespace, which would get around ReferenceGrants.
            let message = format!("the Service {key} is of the type ExternalName");
            let help = "use a Service without a selector, and give it an EndpointSlice";
            return Err(Unusable::new("InvalidKind", message).with_help(help));
        }
        let found = service.ports.iter().find(|it| (it.port, it.protocol) == (number, protocol));
        let implied = || {
            let (name, target) = ("".into(), PortRef::Number(number));
            let port = ServicePort { name, port: number, target, protocol, app_protocol: None };
            service.external_name.is_some().then_some(port)
        };
        found.cloned().or_else(implied).ok_or_else(|| {
            let word = if protocol == Protocol::Udp { "UDP" } else { "TCP" };
            let unusable = not_found(format!("the Service {key} has no {word} port {number}"));
            match service.ports.iter().find(|it| it.target == PortRef::Number(number)) {
                Some(meant) if meant.protocol == protocol => {
                    unusable.with_help(format!("name the Service's own port, {}", meant.port))
                }
                _ => unusable,
            }
        })
    }

    /// Follows the port's `appProtocol` and its BackendTLSPolicy.
    fn set_protocol(
        &mut self,
        member: &mut Member,
        key: &Key,
        port: &ServicePort,
        field: &FieldPath,
    ) -> Result<(), Unusable> {
        let store = self.context.store;
        if let Some(fault) = self.context.backends.fault_for(port.protocol, store, &member.backend)
        {
            self.context.report.warn(field.clone(), fault).reason = Reason::FailsRequests;
        }
        if matches!(self.route.kind, Kind::TCPRoute | Kind::UDPRoute) {
            return Ok(());
        }
        let policies = backend_tls::targeting(store, key, &port.name);
        self.policies.extend(policies.iter().map(|policy| policy.meta.key.clone()));
        if let Some(policy) = policies.first() {
            self.context.needs.extend(backend_tls::needs(policy));
            match backend_tls::settings(policy, self.client, store, self.context.backends) {
                Ok(tls) => member.tls = Some(tls),
                Err(cause) => {
                    let name = &policy.meta.key;
                    let message =
                        format!("the BackendTLSPolicy {name} cannot be honoured: {cause}");
                    return Err(Unusable::new("UnsupportedProtocol", message));
                }
            }
        }
        let declared = port.app_protocol.as_deref().unwrap_or_default().to_ascii_lowercase();
        let expects_tls = matches!(&*declared, "https" | "grpcs" | "kubernetes.io/wss");
        if expects_tls && self.is_http() && member.tls.is_none() {
            let message = format!("the Service {key} expects TLS on port {}", port.port);
            let help = "add a BackendTLSPolicy, which says how its certificate is verified";
            return Err(Unusable::new("UnsupportedProtocol", message).with_help(help));
        }
        let is_http2 =
            matches!(&*declared, "kubernetes.io/h2c" | "h2c" | "http2" | "grpc" | "grpcs");
        member.protocol = match (self.route.kind, is_http2, member.tls.is_some()) {
            (Kind::GRPCRoute, _, false) => BackendProtocol::Grpc,
            (Kind::GRPCRoute, _, true) => BackendProtocol::Grpcs,
            (Kind::HTTPRoute, true, false) => BackendProtocol::H2c,
            (Kind::HTTPRoute, true, true) => BackendProtocol::H2,
            (_, _, false) => BackendProtocol::Http,
            (_, _, true) => BackendProtocol::Https,
        };
        Ok(())
    }
}
