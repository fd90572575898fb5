//! Finds routes that match or rewrite a path differently than in ingress-nginx. The merge turns
//! them into notes, and the audit lists them.

use lodesman_route::{Route, table::Paths};

pub(crate) struct Departure {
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
    path_departure(route, paths).map(|departure| departure.message)
}

/// A path that this route matches differently than in ingress-nginx, if there is one.
pub(super) fn path_departure(route: &Route, paths: &Paths) -> Option<Departure> {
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
