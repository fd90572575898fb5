//! Converts GatewayClasses, Gateways and ListenerSets.

use std::{collections::BTreeMap, net::IpAddr, sync::Arc};

use super::{GATEWAY, SECRET, meta, syntax};
use crate::{
    Convert, Key, Kind, Name, Object,
    convert::{FieldRef, Findings, names},
    gateway::{
        Address, ClientValidation, GROUP, Gateway, GatewayClass, GatewayObject, Listener,
        ListenerProtocol, ListenerSet, ListenerTls, Namespaces, api,
    },
    intern,
};

const MAX_LISTENERS: usize = 64;

impl Convert for api::GatewayClass {
    const AS: Kind = Kind::GatewayClass;
    const IS_ALWAYS_KEPT: bool = true;

    fn to_object(self, key: Key, findings: &mut Findings) -> Object {
        let api::GatewayClassSpec { controller_name: name, description, parameters_ref } =
            self.spec;
        let at = FieldRef::SPEC;
        findings.sized(at.field("description"), &description, 0..=64);
        Object::Gateway(GatewayObject::Class(Arc::new(GatewayClass {
            meta: meta(key, &self.metadata),
            controller: findings.text(
                at.field("controllerName"),
                "controller name",
                &name,
                syntax::prefixed,
            ),
            parameters: parameters_ref
                .map(|found| findings.object_reference(at.field("parametersRef"), &found, None)),
        })))
    }
}

impl Convert for api::Gateway {
    const AS: Kind = Kind::Gateway;
    const IS_ALWAYS_KEPT: bool = true;

    fn to_object(self, key: Key, findings: &mut Findings) -> Object {
        let (spec, at) = (&self.spec, FieldRef::SPEC);
        let (class, class_at) = (&spec.gateway_class_name, at.field("gatewayClassName"));
        let (infrastructure, tls) = (at.field("infrastructure"), at.field("tls"));
        let api::Infrastructure { labels, annotations, parameters_ref } = &spec.infrastructure;
        findings.infrastructure(infrastructure, &spec.infrastructure);
        let client_certificate = spec.tls.backend.client_certificate_ref.as_ref().map(|found| {
            findings.object_reference(
                tls.field("backend").field("clientCertificateRef"),
                found,
                SECRET,
            )
        });
        let (frontend, frontend_at) = (spec.tls.frontend.as_ref(), tls.field("frontend"));
        let per_port = frontend.map_or(&[][..], |frontend| &frontend.per_port);
        let allowed = &spec.allowed_listeners.namespaces;
        let sources = ["None", "Same", "All", "Selector"];
        Object::Gateway(GatewayObject::Gateway(Arc::new(Gateway {
            meta: meta(key, &self.metadata),
            class_name: findings.text(class_at, "class name", class, syntax::object_name),
            listeners: findings.listeners(at.field("listeners"), &spec.listeners),
            addresses: findings.addresses(at.field("addresses"), &spec.addresses),
            allowed_listeners: findings.namespaces(at.field("allowedListeners"), allowed, &sources),
            labels: pairs(labels),
            annotations: pairs(annotations),
            parameters: (parameters_ref.as_ref()).map(|found| {
                findings.local_reference(infrastructure.field("parametersRef"), found)
            }),
            client_certificate,
            validation: frontend.and_then(|found| {
                findings.client_tls(frontend_at.field("default"), &found.default)
            }),
            port_validation: findings.per_port(frontend_at.field("perPort"), per_port),
            is_default: findings.is_all(at.field("defaultScope"), spec.default_scope.as_deref()),
        })))
    }
}

impl Convert for api::ListenerSet {
    const AS: Kind = Kind::ListenerSet;
    const IS_ALWAYS_KEPT: bool = true;

    fn to_object(self, key: Key, findings: &mut Findings) -> Object {
        let (spec, at) = (&self.spec, FieldRef::SPEC);
        Object::Gateway(GatewayObject::ListenerSet(Arc::new(ListenerSet {
            meta: meta(key, &self.metadata),
            parent: findings.object_reference(at.field("parentRef"), &spec.parent_ref, GATEWAY),
            listeners: findings.listeners(at.field("listeners"), &spec.listeners),
        })))
    }
}

fn pairs(map: &BTreeMap<String, String>) -> Box<[(Name, Name)]> {
    map.iter().map(|(key, value)| (intern::name(key), intern::name(value))).collect()
}

