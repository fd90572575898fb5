//! The settings that apply to all routes, such as keep-alive, trusted proxies and the access log.
//! Each feature has a module here.

pub mod blocks;
mod forwarding;
mod gzip;
mod headers;
mod limits;
mod log;
pub mod requests;
mod streams;
mod tls;

use std::time::Duration;

use http::StatusCode;
use lodesman_http::Request;

use self::{
    blocks::Blocks, forwarding::Forwarding, gzip::Gzip, headers::GlobalHeaders,
    limits::LimitSettings, log::Log, requests::HeadLimits, streams::StreamSettings,
    tls::TlsSettings,
};
use crate::{
    connection::Connection,
    policy::{error_pages::ErrorPages, response::ResponseRules},
    request::RequestHead,
};

#[derive(Clone, Debug, Default)]
pub struct Settings {
    pub forwarding: Forwarding,
    pub headers: GlobalHeaders,
    pub log: Log,
    pub tls: TlsSettings,
    pub streams: StreamSettings,
    pub gzip: Gzip,
    pub limits: LimitSettings,
    pub head_limits: HeadLimits,
    /// These apply before any route's own.
    pub response: ResponseRules,
    pub keep_alive: Duration,
    pub keep_alive_requests: u32,
    pub client_body_timeout: Duration,
    pub upstream_keepalive_connections: u32,
    pub upstream_keepalive_timeout: Duration,
    pub upstream_keepalive_requests: u32,
    pub drain_deadline: Duration,
    pub redirect_status: StatusCode,
    /// The starts of the rules' paths that are never redirected to HTTPS.
    pub plain_paths: Vec<String>,
    pub blocks: Blocks,
    pub error_pages: ErrorPages,
}

impl Settings {
    /// Enough to answer requests and to shut down in good order, for a table that no compiler made.
    pub(crate) fn minimal() -> Self {
        Self {
            head_limits: HeadLimits { line: 8 << 10, head: 32 << 10 },
            keep_alive: Duration::from_secs(75),
            keep_alive_requests: 1000,
            client_body_timeout: Duration::from_mins(1),
            drain_deadline: Duration::from_mins(4),
            ..Self::default()
        }
    }
}

impl<'r> RequestHead<'r> {
    /// A request that is only examined and never served, as for `explain`.
    pub fn imagined(request: &'r Request, connection: &'r Connection, settings: &Settings) -> Self {
        Self {
            method: &request.method,
            target: &request.target,
            version: request.version,
            headers: &request.headers,
            connection,
            provenance: settings.forwarding.provenance(connection, &request.headers),
            request_id: &[b'0'; 32],
            observer: &(),
        }
    }
}
