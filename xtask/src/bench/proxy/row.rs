//! The rows of the report: what the clients do in each, and who takes part.

use std::time::Duration;

use super::contender::{Api, Setup};
use super::peers::Peer;
use super::routes::Routes;
use super::workload::Workload;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Row {
    /// HTTP/1.1 with keep-alive and a browser's headers, as fast as replies come
    Browser,
    /// The same with bare requests
    Http1,
    /// Bare requests over TLS
    Tls,
    /// HTTP/2 over TLS
    Http2,
    /// HTTP/1.1 with the access log on
    Log,
    /// A new TLS connection, with a full handshake, for each request
    Handshake,
    /// Replies of 1 MiB
    Large,
    /// p99 at a third of the rate that the fastest peer reaches
    Paced,
    /// 10,000 hosts, of which one is asked, beside one route
    Hosts,
    /// 10,000 hosts, all asked in turn, beside one route
    AllHosts,
    /// 500 paths on one host, all asked in turn, beside one route
    Paths,
    /// Bare requests through an HTTPRoute, beside the same through an Ingress
    #[value(name = "httproute")]
    HttpRoute,
    /// Bare requests with 1% of them traced, beside the same without tracing
    Tracing,
    /// Memory for 10,000 idle keep-alive connections
    Idle,
    /// How connections spread over four workers
    Spread,
}

impl Row {
    pub fn title(self) -> &'static str {
        match self {
            Self::Browser => "HTTP/1.1, a browser's headers",
            Self::Http1 => "HTTP/1.1, bare requests",
            Self::Tls => "HTTP/1.1 over TLS",
            Self::Http2 => "HTTP/2 over TLS",
            Self::Log => "Access log on",
            Self::Handshake => "New TLS connection each time",
            Self::Large => "1 MiB replies",
            Self::Paced => "HTTP/1.1 at a third of the rate",
            Self::Hosts => "10,000 hosts, one asked",
            Self::AllHosts => "10,000 hosts, all asked in turn",
            Self::Paths => "500 paths, all asked in turn",
            Self::HttpRoute => "HTTPRoute, bare requests",
            Self::Tracing => "Tracing, 1% sampled",
            Self::Idle => "10,000 idle connections",
            Self::Spread => "Connections by worker",
        }
    }

    /// `None` for the rows that count rather than time.
    pub fn workload(self) -> Option<Workload> {
        Some(match self {
            Self::Browser => Workload::Browser,
            Self::Http1 | Self::Log | Self::Hosts | Self::HttpRoute | Self::Tracing => {
                Workload::Http1
            }
            Self::Tls => Workload::Tls,
            Self::Http2 => Workload::Http2,
            Self::Handshake => Workload::Handshake,
            Self::Large => Workload::Large,
            Self::Paced => Workload::Paced(Duration::ZERO),
            Self::AllHosts | Self::Paths => Workload::Tour,
            Self::Idle | Self::Spread => return None,
        })
    }

    pub fn setup(self) -> Setup {
        let routes = match self {
            Self::Hosts | Self::AllHosts => Routes::Hosts,
            Self::Paths => Routes::Paths,
            _ => Routes::One,
        };
        Setup {
            routes,
            api: if self == Self::HttpRoute { Api::HttpRoute } else { Api::Ingress },
            logs: self == Self::Log,
            collector: None,
            has_large_replies: self == Self::Large,
            workers: if self == Self::Spread { 4 } else { 1 },
        }
    }

    pub fn peers(self) -> &'static [Peer] {
        match self {
            Self::Hosts | Self::AllHosts | Self::Paths | Self::HttpRoute | Self::Spread => &[],
            Self::Tracing => &[],
            // Only nginx writes the same line.
            Self::Log => &[Peer::Nginx],
            // The rate is more than Traefik can answer.
            Self::Paced => &[Peer::Nginx, Peer::Haproxy],
            _ => &Peer::ALL,
        }
    }

    pub fn compares_cpu(self) -> bool {
        !self.peers().is_empty() && !matches!(self, Self::Paced | Self::Idle)
    }

    pub fn compares_latency(self) -> bool {
        matches!(self, Self::Http1 | Self::Paced)
    }

    /// Then Lodesman with one route is the only peer.
    pub fn compares_routes(self) -> bool {
        self.setup().routes != Routes::One
    }

    /// Then Lodesman with an Ingress is the only peer.
    pub fn compares_apis(self) -> bool {
        self.setup().api != Api::Ingress
    }
}
