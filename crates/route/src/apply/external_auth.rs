//! Builds the request to an auth server, and applies its answer. The proxy does the sending.

use std::time::Duration;

use http::{HeaderValue, StatusCode};
use lodesman_http::HeaderName;

use super::script::run_script;
use crate::{
    path,
    policy::{
        external_auth::{ExternalAuth, Inquiry},
        remote::{Remote, target_climbs},
        timeouts::Timeouts,
    },
    reply::{Cause, Reply},
    request::RequestHead,
    scope::Scope,
    table::route::Route,
    template::{Template, escape::Escape},
    visit::Visit,
};

/// The read and send timeout for an auth server. As in ingress-nginx, the route's own do not apply.
const PATIENCE: Duration = Duration::from_mins(1);

impl Route {
    /// Builds the request to the auth server, after running any auth snippet. An `Err` takes the
    /// place of the server's answer, and may have a 2xx status.
    pub fn inquiry(
        &self,
        request: &RequestHead,
        visit: &mut Option<Box<Visit>>,
    ) -> Result<Inquiry, Reply> {
        let auth = &self.policy.external_auth;
        let (read, send) = (PATIENCE, PATIENCE);
        let mut timeouts = Timeouts { read, send, ..self.policy.timeouts };
        if let Some(block) = &auth.snippet {
            block.timeouts.iter().for_each(|(set, time)| set(&mut timeouts, *time));
            // The snippet runs on a copy of the visit. Only its variables are kept, not its
            // captures or `$args`.
            let visit = self.visit(request, visit)?;
            let mut own = visit.clone();
            let ran = run_script(&block.script, request, self, &mut own);
            visit.take_variables(own);
            match ran {
                // An exemption for `^/public` must not cover `/public/../admin`.
                Err(reply) if reply.status.is_success() && target_climbs(request.target.path()) => {
                }
                Err(reply) if reply.cause == Cause::RuleLimit => return Err(reply),
                Err(Reply { status, cause, .. }) => {
                    return Err(Reply::new(status, "the `auth-snippet` answers").because(cause));
                }
                Ok(_) => {}
            }
        }
        let scope = Scope { request, route: Some(self), member: None, visit: visit.as_deref() };
        let remote = auth.url.as_ref().map_or(Err("there is none"), |url| url.fill_in(&scope));
        let remote =
            remote.map_err(|cause| failure(format!("`auth-url` is not asked: {cause}")))?;
        // With a URL such as `/check$request_uri`, a client could use `..` to reach a page that
        // always answers 200.
        if target_climbs(remote.target.as_bytes()) {
            return Err(Reply::new(
                StatusCode::FORBIDDEN,
                "the path of `auth-url` climbs with `..`",
            )
            .because(Cause::AmbiguousPath));
        }
        let header = |(name, value): &(HeaderName, Template)| (name.clone(), value.header(&scope));
        let headers: Vec<_> = auth.headers.iter().map(header).collect();
        if is_own_echo(request, &headers) {
            return Err(failure("`auth-url` leads back to a route that it guards".into()));
        }
        let (method, cache_key) = (auth.method.clone(), auth.cache_key(&scope, &remote));
        Ok(Inquiry { method: method.unwrap_or_default(), remote, headers, timeouts, cache_key })
    }

    /// Runs `auth_request_set`. The request's observer must supply the auth server's response.
    pub fn set_auth_variables(
        &self,
        request: &RequestHead,
        visit: &mut Option<Box<Visit>>,
    ) -> Result<(), Reply> {
        for (name, value) in &self.policy.snippets.auth_variables {
            let visit = self.visit(request, visit)?;
            let scope = Scope { request, route: Some(self), member: None, visit: Some(visit) };
            let value = value.bytes(&scope, Escape::None);
            visit.set_variable(name, value);
        }
        Ok(())
    }

    fn visit<'v>(
        &self,
        request: &RequestHead,
        slot: &'v mut Option<Box<Visit>>,
    ) -> Result<&'v mut Visit, Reply> {
        if let Some(visit) = slot {
            return Ok(visit);
        }
        let mut visit = Visit::new(&path::normalise(request.target.path()).unwrap_or_default());
        self.capture_path(&mut visit)?;
        Ok(slot.insert(visit))
    }
}

impl ExternalAuth {
    /// The redirect that takes the place of a 401.
    pub fn signin(&self, scope: &Scope) -> Option<Reply> {
        let url = self.signin.as_ref().filter(|_| self.is_on())?.url(scope);
        Some(Reply::redirect(scope, StatusCode::FOUND, url, "the client has to sign in"))
    }

    /// The key under which the answer is cached, or `None` if it must not be.
    pub(super) fn cache_key(&self, scope: &Scope, remote: &Remote) -> Option<Vec<u8>> {
        let values = self.cache_key.as_ref()?.values(scope);
        // If all variables are empty, the server knew the user by something else. Caching that
        // answer would let in every anonymous client.
        if !values.is_empty() && values.iter().all(Vec::is_empty) {
            return None;
        }
        let mut key = [self.id, scope.route?.id].map(u64::to_le_bytes).concat();
        let place = [scope.request.host()?.as_bytes().into(), remote.to_string().into_bytes()];
        for part in place.iter().chain(&values) {
            // The lengths keep `$a$b` from being the same for different values.
            key.extend(part.len().to_le_bytes());
            key.extend(part);
        }
        Some(key)
    }
}

fn failure(reason: String) -> Reply {
    Reply::new(StatusCode::INTERNAL_SERVER_ERROR, reason).because(Cause::AuthFailed)
}

/// Whether the request is our own request to the auth server, routed back to us. Asking again would
/// loop for ever.
fn is_own_echo(request: &RequestHead, headers: &[(HeaderName, Option<HeaderValue>)]) -> bool {
    ["x-sent-from", "x-original-url"].map(HeaderName::from_static).iter().all(|name| {
        let own = headers.iter().find(|(each, _)| each == name).and_then(|(_, it)| it.as_ref());
        own.is_some() && request.headers.get(name) == own.map(HeaderValue::as_bytes)
    })
}
