//! Chooses which member of a route's traffic split gets a request.

use http::StatusCode;

use crate::{
    balance::deck::Dealer,
    protocol::BackendProtocol,
    reply::Reply,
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
            false => Reply::new(
                StatusCode::SERVICE_UNAVAILABLE,
                "no Service that this request may reach has a ready endpoint",
            ),
        });
    };
    let protocol = route.member(member).map(|member| member.protocol).unwrap_or_default();
    let canary = match route.version(member).filter(|it| it.backend.has_canaries()) {
        Some(member) => choose_canary(table, route, member, scope.request, dealer)?,
        None => None,
    };
    Ok(Forward {
        member,
        canary,
        is_fallback: drawn.is_none(),
        protocol: protocol.for_client(scope.request.connection.is_secure),
        target: scope.visit.and_then(|visit| visit.target(scope.request.target.query())),
    })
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
