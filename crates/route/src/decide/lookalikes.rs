//! Finds the guarded routes that a backend could take a request for.
//!
//! `/ADMIN` does not match the rule `/admin`, yet a backend that ignores case serves its admin page
//! for it. Such a request keeps its own route, and has to pass the guards of `/admin` as well.

use std::sync::Arc;

use super::Walk;
use crate::{
    path,
    reply::{Ambiguity, Cause, Reply},
    table::route::Route,
    visit::Visit,
};

const READ_AS_GUARDED: &str = "a backend could read the path as one that is refused";
/// Each spelling costs a search for its route, so their number is bounded.
const SPELLING_LIMIT: usize = 64;

/// Another route whose guards the request has to pass.
#[derive(Debug)]
pub struct Lookalike {
    pub route: Arc<Route>,
    /// What that route's rules made of the request. Its auth server may be told of it.
    pub visit: Option<Box<Visit>>,
}

impl Walk<'_, '_> {
    /// An `Err` means that one of these routes refuses the request outright, before any guard is
    /// asked.
    pub(super) fn lookalikes(&self) -> Result<Vec<Lookalike>, Reply> {
        let mut found: Vec<Lookalike> = Vec::new();
        let Some(own) = self.route.filter(|_| self.host.has_guards) else { return Ok(found) };
        for spelling in self.other_spellings()? {
            let mut other = Walk { start: &spelling, route: None, visit: None, ..*self };
            let outcome = other.run();
            let Some(route) = other.route else { continue };
            let policy = &route.policy;
            if !policy.keeps_some_out() || !policy.guards_other_spellings {
                continue;
            }
            let has_same_guards = |route: &Route| route.policy.guards == policy.guards;
            if has_same_guards(own) || found.iter().any(|each| has_same_guards(&each.route)) {
                continue;
            }
            match outcome {
                Err(reply) if !reply.status.is_success() => {
                    let ambiguity = Some(Ambiguity::Lookalike);
                    return Err(Reply { reason: READ_AS_GUARDED.into(), ambiguity, ..reply }
                        .because(Cause::AmbiguousPath));
                }
                _ => found.push(Lookalike { route: route.clone(), visit: other.visit }),
            }
        }
        Ok(found)
    }

    fn other_spellings(&self) -> Result<Vec<Vec<u8>>, Reply> {
        let (raw, guarded) = (self.request.target.path(), &self.host.guarded_paths);
        if self.start == raw && !path::has_separators(raw) {
            return Ok(guarded.respell(raw));
        }
        let refusal = Reply::two_readings;
        let mut spellings = guarded.respell(self.start);
        for reading in path::readings(raw).ok_or_else(refusal)? {
            spellings.append(&mut guarded.respell(&reading.path));
            // `compare_readings` has dealt with the other readings as they stand.
            if reading.is_decoded_again() {
                spellings.push(reading.path);
            }
        }
        spellings.sort_unstable();
        spellings.dedup();
        (spellings.len() <= SPELLING_LIMIT).then_some(spellings).ok_or_else(refusal)
    }
}