impl Findings {
    fn listeners(&mut self, at: FieldRef, found: &[api::Listener]) -> Box<[Listener]> {
        let listeners = self.list(at, found, 1..=MAX_LISTENERS, Self::listener);
        self.unique(at, Some("name"), found, |it| Some(&it.name).filter(|name| !name.is_empty()));
        for (index, (listener, at)) in at.each(&listeners).enumerate().take(MAX_LISTENERS) {
            let is_same = |other: &&Listener| {
                (other.port, &other.protocol, &other.hostname)
                    == (listener.port, &listener.protocol, &listener.hostname)
            };
            if let Some(Listener { name, .. }) = listeners[..index].iter().find(is_same) {
                self.error(
                    at,
                    format!("listener {name:?} has the same port, protocol and hostname"),
                );
            }
        }
        listeners
    }

    fn listener(&mut self, at: FieldRef, found: &api::Listener) -> Listener {
        let protocol = self.listener_protocol(at.field("protocol"), &found.protocol);
        let tls = found.tls.as_ref().map(|tls| self.listener_tls(at.field("tls"), tls));
        let (word, is_port_only) = (&found.protocol, matches!(&*found.protocol, "TCP" | "UDP"));
        match (&protocol, &tls) {
            (ListenerProtocol::Http | ListenerProtocol::Tcp | ListenerProtocol::Udp, Some(_)) => {
                self.error(at.field("tls"), format!("the protocol {word} takes no `tls`"))
                    .help("the protocols with TLS are HTTPS and TLS")
            }
            (ListenerProtocol::Https, Some(tls)) if tls.is_passthrough => self
                .error(at.field("tls").field("mode"), "the protocol HTTPS needs the mode Terminate")
                .help("to pass TLS through, use the protocol TLS and a TLSRoute"),
            (ListenerProtocol::Tls, None) => self
                .error(at.field("protocol"), "the protocol TLS needs `tls`")
                .help("set `tls.mode` to Passthrough or Terminate"),
            _ => {}
        }
        if is_port_only && found.hostname.is_some() {
            self.error(at.field("hostname"), format!("the protocol {word} takes no hostname"));
        }
        let hostname = (found.hostname.as_deref())
            .map(|name| self.text(at.field("hostname"), "hostname", name, syntax::hostname));
        let (allowed, allowed_at) = (&found.allowed_routes, at.field("allowedRoutes"));
        let sources = ["Same", "All", "Selector"];
        Listener {
            name: self.text(at.field("name"), "name", &found.name, names::subdomain),
            hostname: hostname.unwrap_or_default(),
            port: self.port_number(at.field("port"), found.port.unwrap_or(0)),
            protocol,
            tls,
            allowed_namespaces: self.namespaces(allowed_at, &allowed.namespaces, &sources),
            allowed_kinds: self.list(
                allowed_at.field("kinds"),
                &allowed.kinds,
                0..=8,
                |findings, at, it| {
                    findings.group_and_kind(at, (&it.group, &it.kind), Some((GROUP, "")))
                },
            ),
        }
    }

    /// The CRDs allow protocols that they do not define. The route compiler refuses those.
    fn listener_protocol(&mut self, at: FieldRef, word: &str) -> ListenerProtocol {
        match word {
            "HTTP" => ListenerProtocol::Http,
            "HTTPS" => ListenerProtocol::Https,
            "TLS" => ListenerProtocol::Tls,
            "TCP" => ListenerProtocol::Tcp,
            "UDP" => ListenerProtocol::Udp,
            _ => ListenerProtocol::Other(self.text(at, "protocol", word, syntax::protocol)),
        }
    }

    fn listener_tls(&mut self, at: FieldRef, found: &api::ListenerTls) -> ListenerTls {
        let mode = found.mode.as_deref().unwrap_or("Terminate");
        self.word(at.field("mode"), mode, &["Terminate", "Passthrough"]);
        let (certificates, list) = (&found.certificate_refs, at.field("certificateRefs"));
        if mode == "Terminate" && certificates.is_empty() && found.options.is_empty() {
            self.error(list, "the mode Terminate needs `certificateRefs`");
        }
        ListenerTls {
            is_passthrough: mode == "Passthrough",
            certificates: self.list(list, certificates, 0..=64, |findings, at, found| {
                findings.object_reference(at, found, SECRET)
            }),
            options: self.options(at.field("options"), &found.options),
        }
    }

