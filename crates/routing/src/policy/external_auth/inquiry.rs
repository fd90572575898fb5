//! What an auth server is asked about one request, and what comes of its answer.

use std::time::Duration;

use http::{HeaderName, HeaderValue, Method, StatusCode};

use crate::{
    Escape, Remote, Reply, RequestHead, Route, Scope, Timeouts, Visit, path, remote::climbs,
    snippet,
};

/// As in ingress-nginx, the route's read and send timeouts are not the auth server's.
const PATIENCE: Duration = Duration::from_mins(1);

#[derive(Debug)]
pub struct Inquiry {
    pub method: Method,
    pub remote: Remote,
    /// Each replaces the client's; one without a value only removes it.
    pub headers: Vec<(HeaderName, Option<HeaderValue>)>,
    pub timeouts: Timeouts,
    /// Inquiries with the same key may share an answer.
    pub cache_key: Option<Vec<u8>>,
}

impl Route {
    /// Runs the `auth-snippet`. An error stands in for the server's answer, and may be a 2xx.
    pub fn inquiry(
        &self,
        request: &RequestHead,
        visit: &mut Option<Box<Visit>>,
    ) -> Result<Inquiry, Reply> {
        let auth = &self.policy.external_auth;
        let (read, send) = (PATIENCE, PATIENCE);
        let mut timeouts = Timeouts { read, send, ..self.policy.timeouts };
        if let Some(block) = &auth.snippet {
            block.apply_timeouts(&mut timeouts);
            // Only the variables outlive the snippet: its captures and `$args` are its own.
            let visit = self.visit(request, visit)?;
            let mut own = visit.clone();
            let ran = snippet::run(&block.script, request, self, &mut own);
            visit.take_variables(own);
            match ran {
                // An exemption for `^/public` must not cover `/public/../admin`.
                Err(reply) if reply.status.is_success() && climbs(request.target()) => {}
                Err(reply) => return Err(Reply::new(reply.status, "the `auth-snippet` answers")),
                Ok(_) => {}
            }
        }
        let scope = Scope { request, route: Some(self), member: None, visit: visit.as_deref() };
        let remote = auth.url.as_ref().map_or(Err("there is none"), |url| url.fill_in(&scope));
        let remote =
            remote.map_err(|cause| failure(format!("`auth-url` is not asked: {cause}")))?;
        // From `/check$request_uri` a client could climb to a page that always answers 200.
        if climbs(&remote.target) {
            return Err(Reply::new(
                StatusCode::FORBIDDEN,
                "the path of `auth-url` climbs with `..`",
            ));
        }
        let header =
            |(name, value): &(HeaderName, crate::Template)| (name.clone(), value.header(&scope));
        let headers: Vec<_> = auth.headers.iter().map(header).collect();
        if is_own_echo(request, &headers) {
            return Err(failure("`auth-url` leads back to a route that it guards".into()));
        }
        let (method, cache_key) = (auth.method.clone(), auth.cache_key(&scope, &remote));
        Ok(Inquiry { method: method.unwrap_or_default(), remote, headers, timeouts, cache_key })
    }

    /// Runs `auth_request_set`. The request's observer must tell of the auth server's answer.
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
        let mut visit =
            Visit::new(&path::normalise(request.uri.path().as_bytes()).unwrap_or_default());
        self.capture_path(&mut visit)?;
        Ok(slot.insert(visit))
    }
}

impl super::ExternalAuth {
    /// The redirect that takes the place of a 401.
    pub fn signin(&self, scope: &Scope) -> Option<Reply> {
        let url = self.signin.as_ref().filter(|_| self.is_on())?.url(scope);
        Some(Reply::redirect(scope, StatusCode::FOUND, url, "the client has to sign in"))
    }
}

fn failure(reason: String) -> Reply {
    Reply::new(StatusCode::INTERNAL_SERVER_ERROR, reason)
}

/// Whether the request is an inquiry about itself, which would be made again without end.
fn is_own_echo(request: &RequestHead, headers: &[(HeaderName, Option<HeaderValue>)]) -> bool {
    ["x-sent-from", "x-original-url"].into_iter().all(|name| {
        let own = headers.iter().find(|(each, _)| each == name).and_then(|(_, it)| it.as_ref());
        own.is_some() && request.headers.get(name) == own
    })
}
