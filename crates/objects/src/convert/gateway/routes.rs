//! Converts the five kinds of routes to one [`Route`], and checks how a rule's parts fit together.

use std::{net::IpAddr, slice, sync::Arc, time::Duration};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use super::{GATEWAY, SERVICE, meta, syntax};
use crate::{
    Convert, Key, Kind, Object,
    convert::{FieldRef, Findings, KUBECTL_COPY},
    gateway::{
        BackendRef, Filter, GatewayObject, ParentRef, PathMatch, PathModifier, Redirect, Retry,
        Route, Rule, api,
    },
    intern,
};

const RULES: FieldRef = FieldRef::Field(&FieldRef::SPEC, "rules");
const HOSTNAMES: FieldRef = FieldRef::Field(&FieldRef::SPEC, "hostnames");
const MAX_PARENTS: usize = 32;

/// What the specs of all routes have in common.
struct Parts<'a> {
    parents: &'a [api::ParentRef],
    hostnames: &'a [String],
    defaults: Option<String>,
    rules: Box<[Rule]>,
}

impl Convert for api::HttpRoute {
    const AS: Kind = Kind::HTTPRoute;
    const IS_ALWAYS_KEPT: bool = true;

    fn to_object(self, key: Key, findings: &mut Findings) -> Object {
        let api::HttpRouteSpec { parent_refs, hostnames, rules, use_default_gateways } = self.spec;
        let rules = rules.unwrap_or_else(|| vec![api::HttpRule::default()]);
        let rules = findings.list(RULES, &rules, 1..=16, Findings::http_rule);
        let (parents, hostnames, defaults) = (&*parent_refs, &*hostnames, use_default_gateways);
        findings.route(Self::AS, key, &self.metadata, Parts { parents, hostnames, defaults, rules })
    }
}

impl Convert for api::GrpcRoute {
    const AS: Kind = Kind::GRPCRoute;
    const IS_ALWAYS_KEPT: bool = true;

    fn to_object(self, key: Key, findings: &mut Findings) -> Object {
        let api::GrpcRouteSpec { parent_refs, hostnames, rules, use_default_gateways } = self.spec;
        let rules = findings.list(RULES, &rules, 0..=16, Findings::grpc_rule);
        let (parents, hostnames, defaults) = (&*parent_refs, &*hostnames, use_default_gateways);
        findings.route(Self::AS, key, &self.metadata, Parts { parents, hostnames, defaults, rules })
    }
}

impl Convert for api::TlsRoute {
    const AS: Kind = Kind::TLSRoute;
    const IS_ALWAYS_KEPT: bool = true;

    fn to_object(self, key: Key, findings: &mut Findings) -> Object {
        let api::TlsRouteSpec { parent_refs, hostnames, rules, use_default_gateways } = self.spec;
        let rules = findings.list(RULES, &rules, 1..=16, Findings::stream_rule);
        let (parents, hostnames, defaults) = (&*parent_refs, &*hostnames, use_default_gateways);
        findings.route(Self::AS, key, &self.metadata, Parts { parents, hostnames, defaults, rules })
    }
}

impl Convert for api::TcpRoute {
    const AS: Kind = Kind::TCPRoute;
    const IS_ALWAYS_KEPT: bool = true;

    fn to_object(self, key: Key, findings: &mut Findings) -> Object {
        findings.port_route(Self::AS, key, &self.metadata, self.spec)
    }
}

impl Convert for api::UdpRoute {
    const AS: Kind = Kind::UDPRoute;
    const IS_ALWAYS_KEPT: bool = true;

    fn to_object(self, key: Key, findings: &mut Findings) -> Object {
        findings.port_route(Self::AS, key, &self.metadata, self.spec)
    }
}

/// Checks what the versions after v1alpha2 added. It applies only to files, because a cluster
/// serves as v1 even the routes that it accepted as v1alpha2.
pub(crate) fn check_current_route(route: &Route, findings: &mut Findings) {
    if matches!(route.kind, Kind::TLSRoute | Kind::TCPRoute | Kind::UDPRoute) {
        findings.count(RULES, route.rules.len(), 1..=1);
    }
    if route.kind != Kind::TLSRoute {
        return;
    }
    if route.hostnames.is_empty() {
        findings.error(HOSTNAMES, "a TLSRoute needs at least one hostname");
    }
    for (name, at) in HOSTNAMES.each(&route.hostnames) {
        if name.parse::<IpAddr>().is_ok() {
            findings.error(at, format!("{name} is an IP address, not a DNS name"));
        }
    }
}

