//! From a route to the version that serves the request.

use http::StatusCode;

use crate::{BackendProtocol, Dealer, Reply, RouteTable, Scope};

#[derive(Debug, PartialEq)]
pub struct Forward {
    /// For [`Route::member`](crate::Route::member).
    pub member: usize,
    /// The member is the `default-backend` annotation's, standing in for empty Services.
    pub is_fallback: bool,
    pub protocol: BackendProtocol,
    /// The rewritten path and query. Without one the backend gets the client's own.
    pub target: Option<String>,
}

/// It comes after the guards, so that a refused request neither takes a turn nor learns of an outage.
pub fn choose(table: &RouteTable, scope: &Scope, dealer: &mut Dealer) -> Result<Forward, Reply> {
    let route = scope.route.ok_or_else(Reply::not_found)?;
    let (_, draw) = route.release.draw_for(scope.request)?;
    let weights = route.release.live_weights(draw);
    let stuck = route.stuck(scope.request, &weights).map(|(member, _)| member);
    let drawn = stuck.or_else(|| dealer.deal(table, draw, &weights));
    let has_fallback = || route.fallback.as_ref().is_some_and(|each| each.backend.is_ready());
    let Some(member) = drawn.or_else(|| has_fallback().then_some(route.release.members.len()))
    else {
        return Err(match route.is_default_backend {
            true => Reply::not_found(),
            false => Reply::new(
                StatusCode::SERVICE_UNAVAILABLE,
                "no Service that this request may reach has a ready endpoint",
            ),
        });
    };
    let is_plain = drawn.is_none() || route.is_default_backend;
    let protocol = route.policy.protocol.for_client(scope.request.connection.is_secure);
    Ok(Forward {
        member,
        is_fallback: drawn.is_none(),
        protocol: if is_plain { BackendProtocol::Http } else { protocol },
        target: scope.visit.and_then(|visit| visit.target(scope.request.uri.query())),
    })
}
