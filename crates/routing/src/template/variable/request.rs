//! The variables that are read from the request and its connection.

use std::net::IpAddr;

use http::{HeaderName, Version, header};
use lodesman_objects::Name;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};

use super::{put, show};
use crate::{Scope, request::header_name, tls::variable::TlsVariable};

const COMPONENT_ESCAPES: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Request {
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

impl Request {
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
            "req_id" | "request_id" => Self::Id,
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

    pub fn write(&self, scope: &Scope, into: &mut Vec<u8>) -> Option<()> {
        let request = scope.request;
        let connection = request.connection;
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
            Self::Line => [request.method.as_str(), " ", request.target(), " ", protocol]
                .into_iter()
                .try_for_each(|part| put(into, part)),
            Self::Protocol => put(into, protocol),
            Self::Target => put(into, request.target()),
            Self::EscapedTarget => {
                show(into, percent_encode(request.target().as_bytes(), COMPONENT_ESCAPES))
            }
            Self::Id => put(into, request.request_id),
            Self::User => put(into, request.credentials()?.0),
            Self::Client => put(into, &*request.client_text()),
            Self::BinaryClient => match request.origin.client {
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
            Self::ForwardedFor => put(into, request.forwarded_for_with(request.origin.client)),
            Self::FullForwardedFor => put(into, request.full_forwarded_for()),
            Self::Upgrade => {
                put(into, request.headers.get(header::UPGRADE).map_or("", |_| "upgrade"))
            }
            Self::Tls(variable) => put(into, variable.read(connection.tls.as_ref()?)?),
            Self::Dollar => put(into, "$"),
        }
    }
}
