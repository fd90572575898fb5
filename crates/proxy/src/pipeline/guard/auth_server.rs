//! Implements `auth-url`: asks a route's auth server whether a request may pass, and caches the
//! answer if the route allows it.

use std::{
    sync::{Arc, LazyLock},
    time::{Instant, SystemTime},
};

use http::{HeaderValue, StatusCode};
use lodesman_http::{HeaderName, Headers, header, tokens};
use lodesman_route::{
    Cause, Fact, Observer, Reply, RequestHead, Route, is_certificate_header,
    policy::external_auth::{ExternalAuth, Inquiry},
};

use super::cache::{Cache, CacheKey};
use crate::{
    pipeline::work_limit::within_budget,
    request::{
        RequestContext,
        headers::{self, ExceptHeaders, HeaderSink},
        variables,
    },
    upstream::subrequest::Subrequest,
};

const CACHE_BYTES: usize = 32 << 20;
/// An estimate of the bytes that a header takes beyond its name and value.
const HEADER_WEIGHT: usize = 40;

static ANSWERS: LazyLock<Cache<Arc<AuthResponse>>> = LazyLock::new(|| Cache::new(CACHE_BYTES));

struct AuthResponse {
    status: StatusCode,
    headers: Headers,
    /// For a cached answer: the request's values of the headers that its `Vary` names.
    variant: Option<CacheKey>,
}

/// Lets `auth_request_set` read the auth server's answer as `$upstream_*`.
struct AuthVariables<'a>(&'a AuthResponse, &'a RequestContext);

/// Returns the refusal, if there is one, and leaves the auth server's headers for the backend and
/// the client. An error means that there is no verdict.
pub(super) async fn ask(
    context: &mut RequestContext,
    route: &Route,
) -> Result<Option<Reply>, Reply> {
    let (auth, mut visit) = (&*route.policy.external_auth, context.visit.take());
    let inquiry = within_budget(|| route.inquiry(&context.routed_head(), &mut visit)).flatten();
    context.visit = visit;
    let response = match &inquiry {
        Ok(inquiry) => consult(context, auth, inquiry).await,
        Err(own) if own.status.is_server_error() => {
            let status = StatusCode::INTERNAL_SERVER_ERROR;
            return Err(Reply::new(status, own.reason.clone()).because(own.cause));
        }
        Err(own) => {
            Ok(AuthResponse { status: own.status, headers: Headers::default(), variant: None }
                .into())
        }
    };
    let judged = response.and_then(|response| match response.status.as_u16() {
        200..=299 | 401 | 403 => Ok(response),
        other => Err(format!("the auth server answered {other}, which is not 2xx, 401 or 403")),
    });
    let response = judged.map_err(|reason| {
        Reply::new(StatusCode::INTERNAL_SERVER_ERROR, reason).because(Cause::AuthFailed)
    })?;

    let (answer, mut visit) = (&*response, context.visit.take());
    let request =
        RequestHead { observer: &AuthVariables(answer, context), ..context.routed_head() };
    let set = within_budget(|| route.set_auth_variables(&request, &mut visit)).flatten();
    context.visit = visit;
    set.map_err(|reply| Reply::new(reply.status, reply.reason).because(reply.cause))?;
    pass_headers_on(context, auth, answer);
    let by_server = || Reply::from(response.status).because(Cause::AuthDenied);
    Ok((!response.status.is_success()).then(|| inquiry.err().unwrap_or_else(by_server)))
}

