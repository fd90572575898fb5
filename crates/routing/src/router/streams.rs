//! TCP and UDP services, from the two ConfigMaps that flags name.

use std::sync::Arc;

use lodesman_objects::{FieldPath, Key, Kind, ObjectRef, PortRef, Protocol};

use super::{Router, backends::resolve_for, findings::Step};
use crate::{Backend, Options, report::Report};

#[derive(Clone, Debug)]
pub struct StreamService {
    pub protocol: Protocol,
    /// The port that is listened on.
    pub port: u16,
    pub backend: Arc<Backend>,
    pub expects_proxy_header: bool,
    pub sends_proxy_header: bool,
}

impl Router {
    pub(super) fn streams_need(&self, object: &ObjectRef) -> bool {
        match object.kind {
            Kind::ConfigMap => self.options.stream_maps().any(|(_, key)| *key == object.key),
            Kind::Service | Kind::Endpoints => {
                self.table.streams.iter().any(|each| each.backend.service == object.key)
            }
            _ => false,
        }
    }

    /// The table is left alone when only endpoints differ.
    pub(super) fn compile_streams(&mut self) {
        let (mut services, mut diagnostics) = (Vec::new(), Vec::new());
        for (protocol, key) in self.options.stream_maps() {
            let mut report = Report::new(Kind::ConfigMap, key);
            let map = self.store.config_maps.get(key);
            if map.is_none() {
                report.warn(FieldPath::default(), "a flag names it, but it does not exist");
            }
            for (port, target) in map.iter().flat_map(|map| &map.data) {
                services.extend(self.stream(protocol, port, target, &mut report));
            }
            diagnostics.append(&mut report.diagnostics);
        }
        services.sort_by_key(|each: &StreamService| (each.protocol, each.port));
        services.dedup_by_key(|each| (each.protocol, each.port));
        if *self.table.streams != *services {
            Arc::make_mut(&mut self.table).streams = services.into();
        }
        self.findings.replace(Step::Streams, diagnostics);
    }

    fn stream(
        &self,
        protocol: Protocol,
        port: &str,
        target: &str,
        report: &mut Report,
    ) -> Option<StreamService> {
        let field = FieldPath::root("data").field(port);
        let Some(port) = port.parse().ok().filter(|port| *port != 0) else {
            report.error(field, "expected a port from 1 to 65535 as the key");
            return None;
        };
        let earlier = self.table.stream(protocol, port);
        let mut service = parse(protocol, port, target.trim()).or_else(|| {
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
        let found = resolve_for(protocol, &self.store, &backend.service, &backend.port, guard);
        backend.set_endpoints(found.unwrap_or_else(|fault| {
            report.warn(field, fault).help = Some("nothing is sent to it".into());
            Vec::new().into()
        }));
        Some(service)
    }
}

impl Options {
    pub fn stream_maps(&self) -> impl Iterator<Item = (Protocol, &Key)> {
        let maps = [(Protocol::Tcp, &self.tcp_services), (Protocol::Udp, &self.udp_services)];
        maps.into_iter().filter_map(|(protocol, key)| Some((protocol, key.as_ref()?)))
    }
}

impl PartialEq for StreamService {
    fn eq(&self, other: &Self) -> bool {
        let rest =
            |it: &Self| (it.protocol, it.port, it.expects_proxy_header, it.sends_proxy_header);
        Arc::ptr_eq(&self.backend, &other.backend) && rest(self) == rest(other)
    }
}

fn parse(protocol: Protocol, port: u16, target: &str) -> Option<StreamService> {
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
    let backend = Arc::new(Backend::new(service, service_port, Vec::new()));
    let service =
        StreamService { protocol, port, backend, expects_proxy_header, sends_proxy_header };
    parts.next().is_none().then_some(service)
}
