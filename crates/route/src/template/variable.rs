//! nginx's variables: their names, and where each is read from.

pub(crate) mod request;

use self::request::RequestVariable;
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
    }

    pub fn capture(&self) -> Option<usize> {
        if let Self::Capture(group) = self { Some(*group) } else { None }
    }

    pub fn custom(&self) -> Option<&Name> {
        if let Self::Custom(name) = self { Some(name) } else { None }
    }
}

impl RouteVariable {
    fn named(name: &str) -> Option<Self> {
        Some(match name {
            "namespace" => Self::Namespace,
            "ingress_name" => Self::SourceName,
            "server_name" => Self::Host,
            "location_path" => Self::Path,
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
