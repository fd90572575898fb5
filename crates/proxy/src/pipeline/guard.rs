//! Decides whether a request may reach its route, by the client's address, basic authentication and
//! the auth server.

mod auth_server;
mod cache;
mod password;

use http::StatusCode;
use lodesman_http::header;
use lodesman_route::{Cause, Lookalike, Policy, Reply, Route};

use crate::request::RequestContext;

#[inline]
pub(super) fn is_needed(context: &RequestContext) -> bool {
    context.policy().is_some_and(Policy::is_guarded)
}

pub(super) async fn admit(context: &mut RequestContext) -> Result<(), Reply> {
    let Some(route) = context.route.clone() else { return Ok(()) };
    withhold_headers(context, &route.policy);
    match ask_guards(context, &route).await {
        Err(refusal) if refusal.status == StatusCode::UNAUTHORIZED => {
            let request = context.routed_head();
            let signin = route.policy.external_auth.signin(&context.scope(&request));
            let cause = refusal.cause;
            Err(signin.unwrap_or(refusal).because(cause))
        }
        outcome => outcome,
    }
}

/// Applies the guards of other routes that a backend could take this request for, as it might take
/// `/ADMIN` for `/admin`. After a refusal the context keeps the refusing route, so that the log
/// names its Ingress.
pub(super) async fn admit_to_lookalikes(
    context: &mut RequestContext,
    lookalikes: Vec<Lookalike>,
) -> Result<(), Reply> {
    let namespace = |route: &Route| route.source.as_ref().map(|key| key.namespace.clone());
    let (own_route, own_visit) = (context.route.take(), context.visit.take());
    for Lookalike { route, visit } in lookalikes {
        let is_stranger = own_route.as_deref().and_then(namespace) != namespace(&route);
        let earlier = context.extras().to_backend.len();
        (context.route, context.visit) = (Some(route), visit);
        // That route's snippet may remove a header which its auth server would believe.
        let unedited = context.edit_headers()?;
        admit(context).await?;
        if let Some(unedited) = unedited {
            context.undo_edits(*unedited);
        }
        // An auth server may answer with a token, which is not for another namespace's backend.
        if is_stranger {
            context.extras().to_backend[earlier..].iter_mut().for_each(|(_, value)| *value = None);
        }
    }
    (context.route, context.visit) = (own_route, own_visit);
    Ok(())
}

/// Removes the client's password, and any headers that only the auth server may set, whichever
/// guard lets the request in.
fn withhold_headers(context: &mut RequestContext, policy: &Policy) {
    let is_set_anew =
        policy.headers.to_backend.iter().any(|(name, _)| *name == header::AUTHORIZATION);
    let password =
        (policy.basic_auth.users.is_some() && !is_set_anew).then_some(header::AUTHORIZATION);
    for name in policy.external_auth.response_headers.iter().cloned().chain(password) {
        context.extras().to_backend.push((name, None));
    }
}

/// Asks the guards in nginx's order: address, password, auth server. With `satisfy: any`, the first
/// that accepts decides, and if all refuse, a 401 is preferred to a 403.
async fn ask_guards(context: &mut RequestContext, route: &Route) -> Result<(), Reply> {
    let policy = &route.policy;
    let is_any = policy.access.satisfies_any;
    let mut refusal = None;
    match policy.access.admits(&context.routed_head()) {
        Some(true) if is_any => return Ok(()),
        Some(false) if is_any => {
            refusal = Some(Reply::from(StatusCode::FORBIDDEN).because(Cause::Denied))
        }
        Some(false) => return Err(Reply::from(StatusCode::FORBIDDEN).because(Cause::Denied)),
        _ => {}
    }
    if let Some(users) = &policy.basic_auth.users {
        match password::is_good(users, &context.routed_head(), route).await? {
            true if is_any => return Ok(()),
            true => {}
            false => {
                refusal = Some(Reply::from(StatusCode::UNAUTHORIZED).because(Cause::BasicAuth))
            }
        }
    }
    let lacks_password = refusal.as_ref().is_some_and(|it| it.cause == Cause::BasicAuth);
    if policy.external_auth.is_on() && (is_any || !lacks_password) {
        match Box::pin(auth_server::ask(context, route)).await? {
            None => return Ok(()),
            Some(_) if lacks_password => {}
            its_own => refusal = its_own,
        }
    }
    if lacks_password {
        context
            .extras()
            .to_client
            .push((header::WWW_AUTHENTICATE, policy.basic_auth.challenge().as_bytes().into()));
    }
    refusal.map_or(Ok(()), Err)
}
