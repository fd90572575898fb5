//! The typed rules of one block of a snippet, and how they are added to a policy.

use std::{sync::Arc, time::Duration};

use http::Method;
use lodesman_http::HeaderName;
use lodesman_objects::Name;
use lodesman_route::{
    BackendProtocol, ResponseRules, Template, Timeouts,
    policy::{access::AccessRule, limits::ZoneLimits, script::Statement, timeouts::SetTimeout},
    table::Matcher,
};

use super::IngressPolicy;
use crate::ingress::value::Parser;

/// The rules of a whole snippet, or of one `location` or `if` in it.
#[derive(Debug, Default)]
pub(crate) struct Block {
    pub script: Vec<Statement>,
    pub access: Vec<AccessRule>,
    pub by_method: Option<(Vec<Method>, Vec<AccessRule>)>,
    pub response: ResponseRules,
    pub to_backend: Vec<(HeaderName, Template)>,
    pub to_grpc_backend: Vec<(HeaderName, Template)>,
    pub auth_variables: Vec<(Name, Template)>,
    pub locations: Vec<(Matcher, Arc<Block>)>,
    pub is_internal: bool,
    pub timeouts: Vec<(SetTimeout, Duration)>,
    pub settings: Vec<Setting>,
    pub limits: ZoneLimits,
    /// A hash of the snippet's text and of the block's position in it.
    pub id: u64,
}

/// A directive that sets one value of a policy, as an annotation does.
#[derive(Debug)]
pub(crate) struct Setting {
    pub directive: Name,
    pub parse: Parser<IngressPolicy>,
    /// A value that `parse` has accepted.
    pub value: String,
    /// Whether the directive applies to backends of a protocol.
    pub concerns: fn(BackendProtocol) -> bool,
    pub has_own: HasOwn,
}

/// Whether annotations give a route a value of its own, so that it inherits none. The arguments are
/// the route's policy, and the ConfigMap's.
pub(crate) type HasOwn = fn(&IngressPolicy, &IngressPolicy) -> bool;

/// An Ingress's snippets, as far as they are not yet part of a route's policy.
#[derive(Clone, Debug, Default)]
pub(crate) struct SnippetBlocks {
    /// The `location` blocks inside a route's own.
    pub locations: Vec<(Matcher, Arc<Block>)>,
    /// The rules of `server-snippet`.
    pub server: Option<Arc<Block>>,
    /// The rules of `auth-snippet`.
    pub auth: Option<Arc<Block>>,
    /// The texts of `configuration-snippet`, `server-snippet` and `auth-snippet`, in that order.
    pub texts: [Option<Name>; 3],
    /// The directives of the [`Setting`]s that have been applied, which are therefore not inherited.
    pub applied: Vec<Name>,
}

impl Block {
    /// Adds the block's rules to the policy, after those that it already has.
    pub fn apply_to(&self, policy: &mut IngressPolicy) {
        if !self.access.is_empty() || self.by_method.is_some() {
            policy.access.rules.extend_from_slice(&self.access);
            policy.access.by_method = self.by_method.clone().or(policy.access.by_method.take());
        }
        if !self.limits.is_empty() {
            policy.limits.zones.extend(&self.limits);
        }
        policy.response.extend(&self.response);
        let headers =
            if policy.protocol.is_grpc() { &self.to_grpc_backend } else { &self.to_backend };
        for (name, value) in headers {
            policy.headers.set(name.clone(), value.clone());
        }
        policy.blocks.locations.extend_from_slice(&self.locations);
        let snippets = &mut *policy.snippets;
        snippets.script.extend_from_slice(&self.script);
        snippets.auth_variables.extend_from_slice(&self.auth_variables);
        snippets.is_internal |= self.is_internal;
        snippets.judges_requests |= self.judges_requests();
        self.apply_timeouts(&mut policy.timeouts);
        self.settings.iter().for_each(|setting| setting.apply_to(policy));
        if self.is_guard() {
            policy.add_guard(self.id);
        }
    }

    pub fn apply_timeouts(&self, timeouts: &mut Timeouts) {
        self.timeouts.iter().for_each(|(set, time)| set(timeouts, *time));
    }

    pub fn is_guard(&self) -> bool {
        !self.access.is_empty() || self.judges_requests()
    }

    fn judges_requests(&self) -> bool {
        self.by_method.is_some()
            || self.is_internal
            || self.script.iter().any(Statement::may_refuse)
            || self.locations.iter().any(|(_, block)| block.is_guard())
    }
}

impl Setting {
    pub fn apply_to(&self, policy: &mut IngressPolicy) {
        if (self.concerns)(policy.protocol) {
            drop((self.parse)(policy, &self.value));
            if !policy.blocks.applied.contains(&self.directive) {
                policy.blocks.applied.push(self.directive.clone());
            }
        }
    }
}

impl IngressPolicy {
    /// The policy of a snippet's `location` inside this one's.
    pub(crate) fn for_location(&self, block: &Block) -> Self {
        let mut inner = Self { blocks: Default::default(), default_backend: None, ..self.clone() };
        inner.access = Default::default();
        inner.response = Default::default();
        inner.snippets = Default::default();
        inner.cors = Default::default();
        if !inner.limits.zones.is_empty() {
            inner.limits.zones = Default::default();
        }
        *inner.redirects = self.redirects.none();
        inner.access.satisfies_any = self.access.satisfies_any;
        block.apply_to(&mut inner);
        inner.inherit(self);
        inner
    }
}
