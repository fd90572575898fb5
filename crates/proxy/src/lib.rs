//! The data plane: it accepts connections and serves them by the route table that it is given.
//!
//! Each worker is a thread with its own runtime, backend pool and metric series. A request stays on
//! one task from the client's socket to the backend's.
//!
//! To follow a request, read in this order: `listeners` opens the port, `accept` gives the
//! connection to a worker, `downstream` speaks TLS and HTTP with the client, `pipeline` routes and
//! guards each request, and `upstream` sends it to a pod. What those stages work on is in `request`
//! (one request), `client` (one connection), `worker` (one thread) and `shared` (all threads).
//! `server` starts and stops it all.

mod accept;
mod admin;
mod attempt;
mod budgets;
mod client;
pub mod codecs;
mod config;
mod dns;
mod downstream;
#[cfg(test)]
mod fault_tests;
mod handover;
mod idle;
mod l4;
#[cfg(test)]
mod listener_tests;
mod listeners;
mod log_writer;
mod panics;
mod pipeline;
mod pipes;
mod pool;
mod proxy_protocol;
mod rate_limits;
mod relay;
mod request;
mod server;
mod shared;
mod sockets;
mod telemetry;
mod tls;
mod traces;
mod transport;
mod upstream;
mod watchdog;
mod worker;
mod worker_count;
mod worker_thread;

pub use config::{Config, Identity, SendTimeout};
pub use dns::DnsConfig;
pub use server::{Addresses, Proxy, StartError};
pub use sockets::bind;
pub use telemetry::{MetricsConfig, histograms::Buckets};
