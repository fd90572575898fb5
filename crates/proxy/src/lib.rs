//! Listeners, TLS, HTTP, backend pools, drain and metrics.
//!
//! Each worker is a thread with its own runtime, backend pool and metric series. A request stays
//! on one task from the client's socket to the backend's; `request::handle` is its whole path.

mod admin;
mod budgets;
mod client;
pub mod codecs;
#[cfg(test)]
mod fault_tests;
mod listen;
#[cfg(test)]
mod listener_tests;
mod listeners;
mod panics;
mod proxy_protocol;
mod request;
mod server;
mod stream;
mod streams;
mod telemetry;
mod tls;
mod upstream;
mod watchdog;
mod worker;

pub use listen::bind;
pub use server::{Addresses, Config, Identity, Proxy, StartError};
pub use upstream::DnsConfig;
