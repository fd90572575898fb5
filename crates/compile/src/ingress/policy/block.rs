//! The typed rules of one block of a snippet, and how they are added to a policy.

use std::{sync::Arc, time::Duration};

use http::Method;
use lodesman_http::HeaderName;
use lodesman_objects::Name;
use lodesman_route::{
    ResponseRules, Template, Timeouts,
    policy::{access::AccessRule, script::Statement, timeouts::SetTimeout},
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
    /// Directives that equal an annotation: its parser, and a value that the parser has accepted.
    pub settings: Vec<(Parser<IngressPolicy>, String)>,
    /// A hash of the snippet's text and of the block's position in it.
    pub id: u64,
}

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
}

impl Block {
    /// Adds the block's rules to the policy, after those that it already has.
    pub fn apply_to(&self, policy: &mut IngressPolicy) {
        if !self.access.is_empty() || self.by_method.is_some() {
            policy.access.rules.extend_from_slice(&self.access);
            policy.access.by_method = self.by_method.clone().or(policy.access.by_method.take());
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
        for (parse, value) in &self.settings {
            drop(parse(policy, value));
        }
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

impl IngressPolicy {
    /// The policy of a snippet's `location` inside this one's.
    pub(crate) fn for_location(&self, block: &Block) -> Self {
        let mut inner = Self { blocks: Default::default(), default_backend: None, ..self.clone() };
        inner.access = Default::default();
        inner.response = Default::default();
        inner.snippets = Default::default();
        inner.cors = Default::default();
        *inner.redirects = self.redirects.none();
        inner.access.satisfies_any = self.access.satisfies_any;
        block.apply_to(&mut inner);
        inner.inherit(self);
        inner
    }
}
