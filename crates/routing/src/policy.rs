//! What an Ingress's annotations ask of each of its routes. A feature is a module of its own.

pub mod access;
pub(crate) mod affinity;
pub(crate) mod aliases;
pub mod backend_tls;
pub(crate) mod balancing;
pub mod basic_auth;
mod buffers;
pub(crate) mod client_certificates;
pub mod cors;
pub mod error_pages;
pub mod external_auth;
pub(crate) mod handshake;
pub mod headers;
pub mod limits;
pub mod mirror;
pub mod proxying;
pub(crate) mod redirects;
pub mod replacements;
pub mod response;
pub mod retries;
pub mod sending;

use std::{
    hash::Hash,
    ops::{Deref, DerefMut},
    sync::Arc,
};

use lodesman_objects::Name;

use self::{
    access::Access,
    headers::Headers,
    proxying::{BackendProtocol, Timeouts},
    redirects::Redirects,
    response::ResponseRules,
};
use crate::{
    Template,
    annotations::{Closes, Group, Resolver, value::Invalid},
    release::{self, Canary, Rules, identity},
    snippet::{self, Snippets},
};

pub static ANNOTATIONS: &[Group<Policy>] = &[
    ("Releases", release::ANNOTATIONS),
    ("Rewrites and redirects", redirects::ANNOTATIONS),
    ("Backends", proxying::ANNOTATIONS),
    ("Cookie affinity", affinity::ANNOTATIONS),
    ("Balancing", balancing::ANNOTATIONS),
    ("Retries", retries::ANNOTATIONS),
    ("Requests to backends", sending::ANNOTATIONS),
    ("Headers and logging", headers::ANNOTATIONS),
    ("Source ranges", access::ANNOTATIONS),
    ("Rate and connection limits", limits::ANNOTATIONS),
    ("CORS", cors::ANNOTATIONS),
    ("Cookies and redirects from a backend", replacements::ANNOTATIONS),
    ("Error pages", error_pages::ANNOTATIONS),
    ("Aliases and shared hosts", aliases::ANNOTATIONS),
    ("Passwords", basic_auth::ANNOTATIONS),
    ("Auth servers", external_auth::ANNOTATIONS),
    ("Mirroring", mirror::ANNOTATIONS),
    ("Client certificates", client_certificates::ANNOTATIONS),
    ("TLS towards clients", handshake::ANNOTATIONS),
    ("TLS towards backends", backend_tls::ANNOTATIONS),
    ("Snippets", snippet::ANNOTATIONS),
    ("Buffers", buffers::ANNOTATIONS),
];

/// The defaults that matter are declared with the annotations, not here.
#[derive(Clone, Debug, Default)]
pub struct Policy {
    pub protocol: BackendProtocol,
    /// In bytes; `None` is unlimited.
    pub body_limit: Option<u64>,
    pub timeouts: Timeouts,
    pub retries: retries::Retries,
    pub sending: sending::Sending,
    pub(crate) affinity: Shared<affinity::Affinity>,
    pub(crate) balancing: Shared<balancing::Balancing>,
    pub access: Shared<Access>,
    pub basic_auth: Shared<basic_auth::BasicAuth>,
    pub external_auth: Shared<external_auth::ExternalAuth>,
    pub mirror: Shared<mirror::Mirror>,
    pub headers: Shared<Headers>,
    pub response: Shared<ResponseRules>,
    pub limits: Shared<limits::Limits>,
    pub cors: Shared<cors::Cors>,
    pub replacements: Shared<replacements::Replacements>,
    pub(crate) error_pages: Shared<error_pages::ErrorPages>,
    pub(crate) aliases: Shared<aliases::Aliases>,
    pub backend_tls: Shared<backend_tls::BackendTls>,
    pub(crate) client_certificates: Shared<client_certificates::ClientCertificates>,
    pub(crate) handshake: Shared<handshake::HostHandshake>,
    pub(crate) redirects: Shared<Redirects>,
    pub(crate) snippets: Shared<Snippets>,
    pub(crate) default_backend: Option<Name>,
    pub(crate) rules: Shared<Rules>,
    pub(crate) canary: Shared<Canary>,
    /// The names of the variables that snippets set.
    pub(crate) variables: Vec<Name>,
    /// The guard that cannot be honoured, and so closes the Ingress's routes.
    pub(crate) closed_by: Option<Name>,
    /// Likewise, for a guard that covers whole hosts.
    pub(crate) host_closed_by: Option<Name>,
    /// Equal for policies with the same guards, and 0 for none.
    pub(crate) guards: u64,
    /// Its guards also hold for `/ADMIN`, where its rule says `/admin`.
    pub(crate) guards_other_spellings: bool,
}

/// A feature's options, which all policies share until one changes them.
#[derive(Clone, Debug, Default)]
pub struct Shared<T>(Arc<T>);

impl Policy {
    /// The step after reading: whatever needs other objects, or several annotations at once.
    pub(crate) fn resolve(&mut self, resolver: &mut Resolver) {
        snippet::resolve(self, resolver);
        headers::resolve(self, resolver);
        client_certificates::resolve(self, resolver);
        handshake::resolve(self, resolver);
        backend_tls::resolve(self, resolver);
        basic_auth::resolve(self, resolver);
        external_auth::resolve(self, resolver);
        mirror::resolve(self, resolver);
        limits::resolve(self, resolver);
        replacements::resolve(self, resolver);
        affinity::resolve(self, resolver);
    }

    /// Compiles text that may use the variables of this Ingress's snippets.
    pub(crate) fn template(&self, text: &str) -> Result<Template, Invalid> {
        Ok(Template::parse(text, &self.variables)?)
    }

    /// Returns the effect, in words.
    pub(crate) fn close(&mut self, covers: Closes, guard: &str) -> &'static str {
        self.add_guard(guard);
        if covers == Closes::Host {
            self.host_closed_by.get_or_insert_with(|| guard.into());
            return "it is a guard, so all routes of this Ingress's hosts answer 503";
        }
        self.closed_by.get_or_insert_with(|| guard.into());
        "it is a guard, so this Ingress's routes answer 503"
    }

    pub(crate) fn add_guard(&mut self, guard: impl Hash) {
        self.guards = self.guards.wrapping_add(identity(guard));
    }

    pub(crate) fn authenticates(&self) -> bool {
        self.basic_auth.users.is_some() || self.external_auth.is_on()
    }

    /// Unlike `is_guarded`, this leaves out what only closes a route when it is broken.
    pub(crate) fn keeps_some_out(&self) -> bool {
        self.access.has_rules()
            || self.authenticates()
            || self.snippets.judges_requests
            || self.closed_by.is_some()
    }

    pub fn is_guarded(&self) -> bool {
        self.guards != 0
    }
}

impl<T> Deref for Shared<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T: Clone> DerefMut for Shared<T> {
    fn deref_mut(&mut self) -> &mut T {
        Arc::make_mut(&mut self.0)
    }
}
