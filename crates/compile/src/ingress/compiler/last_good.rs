//! Keeps the last good `service-match` and `service-weight` in force while an edit to them is
//! broken.

use std::sync::Arc;

use foldhash::HashMap;
use lodesman_objects::Name;
use lodesman_route::Backend;

use crate::ingress::policy::IngressPolicy;

/// The last policy with good release rules, and the groups that they were written for.
pub(crate) struct LastGood {
    pub policy: Arc<IngressPolicy>,
    /// Each route's id and Services.
    pub groups: Box<[(u64, Box<[Name]>)]>,
}

/// For a group of backends in the broken edit, finds the matching group in the last good version.
pub(crate) struct EarlierGroups<'a> {
    by_route: HashMap<u64, &'a [Name]>,
    /// The largest group that each Service was in.
    by_service: HashMap<&'a Name, &'a [Name]>,
}

impl LastGood {
    pub fn earlier_groups(&self) -> EarlierGroups<'_> {
        let mut by_service = HashMap::<_, &[Name]>::default();
        for (_, members) in &self.groups {
            for member in members {
                let largest = by_service.entry(member).or_default();
                if members.len() > largest.len() {
                    *largest = members;
                }
            }
        }
        let by_route = self.groups.iter().map(|(route, members)| (*route, &**members)).collect();
        EarlierGroups { by_route, by_service }
    }
}

impl EarlierGroups<'_> {
    /// The backends that the last good rules may choose between; `None` if they know none of them.
    ///
    /// A Service that joined the group with the broken edit is left out, even if it already served
    /// another path: those rules have no entry for it, and would give it the default weight.
    pub fn keep(&self, route: u64, backends: &[Arc<Backend>]) -> Option<Vec<Arc<Backend>>> {
        let among = |members: &&[Name]| {
            let kept = backends.iter().filter(|each| members.contains(&each.service.name));
            Some(kept.cloned().collect::<Vec<_>>()).filter(|kept| !kept.is_empty())
        };
        // The edit may also have added or renamed the path.
        let elsewhere = || backends.iter().find_map(|each| self.by_service.get(&each.service.name));
        self.by_route.get(&route).and_then(among).or_else(|| elsewhere().and_then(among))
    }
}
