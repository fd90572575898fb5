//! The variables that are read from the request and its connection.

use lodesman_http::{HeaderName, header};

use crate::{name::Name, request::header_name, tls::variable::TlsVariable};

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum RequestVariable {
    Header(HeaderName),
    Cookie(Name),
    Host,
    PublicAuthority,
    Scheme,
    PublicScheme,
    Https,
    Port,
    PublicPort,
    Method,
    Line,
    Protocol,
    Target,
    EscapedTarget,
    Id,
    User,
    Client,
    BinaryClient,
    Peer,
    PeerPort,
    ProxiedSource,
    ProxiedSourcePort,
    ProxiedDestination,
    ProxiedDestinationPort,
    ForwardedFor,
    FullForwardedFor,
    Upgrade,
    Tls(TlsVariable),
    Dollar,
}

impl RequestVariable {
    pub fn named(name: &str) -> Option<Self> {
        Some(match name {
            "host" => Self::Host,
            "best_http_host" => Self::PublicAuthority,
            "scheme" => Self::Scheme,
            "pass_access_scheme" => Self::PublicScheme,
            "https" => Self::Https,
            "server_port" => Self::Port,
            "pass_port" | "pass_server_port" => Self::PublicPort,
            "request_method" => Self::Method,
            "request" => Self::Line,
            "server_protocol" => Self::Protocol,
            "request_uri" => Self::Target,
            "escaped_request_uri" => Self::EscapedTarget,
            "req_id" => Self::Id,
            "remote_user" => Self::User,
            "remote_addr" | "the_real_ip" => Self::Client,
            "binary_remote_addr" => Self::BinaryClient,
            "realip_remote_addr" => Self::Peer,
            "remote_port" | "realip_remote_port" => Self::PeerPort,
            "proxy_protocol_addr" => Self::ProxiedSource,
            "proxy_protocol_port" => Self::ProxiedSourcePort,
            "proxy_protocol_server_addr" => Self::ProxiedDestination,
            "proxy_protocol_server_port" => Self::ProxiedDestinationPort,
            "proxy_add_x_forwarded_for" => Self::ForwardedFor,
            "full_x_forwarded_for" => Self::FullForwardedFor,
            "connection_upgrade" => Self::Upgrade,
            "literal_dollar" => Self::Dollar,
            "content_type" => Self::Header(header::CONTENT_TYPE),
            "content_length" => Self::Header(header::CONTENT_LENGTH),
            _ => match name.split_once('_')? {
                ("http", header) => Self::Header(header_name(header)?),
                ("ssl", rest) => Self::Tls(TlsVariable::named(rest)?),
                ("cookie", cookie) => Self::Cookie(cookie.into()),
                _ => return None,
            },
        })
    }
}
