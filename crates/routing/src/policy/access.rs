//! Who may reach a route, by address.

use http::Method;
use ipnet::IpNet;

use crate::{
    Policy, RequestHead,
    annotations::{Declaration, Risk::*, declare, set, value::*},
    ranges::Ranges,
};

#[derive(Clone, Debug, Default)]
pub struct Access {
    /// One guard that lets a request in is enough.
    pub satisfies_any: bool,
    denied: Ranges,
    allowed: Ranges,
    /// A snippet's, which are asked after the annotations' ranges.
    pub(crate) rules: Vec<Rule>,
    /// `limit_except`: these rules replace all others, for every method but those listed.
    pub(crate) by_method: Option<(Vec<Method>, Vec<Rule>)>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Rule {
    /// `None` is `all`.
    pub range: Option<IpNet>,
    pub allows: bool,
}

pub(super) static ANNOTATIONS: &[Declaration<Policy>] = &[
    declare::<Policy>(
        "allowlist-source-range",
        "",
        "The addresses and ranges, separated by commas, that may connect. Others get 403.",
        |policy, text| set(&mut policy.access.allowed, Ranges::parse(text)),
    )
    .alias("whitelist-source-range")
    .risk(Medium)
    .also_key()
    .guards_route(),
    declare::<Policy>(
        "denylist-source-range",
        "",
        "Those that get 403, even if they are allowed too.",
        |policy, text| set(&mut policy.access.denied, Ranges::parse(text)),
    )
    .risk(Medium)
    .also_key()
    .guards_route(),
    declare::<Policy>(
        "satisfy",
        "all",
        "`any`: an allowed address, a password or the auth server is enough alone.",
        |policy, text| {
            set(&mut policy.access.satisfies_any, one_of(text, &[("all", false), ("any", true)]))
        },
    )
    .guards_route(),
    declare(
        "lodesman/guard-other-spellings",
        "true",
        "The guards of `/admin` also hold for `/ADMIN` and `/%2561dmin`, and those of an Exact path with a final slash.",
        |policy, text| set(&mut policy.guards_other_spellings, boolean(text)),
    ),
];

impl Access {
    pub(crate) fn has_rules(&self) -> bool {
        !(self.rules.is_empty() && self.denied.is_empty() && self.allowed.is_empty())
    }

    /// Whether the client's address is let in; `None` when no rule names it.
    pub fn verdict(&self, request: &RequestHead) -> Option<bool> {
        let client = request.origin.client;
        let ask = |rules: &[Rule]| {
            let holds = |rule: &&Rule| rule.range.is_none_or(|range| range.contains(&client));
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
            && self.verdict(request) == Some(false)
    }

    /// As in nginx, the outer level's rules count only where there are none.
    pub(crate) fn inherit(&mut self, outer: &Self) {
        if !self.has_rules() {
            self.rules.clone_from(&outer.rules);
            self.denied.clone_from(&outer.denied);
            self.allowed.clone_from(&outer.allowed);
        }
    }
}
