//! The part of a document that one run is about. An edit anywhere else does not concern the run.

use lodesman_objects::Name;
use lodesman_route::Split;

use crate::{Document, Survey, plan::State};

/// The routes that list the new version.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Scope(pub Vec<Route>);

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Route {
    pub name: String,
    pub stable: Name,
    members: Vec<Name>,
    split: Split,
}

impl Scope {
    pub fn of(state: &State, service: &Name) -> Result<Self, String> {
        let routes = state.groups_of(service)?.into_iter().map(|group| {
            let mut members = group.members.clone();
            members.sort();
            Route {
                name: group.route.clone(),
                stable: state.stable(group, &[service]).clone(),
                members,
                split: state.splits.get(&group.route).cloned().unwrap_or_default(),
            }
        });
        Ok(Self(routes.collect()))
    }

    pub fn read(
        document: &Document,
        survey: &Survey,
        prefix: &str,
        service: &Name,
    ) -> Result<Self, String> {
        Self::of(&State::read(document, survey, prefix, std::slice::from_ref(service))?, service)
    }

    /// Whether any request can reach the Service, by weight or by a rule.
    pub fn leads_to(&self, service: &Name) -> bool {
        self.0.iter().any(|route| route.split.can_choose(service))
    }

    pub fn stable_services(&self) -> Vec<&Name> {
        let mut names: Vec<_> = self.0.iter().map(|route| &route.stable).collect();
        names.sort();
        names.dedup();
        names
    }

    pub fn stable_name(&self) -> String {
        self.stable_services().into_iter().map(|name| &**name).collect::<Vec<_>>().join(" and ")
    }
}
