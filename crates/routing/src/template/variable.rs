//! nginx's variables: their names, and where each is read from.

mod request;

use std::{fmt::Display, io::Write};

use http::HeaderName;
use lodesman_objects::Name;

use self::request::Request;
use super::Scope;
use crate::request::{header_name, parameter};

/// Gives the values that only the proxy knows.
pub trait Observer {
    /// Appends the value. `false`, with nothing appended, if there is none.
    fn write(&self, fact: &Fact, into: &mut Vec<u8>) -> bool;
}

#[derive(Clone, Debug, PartialEq)]
pub enum Fact {
    Status,
    BodyBytesSent,
    BytesSent,
    RequestLength,
    RequestTime,
    TimeLocal,
    TimeIso8601,
    Milliseconds,
    Hostname,
    Process,
    ServerAddress,
    Connection,
    ConnectionRequests,
    UpstreamAddress,
    UpstreamStatus,
    UpstreamConnectTime,
    UpstreamHeaderTime,
    UpstreamResponseTime,
    UpstreamResponseLength,
    UpstreamHeader(HeaderName),
    UpstreamCookie(Name),
    SentHeader(HeaderName),
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Variable {
    Request(Request),
    Route(Route),
    Fact(Fact),
    Capture(usize),
    Path,
    Query,
    QueryMark,
    Parameter(Name),
    /// One that a snippet sets.
    Custom(Name),
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Route {
    Namespace,
    Ingress,
    Host,
    Path,
    Service,
    Port,
    Upstream,
    AlternativeUpstream,
}

/// Knows nothing, as when a request is only explained.
impl Observer for () {
    fn write(&self, _: &Fact, _: &mut Vec<u8>) -> bool {
        false
    }
}

impl Variable {
    pub fn named(name: &str) -> Self {
        let name = name.to_ascii_lowercase();
        let own = || {
            Some(match &*name {
                "uri" | "document_uri" => Self::Path,
                "args" | "query_string" => Self::Query,
                "is_args" => Self::QueryMark,
                _ => match name.strip_prefix("arg_") {
                    Some(parameter) => Self::Parameter(parameter.into()),
                    None => Self::Capture(name.parse().ok().filter(|group| *group <= 9)?),
                },
            })
        };
        (Request::named(&name).map(Self::Request))
            .or_else(|| Route::named(&name).map(Self::Route))
            .or_else(|| Fact::named(&name).map(Self::Fact))
            .or_else(own)
            .unwrap_or_else(|| Self::Custom(name.as_str().into()))
    }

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
            Self::Custom(name) => {
                scope.visit.and_then(|visit| visit.variable(name)).and_then(|it| put(into, it))
            }
        }
        .is_some()
    }

    /// Taken from the decoded path, so it is escaped anew in a URL.
    pub fn is_decoded(&self, scope: &Scope) -> bool {
        match self {
            Self::Capture(_) => !scope.visit.is_some_and(|visit| visit.has_raw_captures),
            other => matches!(other, Self::Path),
        }
    }

    pub fn reads_response(&self) -> bool {
        use Fact::{SentHeader, UpstreamCookie, UpstreamHeader};
        matches!(self, Self::Fact(UpstreamHeader(_) | UpstreamCookie(_) | SentHeader(_)))
    }

    pub fn capture(&self) -> Option<usize> {
        if let Self::Capture(group) = self { Some(*group) } else { None }
    }

    pub fn custom(&self) -> Option<&Name> {
        if let Self::Custom(name) = self { Some(name) } else { None }
    }
}

impl Route {
    fn named(name: &str) -> Option<Self> {
        Some(match name {
            "namespace" => Self::Namespace,
            "ingress_name" => Self::Ingress,
            "server_name" => Self::Host,
            "location_path" => Self::Path,
            "service_name" => Self::Service,
            "service_port" => Self::Port,
            "proxy_upstream_name" | "proxy_host" => Self::Upstream,
            "proxy_alternative_upstream_name" => Self::AlternativeUpstream,
            _ => return None,
        })
    }

    fn write(&self, scope: &Scope, into: &mut Vec<u8>) -> Option<()> {
        let Some(route) = scope.route else { return Some(()) };
        let stable = || route.members().find(|member| member.is_stable);
        // For a `canary-*` Ingress the names stay the primary's.
        let named = || {
            scope.member.filter(|it| it.service_label == it.backend.service.name).or_else(stable)
        };
        match self {
            Self::Namespace => put(into, &*route.ingress.as_ref()?.namespace),
            Self::Ingress => put(into, &*route.ingress.as_ref()?.name),
            Self::Host => put(into, if route.host.is_empty() { "_" } else { &route.host }),
            Self::Path => put(into, &*route.path),
            Self::Service => put(into, &*named()?.backend.service.name),
            Self::Port => show(into, &named()?.backend.port),
            Self::Upstream => {
                put(into, named().map_or("upstream-default-backend", |it| &it.backend.name))
            }
            Self::AlternativeUpstream => {
                put(into, scope.member.filter(|it| !it.is_stable).map_or("", |it| &it.backend.name))
            }
        }
    }
}

impl Fact {
    fn named(name: &str) -> Option<Self> {
        Some(match name {
            "status" => Self::Status,
            "body_bytes_sent" => Self::BodyBytesSent,
            "bytes_sent" => Self::BytesSent,
            "request_length" => Self::RequestLength,
            "request_time" => Self::RequestTime,
            "time_local" => Self::TimeLocal,
            "time_iso8601" => Self::TimeIso8601,
            "msec" => Self::Milliseconds,
            "hostname" => Self::Hostname,
            "pid" => Self::Process,
            "server_addr" => Self::ServerAddress,
            "connection" => Self::Connection,
            "connection_requests" => Self::ConnectionRequests,
            "upstream_addr" => Self::UpstreamAddress,
            "upstream_status" => Self::UpstreamStatus,
            "upstream_connect_time" => Self::UpstreamConnectTime,
            "upstream_header_time" => Self::UpstreamHeaderTime,
            "upstream_response_time" => Self::UpstreamResponseTime,
            "upstream_response_length" => Self::UpstreamResponseLength,
            _ => {
                let header = |prefix| name.strip_prefix(prefix).and_then(header_name);
                let cookie = name.strip_prefix("upstream_cookie_");
                return (header("upstream_http_").map(Self::UpstreamHeader))
                    .or_else(|| header("sent_http_").map(Self::SentHeader))
                    .or_else(|| cookie.map(|name| Self::UpstreamCookie(name.into())));
            }
        })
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
