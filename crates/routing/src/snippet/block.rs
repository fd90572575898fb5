//! The typed rules of one level of a snippet, and how they join a policy.

use std::{sync::Arc, time::Duration};

use http::{HeaderName, Method};
use lodesman_objects::Name;

use super::{Matcher, Step};
use crate::{Policy, ResponseRules, Template, Timeouts, annotations::Parser, policy::access::Rule};

#[derive(Debug, Default)]
pub(crate) struct Block {
    pub script: Vec<Step>,
    pub access: Vec<Rule>,
    pub by_method: Option<(Vec<Method>, Vec<Rule>)>,
    pub response: ResponseRules,
    pub to_backend: Vec<(HeaderName, Template)>,
    pub to_grpc_backend: Vec<(HeaderName, Template)>,
    pub auth_variables: Vec<(Name, Template)>,
    pub locations: Vec<(Matcher, Arc<Block>)>,
    pub is_internal: bool,
    pub timeouts: Vec<(SetTimeout, Duration)>,
    /// Values that their parsers have accepted.
    pub settings: Vec<(Parser<Policy>, String)>,
    /// Stands for the text and the place of the block.
    pub id: u64,
}

pub(super) type SetTimeout = fn(&mut Timeouts, Duration);

impl Block {
    /// Adds the rules at the policy's own level, after those that it has.
    pub fn apply_to(&self, policy: &mut Policy) {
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
        let snippets = &mut *policy.snippets;
        snippets.script.extend_from_slice(&self.script);
        snippets.locations.extend_from_slice(&self.locations);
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
            || self.script.iter().any(Step::may_refuse)
            || self.locations.iter().any(|(_, block)| block.is_guard())
    }
}

impl Policy {
    /// Takes over what nginx lets a location inherit from the level around it.
    pub(crate) fn inherit(&mut self, outer: &Self) {
        self.access.inherit(&outer.access);
        self.guards = self.guards.wrapping_add(outer.guards);
        self.response.inherit(&outer.response);
        self.timeouts.client_body = self.timeouts.client_body.or(outer.timeouts.client_body);
    }

    /// The policy of a snippet's `location` inside this one's.
    pub(crate) fn for_location(&self, block: &Block) -> Self {
        let mut inner = Self {
            access: Default::default(),
            response: Default::default(),
            snippets: Default::default(),
            cors: Default::default(),
            default_backend: None,
            ..self.clone()
        };
        *inner.redirects = self.redirects.none();
        inner.access.satisfies_any = self.access.satisfies_any;
        block.apply_to(&mut inner);
        inner.inherit(self);
        inner
    }
}