    /// Converts the `namespaces` under `at`. The first of `sources` is the default of `from`.
    fn namespaces(
        &mut self,
        at: FieldRef,
        found: &api::Namespaces,
        sources: &[&str],
    ) -> Namespaces {
        let at = at.field("namespaces");
        let from = found.from.as_deref().unwrap_or(sources[0]);
        if self.word(at.field("from"), from, sources).is_none() {
            return Namespaces::None;
        }
        match (from, &found.selector) {
            ("Selector", None) => self
                .warning(at.field("from"), "there is no selector, so no namespace is allowed")
                .help("add `selector`, or use `from: All`"),
            ("Selector", Some(_)) | (_, None) => {}
            (_, Some(_)) => self
                .warning(at.field("selector"), format!("the selector is ignored: `from` is {from}"))
                .help("use `from: Selector`"),
        }
        match from {
            "Same" => Namespaces::Same,
            "All" => Namespaces::All,
            "Selector" => (self.selector(found.selector.as_ref(), at.field("selector")))
                .map_or(Namespaces::None, Namespaces::Selected),
            _ => Namespaces::None,
        }
    }

    fn addresses(&mut self, at: FieldRef, found: &[api::Address]) -> Box<[Address]> {
        const TYPES: [&str; 3] = ["IPAddress", "Hostname", "NamedAddress"];
        let addresses = self.list(at, found, 0..=16, |findings, at, found| {
            let kind = found.r#type.as_deref().unwrap_or("IPAddress");
            if syntax::prefixed(kind).is_err() {
                findings.word(at.field("type"), kind, &TYPES);
            }
            let at = at.field("value");
            match (kind, found.value.as_deref()) {
                ("IPAddress", Some(text)) if text.parse::<IpAddr>().is_err() => findings
                    .error(at, format!("{text:?} is not an IP address"))
                    .help("leave the value out to ask for any address"),
                ("Hostname", Some(text)) => {
                    _ = findings.text(at, "hostname", text, syntax::hostname)
                }
                (_, text) => _ = findings.sized(at, text.unwrap_or_default(), 0..=253),
            }
            let value = intern::name(found.value.as_deref().unwrap_or_default());
            Address { kind: intern::name(kind), value }
        });
        for kind in &TYPES[..2] {
            self.unique(at, Some("value"), &addresses, |address| {
                (*address.kind == **kind && !address.value.is_empty()).then_some(&address.value)
            });
        }
        addresses
    }

    fn infrastructure(&mut self, at: FieldRef, found: &api::Infrastructure) {
        let (labels, annotations) = (at.field("labels"), at.field("annotations"));
        self.count(labels, found.labels.len(), 0..=8);
        for (key, value) in &found.labels {
            self.text(labels.field(key), "label key", key, names::label_key);
            self.text(labels.field(key), "label value", value, names::label_value);
        }
        self.count(annotations, found.annotations.len(), 0..=16);
        for (key, value) in &found.annotations {
            self.text(annotations.field(key), "annotation key", key, names::label_key);
            self.sized(annotations.field(key), value, 0..=4096);
        }
    }

    fn per_port(
        &mut self,
        at: FieldRef,
        found: &[api::PortTls],
    ) -> Box<[(u16, Option<ClientValidation>)]> {
        self.unique(at, Some("port"), found, |each| each.port);
        self.list(at, found, 0..=64, |findings, at, each| {
            let port = findings.port_number(at.field("port"), each.port.unwrap_or(0));
            (port, findings.client_tls(at.field("tls"), &each.tls))
        })
    }

    fn client_tls(
        &mut self,
        at: FieldRef,
        found: &Option<api::ClientTls>,
    ) -> Option<ClientValidation> {
        if found.is_none() {
            self.error(at, "this field is required")
                .help("give it a `validation`, or write {} to ask clients for no certificate");
        }
        let (found, at) = (found.as_ref()?.validation.as_ref()?, at.field("validation"));
        let mode = found.mode.as_deref().unwrap_or("AllowValidOnly");
        self.word(at.field("mode"), mode, &["AllowValidOnly", "AllowInsecureFallback"]);
        let (authorities, at) = (&found.ca_certificate_refs, at.field("caCertificateRefs"));
        Some(ClientValidation {
            authorities: self.list(at, authorities, 1..=16, |findings, at, found| {
                findings.object_reference(at, found, None)
            }),
            is_optional: mode == "AllowInsecureFallback",
        })
    }
}
