//! Finds the match of a listener's rules that took a request, and says why each other one did not.

use std::sync::Arc;

use crate::{
    decide::address,
    explain::{
        Candidate, ExplainedRoute,
        candidates::{describe_mismatch, describe_rule},
    },
    request::RequestHead,
    table::{host::HostRules, ordered::Mismatch, route::Route, servers::Server},
};

/// `route` is what `decide` found. Of the other matches, those whose path fits come first, as they
/// are the nearest misses.
pub(super) fn compare(
    server: &Server,
    request: &RequestHead,
    route: Option<&Arc<Route>>,
) -> (Option<ExplainedRoute>, Vec<Candidate>) {
    let Ok((name, path)) = address(request) else { return Default::default() };
    let mut winner = None::<ExplainedRoute>;
    let (mut near, mut far) = (Vec::new(), Vec::new());
    for pattern in patterns(&name) {
        let host = server.hosts.named(&pattern);
        let Some(HostRules::Ordered(rules)) = host.map(|host| &host.rules) else { continue };
        for rule in rules {
            let described = ExplainedRoute { host: pattern.as_str().into(), ..describe_rule(rule) };
            let mismatch = rule.mismatch(request, &path);
            let reason = match (&mismatch, &winner) {
                (Ok(Some(mismatch)), _) => describe_mismatch(mismatch),
                (Ok(None), None) if route.is_some_and(|it| Arc::ptr_eq(it, &rule.route)) => {
                    winner = Some(described);
                    continue;
                }
                (_, None) => "the request is refused before a rule takes it".into(),
                (_, Some(winner)) if *winner.host != *pattern => {
                    format!("the hostname {} is more specific", winner.host)
                }
                (_, Some(_)) => "it matches too, but has lower precedence".into(),
            };
            let list =
                if matches!(mismatch, Ok(Some(Mismatch::Path))) { &mut far } else { &mut near };
            list.push(Candidate { route: described, reason });
        }
    }
    near.append(&mut far);
    (winner, near)
}

/// The hostnames that a route may have for `name`, in the order in which they are tried.
fn patterns(name: &str) -> impl Iterator<Item = String> {
    let wildcards = name.match_indices('.').filter(|(at, _)| *at > 0);
    let wildcards = wildcards.map(|(at, _)| format!("*{}", &name[at..]));
    let exact = (!name.is_empty() && !name.starts_with('*')).then(|| name.to_owned());
    exact.into_iter().chain(wildcards).chain([String::new()])
}
