//! What a route's guards do with a request, as far as that is known without asking a server.

use http::StatusCode;

use crate::{decide::lookalikes::Lookalike, reply::Reply, scope::Scope, table::route::Route};

/// What one guard says about a request.
enum Answer {
    Yes,
    No(Reply),
    /// It depends on the auth server. The text describes the request to it.
    Open(String),
}

/// The refusal, or else the calls to other servers that the request leads to.
pub(super) fn judge(route: &Route, scope: &Scope) -> Result<Vec<String>, Reply> {
    let mut calls = ask_guards(route, scope)?;
    calls.extend(route.policy.mirror.remote(scope).map(|remote| match remote {
        Ok(remote) => format!("a copy goes to {remote}"),
        Err(cause) => format!("`mirror-target` gets no copy: {cause}"),
    }));
    Ok(calls)
}

/// Like [`judge`], for the guards of the routes that a backend could mistake the request for.
pub(super) fn judge_lookalikes(all: &[Lookalike], scope: &Scope) -> Result<Vec<String>, Reply> {
    let mut calls = Vec::new();
    for Lookalike { route, visit } in all {
        let scope = Scope { route: Some(route), visit: visit.as_deref(), ..*scope };
        calls.extend(ask_guards(route, &scope).map_err(|reply| {
            let reason =
                format!("a backend could read it as {}, where {}", route.path, reply.reason);
            Reply { reason: reason.into(), ..reply }
        })?);
    }
    Ok(calls)
}

fn ask_guards(route: &Route, scope: &Scope) -> Result<Vec<String>, Reply> {
    let policy = &route.policy;
    let is_any = policy.access.satisfies_any;
    let (mut calls, mut refusal) = (Vec::new(), None::<Reply>);
    for answer in [address(route, scope), password(route, scope), auth_server(route, scope)] {
        match answer {
            Some(Answer::No(reply)) => {
                let is_final = !is_any || reply.status.is_server_error();
                if is_final || refusal.as_ref().is_none_or(|it| it.status != 401) {
                    refusal = Some(reply);
                }
                if is_final {
                    break;
                }
            }
            Some(Answer::Open(call)) => (calls, refusal) = (vec![call], None),
            Some(Answer::Yes) if is_any => {
                refusal = None;
                break;
            }
            _ => {}
        }
    }
    if let Some(reply) = refusal {
        return Err(policy
            .external_auth
            .signin(scope)
            .filter(|_| reply.status == 401)
            .unwrap_or(reply));
    }
    Ok(calls)
}

fn address(route: &Route, scope: &Scope) -> Option<Answer> {
    let reason = format!("the address {} is not let in", scope.request.provenance.client);
    Some(match route.policy.access.admits(scope.request)? {
        true => Answer::Yes,
        false => Answer::No(Reply::new(StatusCode::FORBIDDEN, reason)),
    })
}

fn password(route: &Route, scope: &Scope) -> Option<Answer> {
    let users = route.policy.basic_auth.users.as_ref()?;
    let refuse = |reason| Some(Answer::No(Reply::new(StatusCode::UNAUTHORIZED, reason)));
    let Some((user, password)) = scope.request.credentials() else {
        return refuse("the route asks for a password");
    };
    match users.hash_for(&user) {
        Some((hash, true)) if hash.matches(&password) => Some(Answer::Yes),
        Some((_, true)) => refuse("the password is wrong"),
        _ => refuse("`auth-secret` has no usable entry for this user"),
    }
}

fn auth_server(route: &Route, scope: &Scope) -> Option<Answer> {
    let auth = Some(&route.policy.external_auth).filter(|auth| auth.is_on())?;
    Some(match route.inquiry(scope.request, &mut scope.visit.cloned().map(Box::new)) {
        Ok(inquiry) => {
            let signin = auth.signin(scope).and_then(|reply| reply.location);
            let signin =
                signin.map(|url| format!("; its 401 redirects to {url}")).unwrap_or_default();
            Answer::Open(format!(
                "{} {} must answer 2xx first{signin}",
                inquiry.method, inquiry.remote
            ))
        }
        Err(reply) => match reply.status.as_u16() {
            200..=299 => Answer::Yes,
            401 | 403 => Answer::No(reply),
            _ => Answer::No(Reply::new(StatusCode::INTERNAL_SERVER_ERROR, reply.reason)),
        },
    })
}
