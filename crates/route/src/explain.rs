//! Explains where a request goes and why, for `lodesman explain request`.
//!
//! It calls the same `decide` and `choose` as the proxy, and sends nothing.

mod candidates;
mod guards;
mod passthrough;
mod revisions;

use lodesman_http::url_text;
use serde::Serialize;

use self::candidates::Located;
use crate::{
    balance::{Steering, deck::Dealer},
    decide::{Decision, address, choose::choose, decide},
    name::{Name, QualifiedName, Source},
    policy::error_pages::Culprit,
    reply::Reply,
    request::RequestHead,
    scope::Scope,
    split::Member,
    table::{RouteTable, route::Route},
};

/// Where a request goes, and why. Its JSON form is part of the command's output.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Explanation {
    pub route: Option<ExplainedRoute>,
    /// The other routes of the host, and those of hosts that match less well.
    pub candidates: Vec<Candidate>,
    /// The rule of the traffic split that matched, as `service: header("name", "value")`.
    pub rule: Option<String>,
    /// Every Service of the route; empty when the request never reaches a draw.
    pub shares: Vec<Share>,
    /// The further requests that the proxy would make: to an auth server, and to a mirror.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub calls: Vec<String>,
    pub outcome: Outcome,
}

/// A route, as an explanation names it.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ExplainedRoute {
    /// The object that the route comes from. The manual shows it under the JSON key `ingress`.
    #[serde(rename = "ingress")]
    pub source: Option<Source>,
    /// Empty for a rule without a host.
    pub host: Name,
    pub path: Name,
    pub path_type: MatchKind,
}

/// How a route's path is matched.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub enum MatchKind {
    Exact,
    Prefix,
    Regex,
    /// A `location` in a snippet.
    Snippet,
    /// The route takes the paths that no rule takes.
    Default,
}

/// A route that did not get the request.
#[derive(Debug, Serialize)]
pub struct Candidate {
    #[serde(flatten)]
    pub route: ExplainedRoute,
    /// Why it lost.
    pub reason: String,
}

/// One Service of the route, and its chance of getting the request.
#[derive(Debug, Serialize)]
pub struct Share {
    pub service: QualifiedName,
    pub port: String,
    /// While a Deployment is being released, its Service has one share for each revision.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub revision: Option<Name>,
    /// The share of requests like this one that the Service gets.
    pub percent: f64,
    pub endpoints: Vec<String>,
    /// Why the share is 0, or why the Service gets all such requests.
    pub note: Option<String>,
    /// Which endpoint gets the request, unless they take turns.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub choice: Option<String>,
}

/// What finally happens to the request.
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
        request,
        route,
        name,
        path,
    });
    Explanation {
        route: found.as_ref().map(|found| found.describe()),
        candidates: found.as_ref().map(|found| found.candidates(table)).unwrap_or_default(),
        rule,
        shares,
        calls,
        outcome: match reply.map_or_else(|| choose(table, &scope, &mut Dealer::new(0)), Err) {
            Ok(forward) => Outcome::Forward {
                target: url_text(forward.target_for(request)).into(),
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

/// The Service that answers in place of `reply`, under `custom-http-errors`.
fn page_maker(table: &RouteTable, route: &Route, reply: &Reply) -> Option<QualifiedName> {
    let culprit = Culprit::Proxy(reply);
    let pages = route.error_page_route(table)?;
    let service = pages.members().next()?.backend.service.clone();
    route.intercepts(&table.settings, reply.status, culprit).then_some(service)
}

fn shares(route: &Route, scope: &Scope) -> Option<(Option<String>, Vec<Share>)> {
    let (traffic, request) = (&route.traffic, scope.request);
    let (rule, draw) = traffic.draw_for(request).ok()?;
    let weights = traffic.live_weights(draw);
    let stuck = route.stuck(request, &weights);
    let total: u64 = weights.iter().sum();
    let in_play = route.members().take(weights.len() + usize::from(total == 0));
    let shares = in_play.enumerate().flat_map(|(index, member)| {
        let backend = &member.backend;
        let conditions: Vec<_> = (traffic.rules().iter().filter(|rule| rule.owner == index))
            .map(|rule| rule.condition.to_string())
            .collect();
        let serves_by_canary =
            backend.has_canaries() && weights.get(index).is_some_and(|&it| it > 0);
        let (percent, note) = match weights.get(index) {
            _ if !member.is_ready() && !serves_by_canary => {
                (0.0, Some("it has no ready endpoint".into()))
            }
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
        let whole = Share::of(member, scope, percent, note);
        match index < weights.len() && backend.has_canaries() {
            true => revisions::divide(whole, route, member, scope),
            false => vec![whole],
        }
    });
    let rule = rule.map(|rule| {
        format!("{}: {}", traffic.members[rule.owner].backend.service.name, rule.condition)
    });
    Some((rule, shares.collect()))
}

impl Share {
    fn of(member: &Member, scope: &Scope, percent: f64, note: Option<String>) -> Self {
        let scope = Scope { member: Some(member), ..*scope };
        let steering = Steering::of(&scope, &mut Dealer::new(0)).filter(|_| percent > 0.0);
        Self {
            service: member.backend.service.clone(),
            port: member.backend.port.to_string(),
            revision: member.revision.clone(),
            percent,
            endpoints: member.endpoints().iter().map(ToString::to_string).collect(),
            note,
            choice: steering.and_then(|steering| steering.describe(&scope)),
        }
    }
}
