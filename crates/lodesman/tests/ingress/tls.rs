//! Tests TLS towards clients, backends, auth servers and mirrors.

mod backend_tls;
mod certificates;
mod client_certificates;
mod handshakes;
mod sessions;
mod verification;
