//! Compiles TCP and UDP services into listeners, from the two ConfigMaps that flags name.

use std::sync::Arc;

use lodesman_objects::{FieldPath, Key, Kind, ObjectRef, PortRef, Protocol};
use lodesman_route::{Listener, ListenerId, ListenerProtocol, StreamService};

use super::Router;
use crate::shared::{
    backends::resolve_for,
    findings::Stage,
    names::{new_backend, port_ref, service_key},
    report::Reporter,
};

impl Router {
    pub(super) fn streams_need(&self, object: &ObjectRef) -> bool {
        match object.kind {
            Kind::ConfigMap => self.options.stream_maps().any(|(_, key)| *key == object.key),
            Kind::Service | Kind::Endpoints => {
                let mut services = self.own_listeners.iter().flat_map(|it| &it.service);
                services.any(|each| service_key(&each.backend) == object.key)
            }
            _ => false,
        }
    }

    /// Returns whether the listeners differ. They do not when only endpoints have changed.
    pub(super) fn compile_streams(&mut self) -> bool {
        let (mut listeners, mut diagnostics) = (self.options.listeners(), Vec::new());
        for (protocol, key) in self.options.stream_maps() {
            let mut report = Reporter::new(Kind::ConfigMap, key);
            let map = self.store.config_maps.get(key);
            if map.is_none() {
                report.warn(FieldPath::default(), "a flag names it, but it does not exist");
            }
            for (port, target) in map.iter().flat_map(|map| &map.data) {
                listeners.extend(self.stream(protocol, port, target, &mut report));
            }
            diagnostics.append(&mut report.diagnostics);
        }
        let of_snippets = self.add_snippet_listeners(&mut listeners);
        diagnostics.extend(of_snippets.into_iter().flat_map(|report| report.diagnostics));
        listeners.sort_by_key(|listener| listener.id);
        listeners.dedup_by_key(|listener| listener.id);
        self.findings.replace(Stage::Streams, diagnostics);
        let differs = self.own_listeners != listeners;
        self.own_listeners = listeners;
        differs
    }

    fn stream(
        &self,
        protocol: Protocol,
        port: &str,
        target: &str,
        report: &mut Reporter,
    ) -> Option<Listener> {
        let field = FieldPath::root("data").field(port);
        let Some(port) = port.parse().ok().filter(|port| *port != 0) else {
            report.error(field, "expected a port from 1 to 65535 as the key");
            return None;
        };
        let id = match protocol {
            Protocol::Udp => ListenerId { protocol: ListenerProtocol::Udp, port },
            _ => ListenerId { protocol: ListenerProtocol::Tcp, port },
        };
        let earlier = self.own_listeners.iter().find(|listener| listener.id == id);
        let earlier = earlier.and_then(|listener| listener.service.as_ref());
        let mut service = parse(protocol, target.trim()).or_else(|| {
            let options = if protocol == Protocol::Tcp { "[:PROXY][:PROXY]" } else { "" };
            let message = format!("expected NAMESPACE/SERVICE:PORT{options}, found {target:?}");
            report.error(field.clone(), message).help =
                earlier.map(|_| "its last good value stays in force".into());
            earlier.cloned()
        })?;
        if let Some(earlier) = earlier.filter(|it| it.backend.is_same_port(&service.backend)) {
            service.backend = earlier.backend.clone();
        }
        let (backend, guard) = (&service.backend, self.table.address_guard);
        let found =
            resolve_for(protocol, &self.store, &service_key(backend), &port_ref(backend), guard);
        backend.set_endpoints(found.unwrap_or_else(|fault| {
            report.warn(field, fault).help = Some("nothing is sent to it".into());
            Vec::new().into()
        }));
        Some(Listener { id, service: Some(service), servers: None })
    }
}

fn parse(protocol: Protocol, target: &str) -> Option<StreamService> {
    let mut parts = target.split(':');
    let service: Key = parts.next().filter(|name| name.contains('/'))?.parse().ok()?;
    let name = parts.next().filter(|name| !name.is_empty())?;
    let service_port = name.parse().map_or_else(|_| PortRef::Name(name.into()), PortRef::Number);
    let mut flag = || match parts.next() {
        None | Some("") => Some(false),
        Some(word) => {
            (word.eq_ignore_ascii_case("PROXY") && protocol == Protocol::Tcp).then_some(true)
        }
    };
    let (expects_proxy_header, sends_proxy_header) = (flag()?, flag()?);
    let backend = Arc::new(new_backend(&service, &service_port, Vec::new()));
    let service = StreamService { backend, expects_proxy_header, sends_proxy_header };
    parts.next().is_none().then_some(service)
}
