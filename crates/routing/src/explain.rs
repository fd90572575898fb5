//! Why a request goes where it does.

mod guards;
mod passthrough;

use std::{borrow::Cow, sync::Arc};

use lodesman_objects::{Key, Name};
use serde::Serialize;

use crate::{
    Dealer, Decision, Reply, RequestHead, Route, RouteTable, Scope, Steering, choose, decide,
    decide::address, table::Host,
};

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Explanation {
    pub route: Option<ExplainedRoute>,
    /// The other routes of the host, and those of hosts that match less well.
    pub candidates: Vec<Candidate>,
    /// The release rule that decided, as `service: header("name", "value")`.
    pub rule: Option<String>,
    /// Every Service of the route; empty when the request never reaches a draw.
    pub shares: Vec<Share>,
    /// The requests that it leads to besides: to an auth server, and to a mirror.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub calls: Vec<String>,
    pub outcome: Outcome,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ExplainedRoute {
    pub ingress: Option<Key>,
    /// Empty for a rule without a host.
    pub host: Name,
    pub path: Name,
    /// How the path is matched: `Exact`, `Prefix`, `Regex`, `Snippet`, or `Default` for what no rule takes.
    pub path_type: &'static str,
}

#[derive(Debug, Serialize)]
pub struct Candidate {
    #[serde(flatten)]
    pub route: ExplainedRoute,
    /// Why it lost.
    pub reason: String,
}

#[derive(Debug, Serialize)]
pub struct Share {
    pub service: Key,
    pub port: String,
    /// Of requests like this one.
    pub percent: f64,
    pub endpoints: Vec<String>,
    /// Why the share is 0, or why the Service stands in or is stuck to.
    pub note: Option<String>,
    /// Which endpoint gets the request, unless they take turns.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub choice: Option<String>,
}

#[derive(Debug, Serialize)]
#[serde(tag = "action", rename_all = "lowercase")]
pub enum Outcome {
    /// `target` is the path and query that the backend gets.
    Forward {
        target: String,
        protocol: String,
    },
    Reply {
        status: u16,
        location: Option<String>,
        reason: String,
    },
}

pub fn explain(table: &RouteTable, request: &RequestHead) -> Explanation {
    if let Some(explanation) = passthrough::explain(table, request) {
        return explanation;
    }
    let Decision { route, visit, reply, lookalikes, .. } = decide(table, request);
    let scope = Scope {
        request,
        route: route.map(|route| &**route),
        member: None,
        visit: visit.as_deref(),
    };
    let judged = reply
        .map_or(Ok(route), Err)
        .and_then(|route| route.map_or(Ok(Vec::new()), |route| guards::judge(route, &scope)))
        .and_then(|calls| Ok([calls, guards::judge_lookalikes(&lookalikes, &scope)?].concat()));
    let (calls, reply) =
        judged.map_or_else(|reply| (Vec::new(), Some(reply)), |calls| (calls, None));
    let open = route.filter(|_| reply.is_none());
    let (rule, shares) = open.and_then(|route| shares(route, &scope)).unwrap_or_default();
    let found = route.zip(address(request).ok()).map(|(route, (name, path))| Located {
        host: table.host(&name),
        route,
        name,
        path,
    });
    Explanation {
        route: found.as_ref().map(|found| describe(found.host, found.route)),
        candidates: found.as_ref().map(|found| candidates(table, found)).unwrap_or_default(),
        rule,
        shares,
        calls,
        outcome: match reply.map_or_else(|| choose(table, &scope, &mut Dealer::new(0)), Err) {
            Ok(forward) => Outcome::Forward {
                target: forward.target.unwrap_or_else(|| request.target().into()),
                protocol: format!("{:?}", forward.protocol).to_uppercase(),
            },
            Err(reply) => Outcome::Reply {
                status: reply.status.as_u16(),
                reason: match route.and_then(|route| page_maker(table, route, &reply)) {
                    Some(service) => format!("{}; {service} makes the page", reply.reason),
                    None => reply.reason.into(),
                },
                location: reply.location,
            },
        },
    }
}

struct Located<'a> {
    host: &'a Host,
    route: &'a Arc<Route>,
    name: Cow<'a, str>,
    path: Cow<'a, [u8]>,
}

