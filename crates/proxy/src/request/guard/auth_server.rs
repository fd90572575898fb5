//! Asks a route's auth server about a request, or the cache of its answers.

use std::{
    sync::{Arc, LazyLock},
    time::{Instant, SystemTime},
};

use http::{HeaderMap, HeaderName, HeaderValue, StatusCode, header};
use lodesman_routing::{
    Fact, Observer, RequestHead, Route, is_certificate_header,
    policy::external_auth::{ExternalAuth, Inquiry},
};

use super::cache::{Cache, Key};
use crate::{
    request::{
        effort::within_budget,
        headers::{self, HeaderSink, Without, tokens},
    },
    telemetry::{Record, facts},
    upstream::subrequest::{self, Subrequest},
};

const CACHE_BYTES: usize = 32 << 20;

static ANSWERS: LazyLock<Cache<Arc<Verdict>>> = LazyLock::new(|| Cache::new(CACHE_BYTES));

struct Verdict {
    status: StatusCode,
    headers: HeaderMap,
    /// For a cached answer: the request's values of the headers that its `Vary` names.
    variant: Option<Key>,
}

/// Lets `auth_request_set` read the auth server's answer as `$upstream_*`.
struct Heard<'a>(&'a Verdict, &'a Record);

/// Returns the auth server's status, and leaves its headers for the backend and the client.
pub(super) async fn ask(record: &mut Record, route: &Route) -> Result<StatusCode, StatusCode> {
    let (auth, mut visit) = (&*route.policy.external_auth, record.visit.take());
    let inquiry = within_budget(|| route.inquiry(&record.routed_head(), &mut visit)).flatten();
    record.visit = visit;
    let verdict = match inquiry {
        Ok(inquiry) => consult(record, auth, &inquiry).await,
        Err(own) if own.status.is_server_error() => Err(own.reason.into()),
        Err(own) => {
            Ok(Verdict { status: own.status, headers: HeaderMap::new(), variant: None }.into())
        }
    };
    let judged = verdict.and_then(|verdict| match verdict.status.as_u16() {
        200..=299 | 401 | 403 => Ok(verdict),
        other => Err(format!("the auth server answered {other}, which is not 2xx, 401 or 403")),
    });
    let verdict = judged.map_err(|cause| {
        subrequest::complain(route.ingress.as_ref(), &cause);
        StatusCode::INTERNAL_SERVER_ERROR
    })?;

    let (heard, mut visit) = (&*verdict, record.visit.take());
    let request = RequestHead { observer: &Heard(heard, record), ..record.routed_head() };
    let set = within_budget(|| route.set_auth_variables(&request, &mut visit)).flatten();
    record.visit = visit;
    set.map_err(|reply| reply.status)?;
    hand_on(record, auth, heard);
    Ok(verdict.status)
}

async fn consult(
    record: &Record,
    auth: &ExternalAuth,
    inquiry: &Inquiry,
) -> Result<Arc<Verdict>, String> {
    let request = record.routed_head();
    let key = inquiry.cache_key.as_ref().map(|key| Key::of(&[key]));
    let cached = key.and_then(|key| ANSWERS.get(key, Instant::now()));
    if let Some(verdict) = cached.filter(|it| it.variant == variant(&it.headers, &request)) {
        return Ok(verdict);
    }
    let sent =
        subrequest_for(record, auth, inquiry).send(&record.client.worker, Some(record), None).await;
    let (status, headers) = sent.map_err(|cause| format!("the auth server at {cause}"))?;
    let lifetime = key.and_then(|_| auth.lifetime(status, &headers, SystemTime::now()));
    let variant = lifetime.and_then(|_| variant(&headers, &request));
    let Some(((key, lifetime), _)) = key.zip(lifetime).zip(variant) else {
        return Ok(Arc::new(Verdict { status, headers, variant: None }));
    };
    // The values are slices of the connection's buffer, which an entry must not keep alive.
    let copy = |(name, value): (&HeaderName, &HeaderValue)| {
        Some((name.clone(), HeaderValue::from_bytes(value.as_bytes()).ok()?))
    };
    let bytes = headers.iter().map(|(name, value)| name.as_str().len() + value.len() + 160).sum();
    let headers = headers.iter().filter_map(copy).collect();
    let verdict = Arc::new(Verdict { status, headers, variant });
    ANSWERS.put(key, verdict.clone(), bytes, Instant::now(), lifetime);
    Ok(verdict)
}

