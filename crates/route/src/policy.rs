//! What a route does with its requests, apart from choosing a backend: guards, limits, headers,
//! redirects, timeouts and so on.
//!
//! Each feature has a module here with its data. What needs the route or the request's variables is
//! in `apply`.

pub mod access;
pub(crate) mod affinity;
pub mod backend_handshake;
pub(crate) mod balancing;
pub mod basic_auth;
pub mod client_certificates;
pub mod cors;
pub mod error_pages;
pub mod external_auth;
pub mod fastcgi;
pub mod headers;
pub mod limits;
pub(crate) mod member;
pub(crate) mod mirror;
pub mod record;
mod redirects;
pub mod remote;
pub mod replacements;
pub mod response;
pub mod retries;
pub mod rewrite;
pub mod script;
mod sending;
pub mod timeouts;
pub mod traces;

use std::{
    hash::Hash,
    ops::{Deref, DerefMut},
    sync::{Arc, LazyLock},
};

pub use self::member::filters;
use self::{
    access::Access,
    affinity::Affinity,
    backend_handshake::BackendHandshake,
    balancing::Balancing,
    basic_auth::BasicAuth,
    cors::Cors,
    error_pages::ErrorPages,
    external_auth::ExternalAuth,
    fastcgi::FastCgi,
    filters::Filters,
    headers::Headers,
    limits::Limits,
    mirror::Mirror,
    record::RecordHead,
    redirects::Redirects,
    replacements::Replacements,
    response::ResponseRules,
    retries::{Retries, Retry},
    script::Snippets,
    sending::Sending,
    timeouts::Timeouts,
    traces::TracePolicy,
};
use crate::{condition::StickyBy, hash::identity, name::Name};

/// The routes of one source usually share one policy. `default()` is all zeros, even the timeouts,
/// so each front end sets its own defaults.
#[derive(Clone, Debug, Default)]
pub struct Policy {
    /// In bytes; `None` is unlimited.
    pub body_limit: Option<u64>,
    pub timeouts: Timeouts,
    pub retries: Retries,
    pub sending: Sending,
    pub fastcgi: Shared<FastCgi>,
    pub traces: Shared<TracePolicy>,
    pub backend_handshake: Shared<BackendHandshake>,
    pub affinity: Shared<Affinity>,
    pub balancing: Shared<Balancing>,
    pub access: Shared<Access>,
    pub basic_auth: Shared<BasicAuth>,
    pub external_auth: Shared<ExternalAuth>,
    pub mirror: Shared<Mirror>,
    pub headers: Shared<Headers>,
    pub response: Shared<ResponseRules>,
    pub limits: Shared<Limits>,
    pub cors: Shared<Cors>,
    pub replacements: Shared<Replacements>,
    pub error_pages: Shared<ErrorPages>,
    pub redirects: Shared<Redirects>,
    pub snippets: Shared<Snippets>,
    /// Keeps a client on one member of the traffic split, in place of a random draw.
    pub sticky_by: Option<Arc<StickyBy>>,
    pub record: Shared<RecordHead>,
    /// The name of a guard that cannot be honoured. While it is set, the route answers 503.
    pub closed_by: Option<Name>,
    /// The name of a broken guard that covers the route's whole host.
    pub host_closed_by: Option<Name>,
    /// A hash of the policy's guards. It is equal for policies with the same guards, and 0 for
    /// none.
    pub guards: u64,
    /// The guards of `/admin` also apply to other spellings, such as `/ADMIN`.
    pub guards_other_spellings: bool,
    /// The route follows Gateway API and the HTTP standards, and has none of nginx's habits. Of the
    /// settings, only those about the network apply to it.
    pub is_standard: bool,
    pub filters: Option<Arc<Filters>>,
    /// Why the route is invalid. While it is set, the route answers 500.
    pub fault: Option<Name>,
    /// The tries that the route asks for, beyond those of `retries`.
    pub retry: Option<Arc<Retry>>,
}

/// A feature's options, copied on write. Policies that leave the feature alone share one value.
#[derive(Clone, Debug, Default)]
pub struct Shared<T>(Arc<T>);

impl Policy {
    /// The defaults of a Gateway API route. Bodies are streamed and have no limit.
    pub fn standard() -> Self {
        // A policy's empty parts are allocated once, and shared by all routes.
        static STANDARD: LazyLock<Policy> = LazyLock::new(|| Policy {
            is_standard: true,
            timeouts: Timeouts::STANDARD,
            retries: Retries::standard(),
            ..Policy::default()
        });
        STANDARD.clone()
    }

    pub fn add_guard(&mut self, guard: impl Hash) {
        self.guards = self.guards.wrapping_add(identity(guard));
    }

    pub fn authenticates(&self) -> bool {
        self.basic_auth.users.is_some() || self.external_auth.is_on()
    }

    /// Whether the policy refuses any client. [`Self::is_guarded`] is also true of settings that
    /// only close the route when they are broken.
    pub fn keeps_some_out(&self) -> bool {
        self.access.has_rules()
            || self.authenticates()
            || self.snippets.judges_requests
            || self.closed_by.is_some()
    }

    pub fn is_guarded(&self) -> bool {
        self.guards != 0
    }

    /// Takes over what nginx lets a location inherit from the level around it.
    pub fn inherit(&mut self, outer: &Self) {
        self.access.inherit(&outer.access);
        self.guards = self.guards.wrapping_add(outer.guards);
        self.response.inherit(&outer.response);
        if !outer.limits.zones.is_empty() {
            self.limits.inherit(&outer.limits);
        }
        self.timeouts.client_body = self.timeouts.client_body.or(outer.timeouts.client_body);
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
