//! Where a route behaves otherwise than in ingress-nginx, with a request that shows it.

use crate::{Route, table::Paths};

pub(super) fn departure(route: &Route, paths: &Paths) -> Option<String> {
    let path = &*route.path;
    let serves = |request: &str| matches!(paths.find(request.as_bytes()), Ok(Some(found)) if found.id == route.id);
    if let Some(rewrite) = route.rewrite().filter(|rewrite| rewrite.text.contains('?')) {
        return Some(format!(
            "a request for {path} is rewritten to {}; ingress-nginx ignores a target with a query",
            rewrite.text
        ));
    }
    if route.pattern.is_some() {
        return None;
    }
    if paths.is_regex() && route.is_exact {
        return (!route.policy.is_guarded()).then(|| {
            format!(
                "a request for {path}x does not match; on this regex host it does in ingress-nginx"
            )
        });
    }
    let bare = path.strip_suffix('/').filter(|bare| !bare.is_empty())?;
    if paths.routes().iter().any(|other| *other.path == *bare) {
        return None;
    }
    let upstream = if paths.is_regex() { "passes it by" } else { "answers 301" };
    match route.is_exact {
        true => Some(format!("a request for {bare} does not match; ingress-nginx {upstream}")),
        false => serves(bare)
            .then(|| format!("a request for {bare} is served; ingress-nginx {upstream}")),
    }
}
