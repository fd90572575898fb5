//! The running ingress controller: a proxy whose route table follows files or a cluster.
//!
//! The proxy knows only route tables, and the compiler knows only objects. This crate joins them: it
//! compiles each change, hands the new table to the proxy, and drains the proxy on SIGTERM.
//! `lodesman ingress` and `lodesman demo` both run a [`Server`].

mod routes;
mod server;

pub use routes::{FileRoutes, Refresh};
pub use server::{Event, Server, Updater};