impl Findings {
    fn port_route(
        &mut self,
        kind: Kind,
        key: Key,
        metadata: &ObjectMeta,
        spec: api::PortRouteSpec,
    ) -> Object {
        let rules = self.list(RULES, &spec.rules, 1..=16, Self::stream_rule);
        let (parents, defaults) = (&*spec.parent_refs, spec.use_default_gateways);
        self.route(kind, key, metadata, Parts { parents, hostnames: &[], defaults, rules })
    }

    fn route(&mut self, kind: Kind, key: Key, metadata: &ObjectMeta, parts: Parts) -> Object {
        let Parts { parents, hostnames, defaults, rules } = parts;
        let matches: usize = rules.iter().map(|rule| rule.matches.len()).sum();
        if matches > 128 {
            self.error(RULES, format!("the rules have {matches} matches, and the limit is 128"));
        }
        // Only the experimental CRDs refuse a repeated name.
        for (index, (rule, at)) in RULES.each(&rules).enumerate().take(16) {
            if rule.name.is_some() && rules[..index].iter().any(|other| other.name == rule.name) {
                self.warning(at.field("name"), "an earlier rule has this name too");
            }
        }
        let most = if kind == Kind::TLSRoute { 1024 } else { 16 };
        let hostnames = self.list(HOSTNAMES, hostnames, 0..=most, |findings, at, name| {
            findings.text(at, "hostname", name, syntax::hostname)
        });
        let annotations = (metadata.annotations.iter().flatten())
            .filter(|(name, _)| *name != KUBECTL_COPY)
            .map(|(name, value)| (intern::name(name), intern::name(value)));
        let at = FieldRef::SPEC;
        Object::Gateway(GatewayObject::Route(Arc::new(Route {
            kind,
            meta: meta(key, metadata),
            annotations: annotations.collect(),
            parents: self.parents(at.field("parentRefs"), parents),
            hostnames,
            rules,
            uses_default_gateways: self.is_all(at.field("useDefaultGateways"), defaults.as_deref()),
        })))
    }

    fn parents(&mut self, at: FieldRef, found: &[api::ParentRef]) -> Box<[ParentRef]> {
        let parents = self.list(at, found, 0..=MAX_PARENTS, |findings, at, found| {
            let api::ParentRef { group, kind, namespace, name, section_name, port } = found;
            ParentRef {
                target: findings.target(at, (group, kind), (namespace, name), GATEWAY),
                section: findings.section(at.field("sectionName"), section_name),
                port: port.map(|port| findings.port_number(at.field("port"), port)),
            }
        });
        for (index, (parent, at)) in at.each(&parents).enumerate().take(MAX_PARENTS) {
            if parents[..index].iter().any(|earlier| overlap(earlier, parent)) {
                self.error(at, format!("{:?} is already a parent", parent.target.name))
                    .help("to name a parent twice, give each entry a different sectionName");
            }
        }
        parents
    }

    fn http_rule(&mut self, at: FieldRef, found: &api::HttpRule) -> Rule {
        let any = api::HttpMatch::default();
        let matches = found.matches.as_deref().unwrap_or(slice::from_ref(&any));
        let (timeouts, written) = (at.field("timeouts"), &found.timeouts);
        let rule = Rule {
            name: self.section(at.field("name"), &found.name),
            matches: self.list(at.field("matches"), matches, 0..=64, Self::http_match),
            filters: self.filters(at.field("filters"), &found.filters),
            backends: self.list(
                at.field("backendRefs"),
                &found.backend_refs,
                0..=16,
                Self::backend,
            ),
            request_timeout: self.duration(timeouts.field("request"), &written.request),
            backend_timeout: self
                .duration(timeouts.field("backendRequest"), &written.backend_request),
            retry: found.retry.as_ref().map(|retry| Box::new(self.retry(at.field("retry"), retry))),
            has_session_persistence: found.session_persistence.is_some(),
        };
        if let (Some(request), Some(backend)) = (rule.request_timeout, rule.backend_timeout)
            && !request.is_zero()
            && backend > request
        {
            let message = "backendRequest cannot be longer than request, which includes it";
            self.error(timeouts.field("backendRequest"), message);
        }
        self.check_filters(at, &rule);
        rule
    }