async fn consult(
    context: &RequestContext,
    auth: &ExternalAuth,
    inquiry: &Inquiry,
) -> Result<Arc<AuthResponse>, String> {
    let request = context.routed_head();
    let key = inquiry.cache_key.as_ref().map(|key| CacheKey::of(&[key]));
    let cached = key.and_then(|key| ANSWERS.get(key, Instant::now()));
    if let Some(response) = cached.filter(|it| it.variant == variant(&it.headers, &request)) {
        return Ok(response);
    }
    let sent = subrequest_for(context, auth, inquiry)
        .send(&context.client.worker, Some(context), None)
        .await;
    let (status, headers) = sent.map_err(|cause| format!("the auth server at {cause}"))?;
    let lifetime = key.and_then(|_| auth.lifetime(status, &headers, SystemTime::now()));
    let variant = lifetime.and_then(|_| variant(&headers, &request));
    let Some(((key, lifetime), _)) = key.zip(lifetime).zip(variant) else {
        return Ok(Arc::new(AuthResponse { status, headers, variant: None }));
    };
    let bytes = headers.size() + headers.iter().len().max(16) * HEADER_WEIGHT;
    let response = Arc::new(AuthResponse { status, headers, variant });
    ANSWERS.put(key, response.clone(), bytes, Instant::now(), lifetime);
    Ok(response)
}

fn subrequest_for(context: &RequestContext, auth: &ExternalAuth, inquiry: &Inquiry) -> Subrequest {
    let (request, own) = (context.routed_head(), &inquiry.headers);
    let host = own.iter().find(|(name, _)| *name == header::HOST).and_then(|(_, it)| it.as_ref());
    let mut subrequest =
        Subrequest::new(&inquiry.method, &inquiry.remote, &auth.tls, host, inquiry.timeouts);
    // An auth request has no side effects, so it may be retried whatever its method.
    subrequest.is_repeatable = true;
    let decided = context.extras.iter().flat_map(|extras| &extras.to_backend);
    let certificate = decided.filter(|(name, _)| {
        is_certificate_header(name.as_str().as_bytes()) && !own.iter().any(|(each, _)| each == name)
    });
    let own = own.iter().chain(certificate);
    for (name, value) in own.clone().filter(|(name, _)| *name != header::HOST) {
        value.as_ref().inspect(|value| subrequest.head.add(name, value));
    }
    let names = own.map(|(name, _)| name).collect();
    let mut others = ExceptHeaders { names, sink: &mut subrequest.head };
    if request.headers.contains(&header::X_FORWARDED_HOST) {
        others.set("X-Forwarded-Host", request.public_authority());
    }
    headers::pass_on(context, &request, &mut others);
    subrequest
}

/// A key for the request's values of the headers that `Vary` names. `None` for `Vary: *`.
fn variant(answer: &Headers, request: &RequestHead) -> Option<CacheKey> {
    let mut values = Vec::new();
    for name in answer.get_all(&header::VARY).flat_map(tokens) {
        let name = HeaderName::try_from(name).ok().filter(|_| name != b"*")?;
        values.push(request.header(&name).unwrap_or_default());
    }
    Some(CacheKey::of(&values.iter().map(|value| &**value).collect::<Vec<_>>()))
}

fn pass_headers_on(context: &mut RequestContext, auth: &ExternalAuth, response: &AuthResponse) {
    let lines = |name: HeaderName| -> Vec<_> {
        response.headers.get_all(&name).map(|value| (name.clone(), value.into())).collect()
    };
    let extras = context.extras();
    let cookies = match auth.always_sets_cookie {
        true => &mut extras.to_client,
        false => &mut extras.to_client_unless_error,
    };
    cookies.extend(lines(header::SET_COOKIE));
    if response.status == StatusCode::UNAUTHORIZED {
        extras.to_client.extend(lines(header::WWW_AUTHENTICATE));
    }
    for name in auth.response_headers.iter().filter(|_| response.status.is_success()) {
        // A backend that reads one line of a header must get all of its values.
        let mut value = Vec::new();
        variables::lines(&mut value, &response.headers, name);
        let value = HeaderValue::from_bytes(&value).ok().filter(|value| !value.is_empty());
        extras.to_backend.push((name.clone(), value));
    }
}

impl Observer for AuthVariables<'_> {
    fn write(&self, fact: &Fact, into: &mut Vec<u8>) -> bool {
        let Self(response, context) = self;
        match fact {
            Fact::UpstreamHeader(name) => variables::lines(into, &response.headers, name),
            Fact::UpstreamCookie(name) => variables::cookie(into, &response.headers, name),
            Fact::UpstreamStatus => {
                into.extend_from_slice(response.status.as_str().as_bytes());
                true
            }
            other => context.write(other, into),
        }
    }
}
