//! A host's rules as nginx has them: the path alone decides, and the best match wins.

use std::sync::Arc;

use super::{
    paths::Paths,
    route::{
        Route,
        locations::{Found, Rival},
    },
};
use crate::budget::StepLimit;

#[derive(Debug, Default)]
pub struct NginxRules {
    pub paths: Paths,
    /// The routes that lost their path to an older source. Only `explain` reads them.
    pub shadowed: Box<[Arc<Route>]>,
    /// Holds the rules and locations of nginx's `server` level, which come before any route's.
    pub server: Option<Arc<Route>>,
    /// The route whose policy redirects the path `/` elsewhere.
    pub app_root: Option<Arc<Route>>,
}

impl NginxRules {
    /// The route or location that a normalised path leads to, before any rewrite.
    pub fn route_for(&self, path: &[u8]) -> Option<&Route> {
        Some(self.find(path).ok()??.route)
    }

    pub(crate) fn find(&self, path: &[u8]) -> Result<Option<Found<'_>>, StepLimit> {
        let route = self.paths.find(path)?;
        let Some(locations) = self.server.as_ref().and_then(|server| server.locations.as_ref())
        else {
            return route.map(|route| Found::at(route, path, true)).transpose();
        };
        // ingress-nginx writes Prefix `/a` as the exact `/a` and the prefix `/a/`.
        let rival = route.map(|route| match route.path.as_bytes() {
            _ if self.paths.is_regex() => (route, Rival::Regex),
            own if own == path && (route.is_exact || !own.ends_with(b"/")) => (route, Rival::Exact),
            own => (route, Rival::Prefix(own.len() + usize::from(!own.ends_with(b"/")))),
        });
        locations.find(path, rival)
    }
}