    /// Checks that a rule's filters suit its matches and backends.
    fn check_filters(&mut self, at: FieldRef, rule: &Rule) {
        if !rule.backends.is_empty()
            && rule.filters.iter().any(|it| matches!(it, Filter::Redirect(_)))
        {
            self.error(at.field("backendRefs"), "a rule that redirects cannot have backendRefs")
                .help("remove them, or use a URLRewrite filter to change the path for the backend");
        }
        if matches!(&*rule.matches, [only] if matches!(only.path, PathMatch::Prefix(_))) {
            return;
        }
        let mut check = |owner: FieldRef, filters: &[Filter]| {
            for (filter, at) in owner.field("filters").each(filters) {
                let (body, path) = match filter {
                    Filter::Redirect(Redirect { path, .. }) => ("requestRedirect", path),
                    Filter::Rewrite { path, .. } => ("urlRewrite", path),
                    _ => continue,
                };
                if let Some(PathModifier::Prefix(_)) = path {
                    let message = "ReplacePrefixMatch needs exactly one match, of type PathPrefix";
                    self.error(at.field(body).field("path"), message)
                        .help("give each prefix a rule of its own, or use ReplaceFullPath");
                }
            }
        };
        check(at, &rule.filters);
        for (backend, at) in at.field("backendRefs").each(&rule.backends) {
            check(at, &backend.filters);
        }
    }

    fn grpc_rule(&mut self, at: FieldRef, found: &api::GrpcRule) -> Rule {
        Rule {
            name: self.section(at.field("name"), &found.name),
            matches: self.list(at.field("matches"), &found.matches, 0..=64, Self::grpc_match),
            filters: self.filters(at.field("filters"), &found.filters),
            backends: self.list(
                at.field("backendRefs"),
                &found.backend_refs,
                0..=16,
                Self::backend,
            ),
            has_session_persistence: found.session_persistence.is_some(),
            ..Rule::default()
        }
    }

    fn stream_rule(&mut self, at: FieldRef, found: &api::StreamRule) -> Rule {
        let backends = at.field("backendRefs");
        for (_, at) in backends.each(&found.backend_refs).filter(|(it, _)| !it.filters.is_empty()) {
            self.error(at.field("filters"), format!("a {} has no filters", self.reference.kind));
        }
        Rule {
            name: self.section(at.field("name"), &found.name),
            backends: self.list(backends, &found.backend_refs, 1..=16, Self::backend),
            ..Rule::default()
        }
    }

    fn backend(&mut self, at: FieldRef, found: &api::BackendRef) -> BackendRef {
        let api::BackendRef { group, kind, namespace, name, port, weight, filters } = found;
        let target = self.target(at, (group, kind), (namespace, name), SERVICE);
        BackendRef {
            port: self.backend_port(at, &target, *port),
            target,
            weight: self.number(at.field("weight"), weight.unwrap_or(1), 0..=1_000_000),
            filters: self.filters(at.field("filters"), filters),
        }
    }

    fn retry(&mut self, at: FieldRef, found: &api::Retry) -> Retry {
        let codes =
            self.list(at.field("codes"), &found.codes, 0..=usize::MAX, |findings, at, code| {
                u16::try_from(findings.number(at, *code, 400..=599)).unwrap_or_default()
            });
        Retry {
            codes,
            attempts: found.attempts.map(|it| self.number(at.field("attempts"), it, 1..=u32::MAX)),
            backoff: self.duration(at.field("backoff"), &found.backoff),
        }
    }

    fn duration(&mut self, at: FieldRef, text: &Option<String>) -> Option<Duration> {
        let text = text.as_deref()?;
        let duration = syntax::duration(text);
        if duration.is_none() {
            self.error(at, format!("{text:?} is not a valid duration"))
                .help("use whole numbers with the units h, m, s and ms, as in 1m30s or 500ms");
        }
        duration
    }
}

/// Whether two entries name one parent in a way that neither channel allows. The standard channel
/// tells entries apart by their sections, and the experimental one by their ports too.
fn overlap(one: &ParentRef, other: &ParentRef) -> bool {
    let are_apart = match (&one.section, &other.section) {
        (Some(one), Some(other)) if one != other => true,
        (Some(_), Some(_)) | (None, None) => one.port.zip(other.port).is_some_and(|(a, b)| a != b),
        _ => false,
    };
    one.target == other.target && !are_apart
}
