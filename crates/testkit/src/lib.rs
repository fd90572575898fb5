//! Servers, clients and tools that the tests and benchmarks share.
//!
//! A typical test starts a [`Backend`], starts [`Lodesman`] with an [`Ingress`] that leads to it,
//! sends a [`Request`] and looks at the [`Reply`]. Everything listens on loopback, stops when it
//! is dropped, and gives up after [`DEADLINE`]. [`cluster`] adds a real Kubernetes control plane.

// A helper that cannot do its job fails the test on the spot, which keeps tests free of `?`.
#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used)]

pub mod body;
pub mod cases;
pub mod cluster;
pub mod grpc;
pub mod nginx;
pub mod placement;
pub mod tools;

mod backend;
mod browser;
mod client;
mod dns;
mod load;
mod lodesman;
mod manifest;
mod message;
mod metrics;
mod php;
mod port;
mod process;
mod protocol;
mod tls;
mod tls_peers;
mod wait;
mod websocket;
mod wire;
mod wrk;

pub use backend::{Accepted, Backend, BackendBuilder, Unreachable};
pub use browser::Browser;
pub use client::Client;
pub use dns::{DnsRecord, NameServer};
pub use load::{Load, LoadReport};
pub use lodesman::{Lodesman, LodesmanBuilder};
pub use manifest::{ConfigMap, Ingress, IngressClass, Manifest, Secret, Service, external_name};
pub use message::{Echo, HOST, Received, Reply, Request};
pub use metrics::Metrics;
pub use php::PhpFpm;
pub use port::Port;
pub use process::{Frozen, Process};
pub use protocol::Protocol;
pub use tls::{Certificate, Identity, pem_secret, presented};
pub use tls_peers::{TlsBackend, Visit, Visitor};
pub use wait::{DEADLINE, eventually, eventually_equals, within_deadline};
pub use websocket::WebSocket;
pub use wire::Wire;
pub use wrk::{Wrk, WrkReport};
