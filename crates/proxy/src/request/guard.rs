//! Whether a request may reach its route: by its address, its password and the auth server.

mod auth_server;
mod cache;
mod password;

use http::{StatusCode, header};
use lodesman_routing::{Lookalike, Policy, Reply, Route};

use crate::telemetry::Record;

#[inline]
pub(super) fn is_needed(record: &Record) -> bool {
    record.policy().is_some_and(Policy::is_guarded)
}

pub(super) async fn admit(record: &mut Record) -> Result<(), Reply> {
    let Some(route) = record.route.clone() else { return Ok(()) };
    withhold_headers(record, &route.policy);
    match ask_guards(record, &route).await {
        Err(StatusCode::UNAUTHORIZED) => {
            let request = record.routed_head();
            let signin = route.policy.external_auth.signin(&record.scope(&request));
            Err(signin.unwrap_or_else(|| StatusCode::UNAUTHORIZED.into()))
        }
        outcome => Ok(outcome?),
    }
}

/// Asks the guards of the routes that a backend could take the request for. A refusal stays with
/// the route that made it, so that the log names the Ingress whose guard it was.
pub(super) async fn admit_to_lookalikes(
    record: &mut Record,
    lookalikes: Vec<Lookalike>,
) -> Result<(), Reply> {
    let namespace = |route: &Route| route.ingress.as_ref().map(|key| key.namespace.clone());
    let (own_route, own_visit) = (record.route.take(), record.visit.take());
    for Lookalike { route, visit } in lookalikes {
        let is_stranger = own_route.as_deref().and_then(namespace) != namespace(&route);
        let earlier = record.extras().to_backend.len();
        (record.route, record.visit) = (Some(route), visit);
        admit(record).await?;
        // An auth server may answer with a token, which is not for another namespace's backend.
        if is_stranger {
            record.extras().to_backend[earlier..].iter_mut().for_each(|(_, value)| *value = None);
        }
    }
    (record.route, record.visit) = (own_route, own_visit);
    Ok(())
}

/// Whichever guard lets the request in, the backend gets no password and no forged identity.
fn withhold_headers(record: &mut Record, policy: &Policy) {
    let is_set_anew =
        policy.headers.to_backend.iter().any(|(name, _)| name == header::AUTHORIZATION);
    let password =
        (policy.basic_auth.users.is_some() && !is_set_anew).then_some(header::AUTHORIZATION);
    for name in policy.external_auth.response_headers.iter().cloned().chain(password) {
        record.extras().to_backend.push((name, None));
    }
}

/// nginx's order. With `satisfy: any` the first yes is final, and a 401 beats a 403.
async fn ask_guards(record: &mut Record, route: &Route) -> Result<(), StatusCode> {
    let policy = &route.policy;
    let is_any = policy.access.satisfies_any;
    let mut refusal = None;
    match policy.access.verdict(&record.routed_head()) {
        Some(true) if is_any => return Ok(()),
        Some(false) if is_any => refusal = Some(StatusCode::FORBIDDEN),
        Some(false) => return Err(StatusCode::FORBIDDEN),
        _ => {}
    }
    if let Some(users) = &policy.basic_auth.users {
        match password::is_good(users, &record.routed_head(), route).await? {
            true if is_any => return Ok(()),
            true => {}
            false => refusal = Some(StatusCode::UNAUTHORIZED),
        }
    }
    let lacks_password = refusal == Some(StatusCode::UNAUTHORIZED);
    if policy.external_auth.is_on() && (is_any || !lacks_password) {
        match Box::pin(auth_server::ask(record, route)).await? {
            status if status.is_success() => return Ok(()),
            _ if lacks_password => {}
            status => refusal = Some(status),
        }
    }
    if lacks_password {
        record.extras().to_client.push((header::WWW_AUTHENTICATE, policy.basic_auth.challenge()));
    }
    refusal.map_or(Ok(()), Err)
}
