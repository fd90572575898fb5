//! Chooses which member of a route's traffic split gets a request.

use http::StatusCode;
use lodesman_http::header;

use crate::{
    apply::filters::answer_for_member,
    balance::deck::Dealer,
    protocol::BackendProtocol,
    reply::{Cause, Reply},
    request::RequestHead,
    scope::Scope,
    split::Member,
    table::{RouteTable, route::Route},
};

/// The member that gets a request, and how the request is sent to it.
#[derive(Debug)]
pub struct Forward {
    /// The index to pass to [`Route::member`](crate::Route::member).
    pub member: usize,
    /// Takes the place of that member if the request goes to a Deployment's new pods.
    pub canary: Option<Box<Member>>,
    /// The member is the route's fallback, because no other has a ready endpoint.
    pub is_fallback: bool,
    pub protocol: BackendProtocol,
    /// The rewritten path and query. Without one the backend gets the client's own.
    pub target: Option<Vec<u8>>,
}

impl Forward {
    /// The path and query that the backend gets.
    #[inline]
    pub fn target_for<'a>(&'a self, request: &RequestHead<'a>) -> &'a [u8] {
        self.target.as_deref().unwrap_or_else(|| request.target.path_and_query())
    }
}

/// Call it after the guards, so that a refused request neither counts in a draw nor learns of an
/// outage.
pub fn choose(table: &RouteTable, scope: &Scope, dealer: &mut Dealer) -> Result<Forward, Reply> {
    let route = scope.route.ok_or_else(Reply::not_found)?;
    let (_, draw) = route.traffic.draw_for(scope.request)?;
    let weights = route.traffic.live_weights(draw);
    let stuck = route.stuck(scope.request, &weights).map(|(member, _)| member);
    let drawn = stuck.or_else(|| dealer.deal(table, draw.id, &weights));
    let has_fallback = || route.fallback.as_ref().is_some_and(|each| each.backend.is_ready());
    let Some(member) = drawn.or_else(|| has_fallback().then_some(route.traffic.members.len()))
    else {
        return Err(match route.is_default_backend {
            true => Reply::not_found(),
            false if route.policy.is_standard && draw.weights.iter().all(|&it| it == 0) => {
                let reason = "the rule has no backend with a weight above 0";
                Reply::new(StatusCode::INTERNAL_SERVER_ERROR, reason).because(Cause::InvalidRoute)
            }
            false => Reply::new(
                StatusCode::SERVICE_UNAVAILABLE,
                "no Service that this request may reach has a ready endpoint",
            )
            .because(Cause::NoEndpoints),
        });
    };
    let protocol = route.member(member).map(|member| member.protocol).unwrap_or_default();
    let own_target = match route.version(member).filter(|_| route.policy.is_standard) {
        Some(chosen) => admit(chosen, scope.request)
            .map_err(|reply| Reply { member: member.try_into().ok(), ..reply })?,
        None => None,
    };
    let canary = match route.version(member).filter(|it| it.backend.has_canaries()) {
        Some(member) => choose_canary(table, route, member, scope.request, dealer)?,
        None => None,
    };
    Ok(Forward {
        member,
        canary,
        is_fallback: drawn.is_none(),
        protocol: protocol_for(protocol, scope.request),
        target: own_target.or_else(|| scope.rewritten_target()),
    })
}

/// Answers for a member of a standard route that cannot take its share, or whose filters answer.
/// Otherwise gives the path and query that the member's rewrite makes.
fn admit(member: &Member, request: &RequestHead) -> Result<Option<Vec<u8>>, Reply> {
    let target = answer_for_member(member, request)?;
    if member.is_ready() || member.has_any_pod() {
        return Ok(target);
    }
    let reason = format!("the Service {} has no ready endpoint", member.backend.service);
    Err(Reply::new(StatusCode::SERVICE_UNAVAILABLE, reason).because(Cause::NoEndpoints))
}

fn protocol_for(protocol: BackendProtocol, request: &RequestHead) -> BackendProtocol {
    // HTTP/2 has no `Upgrade`, and most servers that speak it take WebSockets over HTTP/1.1.
    let is_websocket = || request.headers.lists(&header::UPGRADE, b"websocket");
    match protocol {
        BackendProtocol::H2c if is_websocket() => BackendProtocol::Http,
        BackendProtocol::H2 if is_websocket() => BackendProtocol::Https,
        other => other.for_client(request.connection.is_secure),
    }
}

#[cold]
fn choose_canary(
    table: &RouteTable,
    route: &Route,
    member: &Member,
    request: &RequestHead,
    dealer: &mut Dealer,
) -> Result<Option<Box<Member>>, Reply> {
    let endpoints = member.backend.endpoints();
    let draw = route.revision_draw(member, &endpoints, request)?;
    let settled = draw.settled.map(|(index, _)| index);
    let index = settled.or_else(|| dealer.deal(table, member.version_id, &draw.weights));
    let canary = index.and_then(|index| endpoints.canaries.get(index));
    Ok(canary.map(|canary| Box::new(member.for_canary(canary))))
}
