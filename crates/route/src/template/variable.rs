//! nginx's variables: their names, and where each is read from.

pub(crate) mod request;

use std::sync::Arc;

use self::request::RequestVariable;
use super::{SUBDOMAIN, map::Map};
use crate::{name::Name, observer::Fact, request::header_name};

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Variable {
    Request(RequestVariable),
    Route(RouteVariable),
    Fact(Fact),
    Capture(usize),
    Path,
    Query,
    QueryMark,
    Parameter(Name),
    /// One that a snippet sets.
    Custom(Name),
    /// One that a `map` or a `geo` defines.
    Mapped(Arc<Map>),
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum RouteVariable {
    Namespace,
    SourceName,
    Host,
    Path,
    Service,
    Port,
    Upstream,
    AlternativeUpstream,
    ScriptName,
    PathInfo,
    DocumentRoot,
    RequestFile,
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
        (RequestVariable::named(&name).map(Self::Request))
            .or_else(|| RouteVariable::named(&name).map(Self::Route))
            .or_else(|| Fact::named(&name).map(Self::Fact))
            .or_else(own)
            .unwrap_or_else(|| Self::Custom(name.as_str().into()))
    }

    pub fn reads_response(&self) -> bool {
        use Fact::{SentHeader, UpstreamCookie, UpstreamHeader};
        matches!(self, Self::Fact(UpstreamHeader(_) | UpstreamCookie(_) | SentHeader(_)))
            || self.map().is_some_and(|map| map.reads_response)
    }

    pub fn capture(&self) -> Option<usize> {
        if let Self::Capture(group) = self { Some(*group) } else { None }
    }

    pub fn custom(&self) -> Option<&Name> {
        if let Self::Custom(name) = self { Some(name) } else { None }
    }

    pub fn map(&self) -> Option<&Map> {
        if let Self::Mapped(map) = self { Some(map) } else { None }
    }

    /// The variables that a snippet has to set for this one to be read.
    pub fn needs(&self) -> &[Name] {
        match self {
            Self::Custom(name) if **name != *SUBDOMAIN => std::slice::from_ref(name),
            Self::Mapped(map) => &map.needs,
            _ => &[],
        }
    }
}

impl RouteVariable {
    fn named(name: &str) -> Option<Self> {
        Some(match name {
            "namespace" => Self::Namespace,
            "ingress_name" => Self::SourceName,
            "server_name" => Self::Host,
            "location_path" => Self::Path,
            "fastcgi_script_name" => Self::ScriptName,
            "fastcgi_path_info" => Self::PathInfo,
            "document_root" => Self::DocumentRoot,
            "request_filename" => Self::RequestFile,
            "service_name" => Self::Service,
            "service_port" => Self::Port,
            "proxy_upstream_name" | "proxy_host" => Self::Upstream,
            "proxy_alternative_upstream_name" => Self::AlternativeUpstream,
            _ => return None,
        })
    }
}

impl Fact {
    fn named(name: &str) -> Option<Self> {
        Some(match name {
            "status" => Self::Status,
            "lodesman_cause" => Self::Cause,
            "body_bytes_sent" => Self::BodyBytesSent,
            "bytes_sent" => Self::BytesSent,
            "request_id" => Self::RequestId,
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
            "opentelemetry_trace_id" => Self::TraceId,
            "opentelemetry_span_id" => Self::SpanId,
            "opentelemetry_context_traceparent" => Self::Traceparent,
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
