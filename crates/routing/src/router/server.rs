//! Lays a host's `server-snippet` under its routes, and gives snippets' locations their routes.

use std::sync::Arc;

use lodesman_objects::{FieldPath, Name, Severity};

use super::{host::Merger, ingress::Compiled};
use crate::{Policy, Route, report::AS_IN_INGRESS_NGINX, snippet::Locations};

impl Merger<'_> {
    /// The route that stands for the host's own level. As in ingress-nginx, the oldest snippet wins.
    pub(super) fn server<'i>(
        &mut self,
        ingresses: impl Iterator<Item = &'i Compiled>,
    ) -> Option<Arc<Route>> {
        let mut snippets =
            ingresses.filter_map(|each| Some((each, each.policy.snippets.server.as_ref()?)));
        let own = snippets.next();
        for (ingress, block) in snippets {
            if let Some((owner, _)) = own.filter(|(_, in_force)| in_force.id != block.id) {
                let message = format!(
                    "for {}, that of the older Ingress {} is in force instead",
                    self.name, owner.object.key
                );
                let field = FieldPath::annotation(format!("{}/server-snippet", self.prefix));
                self.report(Severity::Warning, ingress, field, message).help =
                    Some(AS_IN_INGRESS_NGINX.into());
            }
        }
        let global = self.settings.snippets.server.as_ref();
        let mut blocks = own.map(|(_, block)| block).into_iter().chain(global).peekable();
        blocks.peek()?;
        let mut policy = Policy::default();
        *policy.redirects = self.settings.policy.redirects.none();
        policy.guards_other_spellings =
            own.is_none_or(|(owner, _)| owner.policy.guards_other_spellings);
        blocks.for_each(|block| block.apply_to(&mut policy));
        let ingress = own.map(|(owner, _)| owner.object.key.clone());
        Some(Arc::new(Route::of_snippet(
            ingress,
            self.name,
            Name::from("server"),
            Arc::new(policy),
        )))
    }
}

/// Makes the route inherit from `server`, and builds the locations inside it.
pub(super) fn furnish(route: &mut Arc<Route>, server: Option<&Arc<Route>>) {
    if server.is_none() && route.policy.snippets.locations.is_empty() {
        return;
    }
    let route = Arc::make_mut(route);
    if let Some(server) = server {
        Arc::make_mut(&mut route.policy).inherit(&server.policy);
    }
    route.locations = Locations::within(route);
}