fn subrequest_for(record: &Record, auth: &ExternalAuth, inquiry: &Inquiry) -> Subrequest {
    let (request, own) = (record.routed_head(), &inquiry.headers);
    let host = own.iter().find(|(name, _)| name == header::HOST).and_then(|(_, it)| it.as_ref());
    let mut subrequest = Subrequest::new(
        &inquiry.method,
        &inquiry.remote,
        &auth.tls.profile,
        host,
        inquiry.timeouts,
    );
    // Asking changes nothing, whatever the method.
    subrequest.is_repeatable = true;
    let decided = record.extras.iter().flat_map(|extras| &extras.to_backend);
    let certificate = decided.filter(|(name, _)| {
        is_certificate_header(name.as_str()) && !own.iter().any(|(each, _)| each == name)
    });
    let own = own.iter().chain(certificate);
    for (name, value) in own.clone().filter(|(name, _)| name != header::HOST) {
        value.as_ref().inspect(|value| subrequest.head.pass(name, value));
    }
    let names = own.map(|(name, _)| name).collect();
    let mut others = Without { names, sink: &mut subrequest.head };
    if request.headers.contains_key("x-forwarded-host") {
        others.set("X-Forwarded-Host", request.public_authority());
    }
    headers::pass_on(record, &request, &mut others);
    subrequest
}

/// `None` when the answer varies by everything.
fn variant(answer: &HeaderMap, request: &RequestHead) -> Option<Key> {
    let mut values = Vec::new();
    for name in answer.get_all(header::VARY).iter().flat_map(|line| tokens(line.as_bytes())) {
        let name = HeaderName::from_bytes(name).ok().filter(|name| name != "*")?;
        values.push(request.header(&name).unwrap_or_default());
    }
    Some(Key::of(&values.iter().map(|value| &**value).collect::<Vec<_>>()))
}

fn hand_on(record: &mut Record, auth: &ExternalAuth, verdict: &Verdict) {
    let lines = |name| verdict.headers.get_all(name).into_iter().cloned();
    let extras = record.extras();
    let cookies = match auth.always_sets_cookie {
        true => &mut extras.to_client,
        false => &mut extras.to_client_unless_error,
    };
    cookies.extend(lines(header::SET_COOKIE).map(|cookie| (header::SET_COOKIE, cookie)));
    if verdict.status == StatusCode::UNAUTHORIZED {
        let name = header::WWW_AUTHENTICATE;
        extras.to_client.extend(lines(name.clone()).map(|value| (name.clone(), value)));
    }
    for name in auth.response_headers.iter().filter(|_| verdict.status.is_success()) {
        // A backend that reads one line of a header must get all of its values.
        let mut value = Vec::new();
        facts::lines(&mut value, &verdict.headers, name);
        let value = HeaderValue::from_bytes(&value).ok().filter(|value| !value.is_empty());
        extras.to_backend.push((name.clone(), value));
    }
}

impl Observer for Heard<'_> {
    fn write(&self, fact: &Fact, into: &mut Vec<u8>) -> bool {
        let Self(verdict, record) = self;
        match fact {
            Fact::UpstreamHeader(name) => facts::lines(into, &verdict.headers, name),
            Fact::UpstreamCookie(name) => facts::cookie(into, &verdict.headers, name),
            Fact::UpstreamStatus => {
                into.extend_from_slice(verdict.status.as_str().as_bytes());
                true
            }
            other => record.write(other, into),
        }
    }
}
