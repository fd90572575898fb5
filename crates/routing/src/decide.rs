//! From a request to what is done with it: the route, then the version.

use std::{borrow::Cow, sync::Arc};

use http::{Method, StatusCode};

use crate::{
    BackendProtocol, Dealer, RequestHead, Route, RouteTable, path, pattern::StepLimit, table::Host,
    template::Scope,
};

/// cert-manager answers its challenges over plain HTTP.
const ACME_PATH: &str = "/.well-known/acme-challenge";

#[derive(Debug)]
pub struct Decision<'t> {
    /// `None` when the request is refused before a route is found.
    pub route: Option<&'t Arc<Route>>,
    pub action: Action,
}

#[derive(Debug, PartialEq)]
pub enum Action {
    Forward(Forward),
    Reply(Reply),
}

#[derive(Debug, PartialEq)]
pub struct Forward {
    /// For [`Route::member`].
    pub member: usize,
    /// The member is the `default-backend` annotation's, standing in for empty Services.
    pub is_fallback: bool,
    pub protocol: BackendProtocol,
    /// The rewritten path and query. Without one the backend gets the client's own.
    pub target: Option<String>,
}

/// An answer that needs no backend.
#[derive(Debug, PartialEq)]
pub struct Reply {
    pub status: StatusCode,
    pub location: Option<String>,
    /// For operators; it is never sent to the client.
    pub reason: Cow<'static, str>,
}

pub fn decide<'t>(
    table: &'t RouteTable,
    request: &RequestHead,
    dealer: &mut Dealer,
) -> Decision<'t> {
    match locate(table, request) {
        Err(reply) => Decision { route: None, action: Action::Reply(reply) },
        Ok(found) => Decision {
            route: Some(found.route),
            action: found.serve(table, request, dealer).map_or_else(Action::Reply, Action::Forward),
        },
    }
}

pub(crate) struct Located<'t, 'r> {
    pub host: &'t Host,
    pub route: &'t Arc<Route>,
    pub name: Cow<'r, str>,
    pub path: Cow<'r, [u8]>,
}

pub(crate) fn locate<'t, 'r>(
    table: &'t RouteTable,
    request: &RequestHead<'r>,
) -> Result<Located<'t, 'r>, Reply> {
    if matches!(*request.method, Method::TRACE | Method::CONNECT) {
        return Err(Reply::new(
            StatusCode::METHOD_NOT_ALLOWED,
            "TRACE and CONNECT are not proxied",
        ));
    }
    let bad_request = |reason| Reply::new(StatusCode::BAD_REQUEST, reason);
    let name = request.host().ok_or_else(|| bad_request("the host is malformed"))?;
    let raw = request.uri.path().as_bytes();
    let path = path::normalise(raw)
        .ok_or_else(|| bad_request("the path has a bad escape, or climbs above the root"))?;
    let host = table.host(&name);
    let route = host.paths.find(&path)?.ok_or_else(Reply::not_found)?;

    // The backend gets the raw path, and may not read it as we do.
    if host.has_guards && *path != *raw {
        for reading in path::other_readings(raw) {
            let other = host.paths.find(&reading)?;
            if other.is_some_and(|other| !other.policy.has_same_guards(&route.policy)) {
                return Err(bad_request("the raw and the normalised path have different guards"));
            }
        }
    }
    Ok(Located { host, route, name, path })
}

impl Located<'_, '_> {
    fn serve(
        &self,
        table: &RouteTable,
        request: &RequestHead,
        dealer: &mut Dealer,
    ) -> Result<Forward, Reply> {
        let route = &**self.route;
        if route.host.is_empty() && route.path.len() == 1 && *self.path == *b"/healthz" {
            return Err(Reply::new(StatusCode::OK, "load balancers probe this path"));
        }
        if let Some(guard) = self.host.closed_by.as_ref().or(route.policy.closed_by.as_ref()) {
            let reason = format!("the route is closed, because `{guard}` cannot be honoured");
            return Err(Reply::new(StatusCode::SERVICE_UNAVAILABLE, reason));
        }
        if let Some(redirect) = self.https_redirect(table, request) {
            return Err(redirect);
        }

        let (_, draw) = route.release.draw_for(request)?;
        let drawn = dealer.deal(table, draw, &route.release.live_weights(draw));
        let has_fallback = || route.fallback.as_ref().is_some_and(|each| each.backend.is_ready());
        let member = drawn.or_else(|| has_fallback().then_some(route.release.members.len()));
        let target = self.rewritten(request, member)?;
        match member {
            Some(member) => {
                let is_plain = drawn.is_none() || route.is_default_backend;
                let protocol = if is_plain { BackendProtocol::Http } else { route.policy.protocol };
                Ok(Forward { member, is_fallback: drawn.is_none(), protocol, target })
            }
            None if route.is_default_backend => Err(Reply::not_found()),
            None => Err(Reply::new(
                StatusCode::SERVICE_UNAVAILABLE,
                "no Service that this request may reach has a ready endpoint",
            )),
        }
    }

    fn https_redirect(&self, table: &RouteTable, request: &RequestHead) -> Option<Reply> {
        let policy = &self.route.policy;
        let redirects = !request.secure
            && (policy.force_ssl_redirect
                || policy.ssl_redirect && table.tls(&self.name).is_some())
            && !self.route.path.starts_with(ACME_PATH);
        redirects.then(|| {
            let target = request.target();
            let trimmed = target.strip_suffix('/').filter(|_| !policy.preserve_trailing_slash);
            let location = format!("https://{}{}", self.name, trimmed.unwrap_or(target));
            Reply::redirect(
                table.settings.redirect_status,
                location,
                "the route is served over HTTPS",
            )
        })
    }

    fn rewritten(
        &self,
        request: &RequestHead,
        member: Option<usize>,
    ) -> Result<Option<String>, Reply> {
        let route = &**self.route;
        let Some(rewrite) = route.rewrite() else { return Ok(None) };
        let captures = route.pattern.as_ref().map(|pattern| pattern.captures(&self.path));
        let target = rewrite.apply(&Scope {
            request,
            path: &self.path,
            captures: &captures.transpose()?.unwrap_or_default(),
            route,
            member: member.and_then(|member| route.member(member)),
        });
        match rewrite.is_redirect {
            true => Err(Reply::redirect(StatusCode::FOUND, target, "`rewrite-target` is a URL")),
            false => Ok(Some(target)),
        }
    }
}

impl Reply {
    fn new(status: StatusCode, reason: impl Into<Cow<'static, str>>) -> Self {
        Self { status, location: None, reason: reason.into() }
    }

    fn redirect(status: StatusCode, location: String, reason: &'static str) -> Self {
        Self { location: Some(location), ..Self::new(status, reason) }
    }

    fn not_found() -> Self {
        Self::new(StatusCode::NOT_FOUND, "no rule matches, and there is no default backend")
    }
}

impl From<StepLimit> for Reply {
    fn from(_: StepLimit) -> Self {
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, "a regular expression hit its step limit")
    }
}
