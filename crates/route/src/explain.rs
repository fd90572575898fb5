//! Explains where a request goes and why, for `lodesman explain request`.
//!
//! It calls the same `decide` and `choose` as the proxy, and sends nothing.

mod candidates;
mod entrance;
mod gateway;
mod guards;
mod passthrough;
mod revisions;

use lodesman_http::url_text;
use serde::{Serialize, Serializer, ser::SerializeMap};

use self::candidates::Located;
pub use self::entrance::Entrance;
use crate::{
    balance::{Steering, deck::Dealer},
    decide::{
        Decision, address,
        choose::{Forward, choose},
        decide,
    },
    name::{Name, QualifiedName, Source},
    policy::error_pages::Culprit,
    reply::Reply,
    request::RequestHead,
    scope::Scope,
    split::Member,
    table::{RouteTable, route::Route},
};

/// nginx's status for a connection that is closed without an answer.
const CLOSED: u16 = 444;

/// Where a request goes, and why. Its JSON form is part of the command's output.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Explanation {
    /// Set if the request arrives at a Gateway.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub listener: Option<ExplainedListener>,
    pub route: Option<ExplainedRoute>,
    /// The other routes of the host, and those of hosts that match less well.
    pub candidates: Vec<Candidate>,
    /// The rule of the traffic split that matched, as `service: header("name", "value")`.
    pub rule: Option<String>,
    /// What the filters of a Gateway's route do.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub filters: Vec<String>,
    /// Every Service of the route; empty when the request never reaches a draw.
    pub shares: Vec<Share>,
    /// The further requests that the proxy would make: to an auth server, and to a mirror.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub calls: Vec<String>,
    pub outcome: Outcome,
}

/// The listener of a Gateway that a request arrives at.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ExplainedListener {
    pub gateway: Source,
    /// `None` if no listener of the port has the request's host.
    pub name: Option<Name>,
    /// Empty for a listener that takes any host.
    pub hostname: Name,
    pub port: u16,
    /// The explanation assumes that the client has shown a valid one.
    pub needs_client_certificate: bool,
}

/// A route, as an explanation names it.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ExplainedRoute {
    /// The object that the route comes from.
    #[serde(flatten, serialize_with = "serialize_source")]
    pub source: Option<Source>,
    /// The name or place of the rule in a Gateway's route.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rule: Option<Name>,
    /// Empty for a rule without a host.
    pub host: Name,
    pub path: Name,
    pub path_type: MatchKind,
    /// What the match asks of the method, the headers and the query.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<String>,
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
    /// The route takes whole connections, whatever their paths.
    Connection,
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
    /// What the backend's own filters do.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub filters: Vec<String>,
    /// What happens to this share, if that is not the explanation's outcome.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub outcome: Option<Outcome>,
}

/// What finally happens to the request.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "action", rename_all = "lowercase")]
pub enum Outcome {
    /// `target` is the path and query that the backend gets.
    Forward {
        target: String,
        protocol: String,
        /// The `Host` that a filter gives the backend.
        #[serde(skip_serializing_if = "Option::is_none")]
        host: Option<Name>,
    },
    Reply {
        status: u16,
        location: Option<String>,
        reason: String,
    },
}

pub fn explain(table: &RouteTable, request: &RequestHead) -> Explanation {
    let special = gateway::explain(table, request).or_else(|| passthrough::explain(table, request));
    if let Some(explanation) = special {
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
        listener: None,
        filters: Vec::new(),
        route: found.as_ref().map(|found| found.describe()),
        candidates: found.as_ref().map(|found| found.candidates(table)).unwrap_or_default(),
        rule,
        shares,
        calls,
        outcome: match reply.map_or_else(|| choose(table, &scope, &mut Dealer::new(0)), Err) {
            Ok(forward) => Outcome::forward(&forward, request, None),
            Err(reply) => Outcome::Reply {
                status: reply.status.as_u16(),
                reason: match route.and_then(|route| page_maker(table, route, &reply)) {
                    Some(service) => format!("{}; {service} makes the page", reply.reason),
                    None if reply.status == 404 && gateway::is_unclaimed(table, request) => {
                        "no listener on this port has a route for the host".into()
                    }
                    None => reply.reason.into(),
                },
                location: reply.location,
            },
        },
    }
}

impl Explanation {
    /// An explanation with nothing but its outcome.
    fn of(outcome: Outcome) -> Self {
        let (listener, route, rule, candidates, filters, shares, calls) = Default::default();
        Self { listener, route, candidates, rule, filters, shares, calls, outcome }
    }
}

impl Outcome {
    fn forward(forward: &Forward, request: &RequestHead, host: Option<&str>) -> Self {
        Self::Forward {
            target: url_text(forward.target_for(request)).into(),
            protocol: format!("{:?}", forward.protocol).to_uppercase(),
            host: host.map(Name::from),
        }
    }
}

impl From<Reply> for Outcome {
    fn from(Reply { status, location, reason, .. }: Reply) -> Self {
        Self::Reply { status: status.as_u16(), location, reason: reason.into() }
    }
}

/// The key `ingress` is always there. A route of any other kind leaves it null, and adds `kind` and
/// `name`.
fn serialize_source<S: Serializer>(source: &Option<Source>, to: S) -> Result<S::Ok, S::Error> {
    let mut map = to.serialize_map(None)?;
    map.serialize_entry("ingress", &source.as_ref().filter(|it| it.kind == "Ingress"))?;
    if let Some(source) = source.as_ref().filter(|it| it.kind != "Ingress") {
        map.serialize_entry("kind", source.kind)?;
        map.serialize_entry("name", source)?;
    }
    map.end()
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
            filters: Vec::new(),
            outcome: None,
        }
    }
}
