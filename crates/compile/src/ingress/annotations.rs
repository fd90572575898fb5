//! The table of all annotations. Each feature declares its own in a module here.

mod access;
mod affinity;
mod aliases;
mod backend_tls;
mod balancing;
mod basic_auth;
mod buffers;
mod client_certificates;
mod cors;
pub(crate) mod error_pages;
pub(crate) mod external_auth;
pub(crate) mod fastcgi;
mod handshake;
mod headers;
mod limits;
mod mirror;
mod proxying;
pub(crate) mod read;
mod redirects;
mod releases;
mod replacements;
mod retries;
mod sending;
pub(crate) mod snippets;
mod traces;
pub(crate) mod unsupported;

use super::{
    declaration::{Group, find, group},
    policy::IngressPolicy,
};

/// One row for each feature, in the order of the reference page.
pub static ANNOTATIONS: &[Group<IngressPolicy>] = &[
    group("Releases", releases::ANNOTATIONS),
    group("Rewrites and redirects", redirects::ANNOTATIONS),
    group("Backends", proxying::ANNOTATIONS).then(proxying::resolve),
    group("FastCGI", fastcgi::ANNOTATIONS).then(fastcgi::resolve),
    group("Cookie affinity", affinity::ANNOTATIONS).then(affinity::resolve),
    group("Balancing", balancing::ANNOTATIONS),
    group("Retries", retries::ANNOTATIONS),
    group("Requests to backends", sending::ANNOTATIONS),
    group("Headers and logging", headers::ANNOTATIONS).then(headers::resolve),
    group("Tracing", traces::ANNOTATIONS),
    group("Source ranges", access::ANNOTATIONS),
    group("Rate and connection limits", limits::ANNOTATIONS).then(limits::resolve),
    group("CORS", cors::ANNOTATIONS),
    group("Cookies and redirects from a backend", replacements::ANNOTATIONS)
        .then(replacements::resolve),
    group("Error pages", error_pages::ANNOTATIONS),
    group("Aliases and shared hosts", aliases::ANNOTATIONS),
    group("Client certificates", client_certificates::ANNOTATIONS)
        .then(client_certificates::resolve),
    group("TLS towards clients", handshake::ANNOTATIONS).then(handshake::resolve),
    group("TLS towards backends", backend_tls::ANNOTATIONS).then(backend_tls::resolve),
    group("Passwords", basic_auth::ANNOTATIONS).then(basic_auth::resolve),
    group("Auth servers", external_auth::ANNOTATIONS).then(external_auth::resolve),
    group("Mirroring", mirror::ANNOTATIONS).then(mirror::resolve),
    group("Snippets", snippets::ANNOTATIONS).first(snippets::resolve),
    group("Buffers", buffers::ANNOTATIONS),
];

/// How far Lodesman supports an annotation. `check` counts the annotations of each kind.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Standing {
    Supported,
    /// It only sizes one of nginx's buffers, and so changes nothing.
    Inert,
    /// ingress-nginx has it, and Lodesman does not.
    Unsupported,
    Unknown,
}

impl Standing {
    pub(crate) fn of(name: &str) -> Self {
        match find(ANNOTATIONS, name) {
            Some(declaration) if declaration.is_inert => Self::Inert,
            Some(_) => Self::Supported,
            None if unsupported::names().any(|each| each == name) => Self::Unsupported,
            None => Self::Unknown,
        }
    }
}
