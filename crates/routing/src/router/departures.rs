//! Where a route behaves otherwise than in ingress-nginx, with a request that shows it.

use crate::{Route, table::Paths};

pub(super) struct Departure {
    pub path: String,
    pub message: String,
}

pub(super) fn departure(route: &Route, paths: &Paths) -> Option<String> {
    if let Some(rewrite) = route.rewrite().filter(|rewrite| rewrite.text.contains('?')) {
        return Some(format!(
            "a request for {} is rewritten to {}; ingress-nginx ignores a target with a query",
            route.path, rewrite.text
        ));
    }
    find(route, paths).map(|departure| departure.message)
}

/// A path that is matched otherwise.
pub(super) fn find(route: &Route, paths: &Paths) -> Option<Departure> {
    let path = &*route.path;
    let departure = |path: &str, outcome: &str| {
        Some(Departure { path: path.into(), message: format!("a request for {path} {outcome}") })
    };
    if route.pattern.is_some() {
        return None;
    }
    if paths.is_regex() && route.is_exact {
        return match route.policy.is_guarded() {
            true => None,
            false => departure(
                &format!("{path}x"),
                "does not match; on this regex host it does in ingress-nginx",
            ),
        };
    }
    let bare = path.strip_suffix('/').filter(|bare| !bare.is_empty())?;
    if paths.routes().iter().any(|other| *other.path == *bare) {
        return None;
    }
    let upstream = if paths.is_regex() { "passes it by" } else { "answers 301" };
    match paths.find(bare.as_bytes()) {
        _ if route.is_exact => {
            departure(bare, &format!("does not match; ingress-nginx {upstream}"))
        }
        Ok(Some(found)) if found.id == route.id => {
            departure(bare, &format!("is served; ingress-nginx {upstream}"))
        }
        _ => None,
    }
}
