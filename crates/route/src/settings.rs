//! The settings that apply to all routes, such as keep-alive, trusted proxies and the access log.
//! Each feature has a module here.

pub mod blocks;
pub mod brotli;
mod forwarding;
mod gzip;
mod headers;
mod limits;
pub mod log;
pub mod requests;
pub mod stream_log;
mod streams;
pub mod tls;
pub mod traces;

use std::{num::NonZeroUsize, time::Duration};

use http::StatusCode;
use lodesman_http::Request;

use self::{
    blocks::Blocks, forwarding::Forwarding, gzip::Gzip, headers::GlobalHeaders,
    limits::LimitSettings, log::Log, requests::HeadLimits, stream_log::StreamLog,
    streams::StreamSettings, tls::TlsSettings, traces::TraceSettings,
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
    pub traces: TraceSettings,
    pub tls: TlsSettings,
    pub streams: StreamSettings,
    pub stream_log: StreamLog,
    pub gzip: Gzip,
    pub brotli: brotli::Brotli,
    pub limits: LimitSettings,
    pub head_limits: HeadLimits,
    /// These apply before any route's own.
    pub response: ResponseRules,
    pub keep_alive: Duration,
    pub keep_alive_requests: u32,
    /// How long a client may take over its PROXY header and TLS handshake, or over a request's head.
    pub client_header_timeout: Duration,
    pub client_body_timeout: Duration,
    /// How many requests one HTTP/2 connection may have under way.
    pub http2_streams: u32,
    /// How many threads serve requests. `None` is one for each CPU.
    pub workers: Option<NonZeroUsize>,
    pub upstream_keepalive_connections: u32,
    pub upstream_keepalive_timeout: Duration,
    pub upstream_keepalive_requests: u32,
    /// A backend connection that has been open for this long is replaced.
    pub upstream_keepalive_time: Duration,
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
            head_limits: HeadLimits { first: 1 << 10, large: 8 << 10, all_large: 32 << 10 },
            keep_alive: Duration::from_secs(75),
            keep_alive_requests: 1000,
            client_header_timeout: Duration::from_mins(1),
            client_body_timeout: Duration::from_mins(1),
            http2_streams: 128,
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
