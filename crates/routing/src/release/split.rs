//! A release as those who operate it see it: by its Services' names.

use std::collections::BTreeMap;

use lodesman_objects::Name;

use super::{Draw, Member, gcd, grammar};
use crate::Route;

/// The Services that a draw can give, with weights in lowest terms.
pub type Odds = BTreeMap<Name, u64>;

/// Two routes with equal splits give every request the same chances.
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
    /// The members, without the `default-backend`.
    pub fn versions(&self) -> &[Member] {
        &self.release.members
    }

    pub fn split(&self) -> Split {
        let (release, members) = (&self.release, self.versions());
        let rules = release.rules.iter().map(|rule| {
            let owner = members[rule.owner].backend.service.name.clone();
            (owner, rule.condition.to_string(), rule.then.odds(members))
        });
        Split { rules: rules.collect(), unmatched: release.otherwise.odds(members) }
    }

    /// Tells it from the Ingress's other routes.
    pub fn name(&self) -> String {
        route_name(&self.host, &self.path, self.is_exact)
    }
}

pub fn route_name(host: &str, path: &str, is_exact: bool) -> String {
    let host = if host.is_empty() { "*" } else { host };
    format!("{host}{path}{}", if is_exact { " (exact)" } else { "" })
}

/// The Service and the value of each entry in `service-match`, or the first fault.
pub fn match_entries(text: &str) -> Result<Vec<(Name, String)>, String> {
    plain(grammar::matches(text))
}

/// Likewise, for `service-weight`.
pub fn weight_entries(text: &str) -> Result<Vec<(Name, String)>, String> {
    plain(grammar::weights(text))
}

fn plain<T: ToString>(entries: grammar::Entries<T>) -> Result<Vec<(Name, String)>, String> {
    if let Some(broken) = entries.broken.first() {
        return Err(broken.to_string());
    }
    Ok(entries.valid.into_iter().map(|entry| (entry.service, entry.value.to_string())).collect())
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