/// The Service that answers in place of `reply`, under `custom-http-errors`.
fn page_maker(table: &RouteTable, route: &Route, reply: &Reply) -> Option<Key> {
    let culprit = crate::policy::error_pages::Culprit::Proxy(reply);
    let pages = route.error_page_route(table)?;
    let service = pages.members().next()?.backend.service.clone();
    route.intercepts(&table.settings, reply.status, culprit).then_some(service)
}

fn describe(host: &Host, route: &Route) -> ExplainedRoute {
    let path_type = match route {
        Route { is_snippet: true, .. } => "Snippet",
        Route { is_implicit: true, .. } => "Default",
        Route { is_exact: true, pattern: None, .. } => "Exact",
        _ if host.paths.is_regex() => "Regex",
        _ => "Prefix",
    };
    let Route { ingress, host, path, .. } = route.clone();
    ExplainedRoute { ingress, host, path, path_type }
}

fn candidates(table: &RouteTable, found: &Located) -> Vec<Candidate> {
    let Located { host, route: winner, .. } = found;
    let mut candidates = Vec::new();
    let mut add = |host, route: &Route, reason: String| {
        candidates.push(Candidate { route: describe(host, route), reason });
    };
    let rules = |host: &Host| -> Vec<_> {
        host.paths
            .routes()
            .iter()
            .cloned()
            .enumerate()
            .filter(|(_, route)| !route.is_implicit)
            .collect()
    };
    for (index, route) in rules(host).iter().filter(|(_, route)| !Arc::ptr_eq(route, winner)) {
        let reason = match describe(host, winner).path_type {
            _ if !host.paths.could_serve(*index, &found.path) => "the path does not match".into(),
            _ if !host.paths.routes().iter().enumerate().any(|(index, route)| {
                Arc::ptr_eq(route, winner) && host.paths.could_serve(index, &found.path)
            }) =>
            {
                "a snippet takes the request elsewhere".into()
            }
            "Exact" => "an Exact path wins".into(),
            "Prefix" => format!("{} is a longer prefix", winner.path),
            _ => format!("{} is tried first: expressions go by length, longest first", winner.path),
        };
        add(host, route, reason);
    }
    for route in &host.shadowed {
        add(host, route, "an older Ingress has the same path".into());
    }
    for other in table.hosts_for(&found.name).skip(1) {
        for (_, route) in rules(other) {
            add(other, &route, format!("the host {} is more specific", winner.host));
        }
    }
    candidates
}

fn shares(route: &Route, scope: &Scope) -> Option<(Option<String>, Vec<Share>)> {
    let (release, request) = (&route.release, scope.request);
    let (rule, draw) = release.draw_for(request).ok()?;
    let weights = release.live_weights(draw);
    let stuck = route.stuck(request, &weights);
    let total: u64 = weights.iter().sum();
    let in_play = route.members().take(weights.len() + usize::from(total == 0));
    let shares = in_play.enumerate().map(|(index, member)| {
        let backend = &member.backend;
        let conditions: Vec<_> = (release.rules().iter().filter(|rule| rule.owner == index))
            .map(|rule| rule.condition.to_string())
            .collect();
        let (percent, note) = match weights.get(index) {
            _ if !member.is_ready() => (0.0, Some("it has no ready endpoint".into())),
            None => (100.0, Some("it stands in, as the `default-backend`".into())),
            Some(0) if rule.is_none() && !conditions.is_empty() => {
                (0.0, Some(format!("none of its rules matches: {}", conditions.join(", "))))
            }
            Some(0) if rule.is_some() => (0.0, Some("the rule leaves it no share".into())),
            Some(0) => (0.0, Some("it has no weight in this draw".into())),
            Some(&weight) => match &stuck {
                Some((chosen, why)) if *chosen == index => (100.0, Some(why.to_string())),
                Some(_) => (0.0, Some("this client is kept on another Service".into())),
                None => (weight as f64 * 100.0 / total as f64, None),
            },
        };
        let scope = Scope { member: Some(member), ..*scope };
        let steering = Steering::of(&scope, &mut Dealer::new(0)).filter(|_| percent > 0.0);
        let choice = steering.and_then(|steering| steering.describe(&scope));
        let endpoints = member.endpoints().iter().map(ToString::to_string).collect();
        Share {
            service: backend.service.clone(),
            port: backend.port.to_string(),
            percent,
            endpoints,
            note,
            choice,
        }
    });
    let rule = rule.map(|rule| {
        format!("{}: {}", release.members[rule.owner].backend.service.name, rule.condition)
    });
    Some((rule, shares.collect()))
}
