//! Reads the value of each of nginx's variables.

use std::{fmt::Display, io::Write, net::IpAddr};

use http::Version;
use lodesman_http::header;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};

use super::Scope;
use crate::{
    request::parameter,
    template::variable::{RouteVariable, Variable, request::RequestVariable},
};

/// The root in ingress-nginx's image. We serve no files, but FastCGI backends are told of it.
const DOCUMENT_ROOT: &str = "/usr/local/nginx/html";
const COMPONENT_ESCAPES: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

impl Variable {
    /// Appends the value. `false`, with nothing appended, if there is none.
    pub fn write(&self, scope: &Scope, into: &mut Vec<u8>) -> bool {
        match self {
            Self::Request(variable) => variable.write(scope, into),
            Self::Route(variable) => variable.write(scope, into),
            Self::Fact(fact) => return scope.request.observer.write(fact, into),
            Self::Capture(group) => capture(scope, *group, into),
            Self::Path => put(into, scope.path()),
            Self::Query => scope.query().and_then(|query| put(into, query)),
            Self::QueryMark => put(into, scope.query().map_or("", |_| "?")),
            Self::Parameter(name) => (scope.query())
                .and_then(|query| parameter(query, name))
                .and_then(|value| put(into, value)),
            Self::Custom(name) => scope.write_assigned(name, into),
            Self::Mapped(map) => map.write(scope, into),
        }
        .is_some()
    }

    /// Whether the value comes from the decoded path, and so has to be escaped again in a URL.
    pub fn is_decoded(&self, scope: &Scope) -> bool {
        match self {
            Self::Capture(_) => !scope.visit.is_some_and(|visit| visit.has_raw_captures),
            Self::Route(RouteVariable::ScriptName | RouteVariable::RequestFile) => true,
            other => matches!(other, Self::Path),
        }
    }
}

impl RouteVariable {
    fn write(&self, scope: &Scope, into: &mut Vec<u8>) -> Option<()> {
        let Some(route) = scope.route else { return Some(()) };
        let stable = || route.members().find(|member| member.is_stable);
        // A request to a `canary-*` Ingress is logged under the primary's names, as in
        // ingress-nginx.
        let named = || {
            scope.member.filter(|it| it.service_label == it.backend.service.name).or_else(stable)
        };
        match self {
            Self::Namespace => put(into, &*route.source.as_ref()?.namespace),
            Self::SourceName => route.source.as_ref().map(|source| source.write_label(into)),
            Self::Host => put(into, if route.host.is_empty() { "_" } else { &route.host }),
            Self::Path => put(into, &*route.path),
            Self::ScriptName => {
                let (path, index) = (scope.path(), route.policy.fastcgi.index.as_deref());
                put(into, &path)?;
                put(into, index.filter(|_| path.ends_with(b"/")).unwrap_or_default())
            }
            // Only `fastcgi_split_path_info`, which is not supported, would give it a value.
            Self::PathInfo => put(into, ""),
            Self::DocumentRoot => put(into, DOCUMENT_ROOT),
            Self::RequestFile => put(into, [DOCUMENT_ROOT.as_bytes(), &scope.path()].concat()),
            Self::Service => put(into, &*named()?.backend.service.name),
            Self::Port => show(into, &named()?.backend.port),
            // A Gateway API route has no default backend and no alternative one. The default format
            // names no object, so the route takes the alternative's place there.
            Self::Upstream if route.policy.is_standard => put(into, &*scope.member?.backend.name),
            Self::AlternativeUpstream if route.policy.is_standard => {
                Self::SourceName.write(scope, into)
            }
            Self::Upstream => {
                put(into, named().map_or("upstream-default-backend", |it| &it.backend.name))
            }
            Self::AlternativeUpstream => {
                put(into, scope.member.filter(|it| !it.is_stable).map_or("", |it| &it.backend.name))
            }
        }
    }
}

/// Without a visit no rule has run, so the captures are those of the route's path.
fn capture(scope: &Scope, group: usize, into: &mut Vec<u8>) -> Option<()> {
    if let Some(visit) = scope.visit {
        return put(into, visit.capture(group));
    }
    let path = scope.path();
    let captures = scope.route?.pattern.as_ref()?.captures(&path).ok()??;
    put(into, path.get(captures.get(group)?.clone())?)
}

fn put(into: &mut Vec<u8>, value: impl AsRef<[u8]>) -> Option<()> {
    into.write_all(value.as_ref()).ok()
}

fn show(into: &mut Vec<u8>, value: impl Display) -> Option<()> {
    write!(into, "{value}").ok()
}

impl RequestVariable {
    pub fn write(&self, scope: &Scope, into: &mut Vec<u8>) -> Option<()> {
        let request = scope.request;
        let (connection, target) = (request.connection, request.target.path_and_query());
        let protocol = match request.version {
            Version::HTTP_10 => "HTTP/1.0",
            Version::HTTP_2 => "HTTP/2.0",
            _ => "HTTP/1.1",
        };
        match self {
            Self::Header(name) => put(into, request.header_as_named(name)?),
            Self::Cookie(name) => put(into, request.cookie(name)?),
            Self::Host => put(into, &*request.host()?),
            Self::PublicAuthority => put(into, request.public_authority()),
            Self::Scheme => put(into, request.scheme()),
            Self::PublicScheme => put(into, request.public_scheme()),
            Self::Https => put(into, if connection.is_secure { "on" } else { "" }),
            Self::Port => show(into, connection.port),
            Self::PublicPort => show(into, request.public_port()),
            Self::Method => put(into, request.method.as_str()),
            Self::Line => match request.target.unreadable_line() {
                Some(line) => put(into, line),
                None => {
                    [request.method.as_str().as_bytes(), b" ", target, b" ", protocol.as_bytes()]
                        .into_iter()
                        .try_for_each(|part| put(into, part))
                }
            },
            Self::Protocol => put(into, protocol),
            Self::Target => put(into, target),
            Self::EscapedTarget => show(into, percent_encode(target, COMPONENT_ESCAPES)),
            Self::Id => put(into, request.request_id),
            Self::User => put(into, request.credentials()?.0),
            Self::Client => put(into, &*request.client_text()),
            Self::BinaryClient => match request.provenance.client {
                IpAddr::V4(address) => put(into, address.octets()),
                IpAddr::V6(address) => put(into, address.octets()),
            },
            Self::Peer => put(into, connection.peer_text()),
            Self::PeerPort => show(into, connection.peer().port()),
            Self::ProxiedSource => show(into, connection.proxied.as_ref()?.source.ip()),
            Self::ProxiedSourcePort => show(into, connection.proxied.as_ref()?.source.port()),
            Self::ProxiedDestination => show(into, connection.proxied.as_ref()?.destination.ip()),
            Self::ProxiedDestinationPort => {
                show(into, connection.proxied.as_ref()?.destination.port())
            }
            Self::ForwardedFor => put(into, request.forwarded_for_with(request.provenance.client)),
            Self::FullForwardedFor => put(into, request.full_forwarded_for()),
            Self::Upgrade => {
                put(into, request.headers.get(&header::UPGRADE).map_or("", |_| "upgrade"))
            }
            Self::Tls(variable) => put(into, variable.read(connection.tls.as_ref()?)?),
            Self::Dollar => put(into, "$"),
        }
    }
}
