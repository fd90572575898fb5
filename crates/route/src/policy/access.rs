//! Allows or denies a request by the client's address.

use http::Method;
use ipnet::IpNet;

use crate::{ranges::Ranges, request::RequestHead};

#[derive(Clone, Debug, Default)]
pub struct Access {
    /// A request gets in if any one guard allows it, instead of needing all of them.
    pub satisfies_any: bool,
    pub denied: Ranges,
    pub allowed: Ranges,
    /// A snippet's `allow` and `deny`. They are asked after `denied` and `allowed`.
    pub rules: Vec<AccessRule>,
    /// `limit_except`: these rules replace all others, for every method but those listed.
    pub by_method: Option<(Vec<Method>, Vec<AccessRule>)>,
}

/// nginx's `allow` or `deny`. The first rule that covers the client decides.
#[derive(Clone, Copy, Debug)]
pub struct AccessRule {
    /// `None` stands for every address.
    pub range: Option<IpNet>,
    pub allows: bool,
}

impl Access {
    pub(crate) fn has_rules(&self) -> bool {
        !(self.rules.is_empty() && self.denied.is_empty() && self.allowed.is_empty())
    }

    /// Whether the client's address is let in; `None` when no rule names it.
    pub fn admits(&self, request: &RequestHead) -> Option<bool> {
        let client = request.provenance.client;
        let ask = |rules: &[AccessRule]| {
            let holds = |rule: &&AccessRule| rule.range.is_none_or(|range| range.contains(&client));
            rules.iter().find(holds).map(|rule| rule.allows)
        };
        match &self.by_method {
            Some((free, rules)) if !free.contains(request.method) && !rules.is_empty() => {
                ask(rules)
            }
            _ if self.denied.contains(client) => Some(false),
            _ if !self.allowed.is_empty() => Some(self.allowed.contains(client)),
            _ => ask(&self.rules),
        }
    }

    /// As in nginx, no rewrite rule gets to answer a request that `limit_except` refuses.
    pub(crate) fn refuses_method(&self, request: &RequestHead) -> bool {
        let is_limited = |(free, _): &(Vec<Method>, _)| !free.contains(request.method);
        self.by_method.as_ref().is_some_and(is_limited)
            && !self.satisfies_any
            && self.admits(request) == Some(false)
    }

    /// As in nginx, the outer level's rules apply only if this level has none.
    pub fn inherit(&mut self, outer: &Self) {
        if !self.has_rules() {
            self.rules.clone_from(&outer.rules);
            self.denied.clone_from(&outer.denied);
            self.allowed.clone_from(&outer.allowed);
        }
    }
}
