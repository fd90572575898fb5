//! Summarises a route's traffic split by the names of its Services. `lodesman release` compares
//! these summaries to check its own edits.

use std::collections::BTreeMap;

use super::route::Route;
use crate::{
    name::Name,
    split::{Draw, Member, gcd},
};

/// The Services that a draw can give, with weights in lowest terms.
pub type Odds = BTreeMap<Name, u64>;

/// The summary of a traffic split. Two routes with equal summaries give every request the same
/// chances.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Split {
    /// In the order in which they are asked: the Service, the rule, and the draw that follows.
    pub rules: Vec<(Name, String, Odds)>,
    pub unmatched: Odds,
}

impl Split {
    /// Whether any request can be given to the Service.
    pub fn can_choose(&self, service: &str) -> bool {
        let mut draws = self.rules.iter().map(|(.., odds)| odds).chain([&self.unmatched]);
        draws.any(|odds| odds.contains_key(service))
    }
}

impl Route {
    /// The members of the traffic split, without the fallback.
    pub fn versions(&self) -> &[Member] {
        &self.traffic.members
    }

    pub fn split(&self) -> Split {
        let (traffic, members) = (&self.traffic, self.versions());
        let rules = traffic.rules.iter().map(|rule| {
            let owner = members[rule.owner].backend.service.name.clone();
            (owner, rule.condition.to_string(), rule.then.odds(members))
        });
        Split { rules: rules.collect(), unmatched: traffic.otherwise.odds(members) }
    }

    /// A name that tells the route from the others of its source, such as `a.com/api (exact)`.
    pub fn name(&self) -> String {
        match &self.rule {
            Some(rule) => rule.to_string(),
            None => route_name(&self.host, &self.path, self.is_exact),
        }
    }
}

pub fn route_name(host: &str, path: &str, is_exact: bool) -> String {
    let host = if host.is_empty() { "*" } else { host };
    format!("{host}{path}{}", if is_exact { " (exact)" } else { "" })
}

impl Draw {
    fn odds(&self, members: &[Member]) -> Odds {
        let mut odds = Odds::new();
        for (member, &weight) in
            members.iter().zip(&self.weights).filter(|(_, weight)| **weight > 0)
        {
            *odds.entry(member.backend.service.name.clone()).or_default() += weight;
        }
        let divisor = odds.values().copied().fold(0, gcd).max(1);
        odds.values_mut().for_each(|weight| *weight /= divisor);
        odds
    }
}
