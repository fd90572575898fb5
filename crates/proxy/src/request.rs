//! The context of one request: its head, its route, its attempts and what was sent back.
//!
//! `downstream` creates the context, and every stage reads and fills it in. When it is dropped, the
//! request is logged and counted, so that happens however the request ends. The submodules hold the
//! request's body, the headers that it is forwarded with, and the logging and counting.

mod access_log;
mod body;
pub(crate) mod causes;
pub(crate) mod headers;
mod input_headers;
pub(crate) mod metrics;
mod refusal;
mod spool;
pub(crate) mod trace;
pub(crate) mod variables;

use std::{
    cell::{Cell, OnceCell},
    rc::Rc,
    sync::Arc,
    time::{Duration, Instant},
};

use http::{HeaderValue, Method, StatusCode};
use lodesman_http::{HeaderName, Headers, Malformed, Request, Target, header};
use lodesman_route::{
    Backend, Cause, Endpoint, Member, Policy, Provenance, RequestHead, ResponseRules, Route, Scope,
    Settings, Turn, Visit,
};
use smallvec::SmallVec;

pub(crate) use self::body::RequestBody;
use crate::{
    attempt::Attempt,
    budgets::{BudgetClaim, RequestPermit},
    client::Client,
    panics,
    telemetry::Tracked,
    worker::Worker,
};

/// nginx's status for a client that left before the response.
const CLIENT_CLOSED: u16 = 499;

/// All that is known about one request.
pub(crate) struct RequestContext {
    pub client: Rc<Client>,
    pub settings: Arc<Settings>,
    pub head: Request,
    /// Set if the head is refused.
    pub malformed: Option<Malformed>,
    pub provenance: Provenance,
    pub started: Instant,
    pub ended: Option<Instant>,
    pub route: Option<Arc<Route>>,
    /// What rewrites and snippets have decided for this request, if the route has any.
    pub visit: Option<Box<Visit>>,
    /// The index of the chosen Service among the route's members.
    pub member: Option<usize>,
    /// Takes the place of that member if the request goes to a Deployment's new pods.
    pub canary: Option<Box<Member>>,
    pub permit: Option<RequestPermit>,
    /// The memory that was charged for responses whose head is larger than usual.
    pub large_heads: Cell<Option<Box<BudgetClaim>>>,
    pub attempts: SmallVec<[Attempt; 1]>,
    pub status: u16,
    /// Set if the proxy has answered by itself.
    pub cause: Option<Cause>,
    /// The bytes received from the client, and the bytes of the response's head and body.
    pub received: u64,
    pub sent_head: u64,
    pub sent_body: u64,
    /// The backend broke off in the middle of its response.
    pub was_cut_off: bool,
    /// Set on a route that is split between versions or revisions.
    pub tracked: Option<Tracked>,
    /// Whether the client sent `X-Request-ID`.
    has_id: bool,
    /// The request id that we make up, once it is needed.
    generated_id: OnceCell<[u8; 32]>,
    pub trace: Option<Box<trace::Trace>>,
    pub extras: Option<Box<Extras>>,
}

/// State that only some features need. It is allocated on first use, so other requests do not pay
/// for it.
#[derive(Default)]
pub(crate) struct Extras {
    /// Headers for the backend, which replace any others of the same name. One without a value only
    /// removes them.
    pub to_backend: Vec<(HeaderName, Option<HeaderValue>)>,
    /// The headers of the request that a snippet has set, and that are therefore not the client's.
    pub set_by_rules: Vec<HeaderName>,
    /// Headers to add to the response, whether it comes from the backend or from the proxy.
    pub to_client: Vec<(HeaderName, Vec<u8>)>,
    /// Headers to add only if the status is one that nginx's `add_header` applies to, such as 200
    /// or 302.
    pub to_client_unless_error: Vec<(HeaderName, Vec<u8>)>,
    /// The response's headers as the backend sent them, and as the client got them. They are kept
    /// only if a variable reads them.
    pub backend_headers: Headers,
    pub sent_headers: Headers,
    pub limit_permit: Option<LimitPermit>,
    pub replaced: Option<ReplacedResponse>,
    /// The length of the response's body before we compressed it.
    pub uncompressed: Option<u64>,
    redirect: Option<InternalRedirect>,
}

/// The response that an error page took the place of. The metrics count this, not the page.
#[derive(Clone, Copy)]
pub(crate) struct ReplacedResponse {
    pub status: StatusCode,
    pub at: Instant,
}

/// Shows that a request has been counted against its route's limits. Under `limit-connections`, it
/// holds the request's place until it is dropped.
pub(crate) struct LimitPermit(pub Option<(Rc<Worker>, u64)>);

/// What a backend's `X-Accel-Redirect` has turned the request into.
struct InternalRedirect {
    method: Method,
    target: Target,
    /// The headers of the response that asked for the redirect.
    headers: Headers,
}

impl RequestContext {
    #[inline]
    pub fn open(client: &Rc<Client>, head: Request) -> Self {
        client.request_started();
        let has_id = head.headers.get(&header::X_REQUEST_ID).is_some_and(|id| !id.is_empty());
        let settings = client.worker.with_table(|table| table.settings.clone());
        Self {
            client: client.clone(),
            provenance: settings.forwarding.provenance(&client.connection, &head.headers),
            settings,
            head,
            malformed: None,
            started: Instant::now(),
            ended: None,
            route: None,
            visit: None,
            member: None,
            canary: None,
            permit: None,
            large_heads: Cell::new(None),
            attempts: SmallVec::new(),
            status: CLIENT_CLOSED,
            cause: None,
            received: 0,
            sent_head: 0,
            sent_body: 0,
            was_cut_off: false,
            tracked: None,
            has_id,
            generated_id: OnceCell::new(),
            trace: None,
            extras: None,
        }
    }

    /// The request as the client made it.
    pub fn own_head(&self) -> RequestHead<'_> {
        let Request { method, target, version, headers } = &self.head;
        let request_id = match self.has_id {
            true => headers.get(&header::X_REQUEST_ID).unwrap_or_default(),
            false if self.settings.headers.omits_request_id && !self.is_standard() => b"",
            false => self.generated_id(),
        };
        let (connection, provenance) = (&self.client.connection, self.provenance);
        RequestHead {
            method,
            target,
            version: *version,
            headers,
            connection,
            provenance,
            request_id,
            observer: self,
        }
    }

    /// An id that no client can choose.
    #[inline]
    pub fn generated_id(&self) -> &[u8] {
        self.generated_id.get_or_init(|| self.client.worker.new_request_id())
    }

    /// The request as it is routed, which an internal redirect changes.
    pub fn routed_head(&self) -> RequestHead<'_> {
        match self.redirect() {
            Some(InternalRedirect { method, target, .. }) => {
                let mut head = RequestHead { method, target, ..self.own_head() };
                head.provenance.is_internal = true;
                head
            }
            None => self.own_head(),
        }
    }

    /// The scope in which variables such as `$host` are evaluated for this request.
    pub fn scope<'a>(&'a self, request: &'a RequestHead<'a>) -> Scope<'a> {
        let (route, visit) = (self.route.as_deref(), self.visit.as_deref());
        Scope { request, route, member: self.chosen(), visit }
    }

    pub fn policy(&self) -> Option<&Policy> {
        Some(&self.route.as_ref()?.policy)
    }

    /// Whether the request is served by Gateway API's rules, and so without nginx's habits.
    #[inline]
    pub fn is_standard(&self) -> bool {
        self.policy().map_or_else(|| self.client.connection.is_gateway_only(), |it| it.is_standard)
    }

    /// The rules for the response's headers: the ConfigMap's, the route's, and then those of the
    /// snippet branch that matched. A standard route has filters in their place.
    pub fn response_rules(&self) -> impl DoubleEndedIterator<Item = &ResponseRules> {
        let own = self.policy().map(|policy| &*policy.response);
        let branch = self.visit.as_ref().and_then(|visit| visit.branch());
        let levels = [Some(&self.settings.response), own, branch];
        if self.is_standard() { [None; 3] } else { levels }.into_iter().flatten()
    }

    /// Whether the route, a rule or the access log needs the backend's headers just as they arrived.
    pub fn needs_all_backend_headers(&self) -> bool {
        self.is_standard()
            || self.settings.log.reads_response
            || self.response_rules().any(|level| !level.passed.is_empty() || level.reads_response())
    }

    pub fn extras(&mut self) -> &mut Extras {
        self.extras.get_or_insert_default()
    }

    pub fn replaced(&self) -> Option<ReplacedResponse> {
        self.extras.as_ref()?.replaced
    }

    pub fn chosen(&self) -> Option<&Member> {
        self.canary.as_deref().or_else(|| self.route.as_ref()?.member(self.member?))
    }

    /// The backend that is charged with what the request holds. Until a version is chosen, that is
    /// the route's first.
    pub fn charged_backend(&self) -> Option<&Arc<Backend>> {
        let member = self.chosen().or_else(|| self.route.as_ref()?.members().next())?;
        Some(&member.backend)
    }

    /// Follows an `X-Accel-Redirect`. Only the path and query of `target` are used, so a backend
    /// cannot send the request to another host.
    pub fn redirect_internally(&mut self, target: &Target, headers: Headers) {
        let target = self.head.target.with_path_and_query(target);
        let method = if self.head.method == Method::HEAD { Method::HEAD } else { Method::GET };
        let extras = self.extras();
        extras.redirect = Some(InternalRedirect { method, target, headers });
        // These headers were meant for the first route's backend.
        extras.to_backend.clear();
        (self.member, self.canary) = (None, None);
    }

    /// Adds the headers that earlier steps left for the client.
    pub fn carry_over(&self, headers: &mut Headers) {
        let Some(extras) = &self.extras else { return };
        let is_fine = StatusCode::from_u16(self.status).is_ok_and(ResponseRules::is_usual);
        let unless_error = extras.to_client_unless_error.iter().filter(|_| is_fine);
        for (name, value) in extras.to_client.iter().chain(unless_error) {
            headers.append(name, value);
        }
        // Like nginx, we keep these headers of a response that redirected internally.
        let replacing = [
            header::CONTENT_TYPE,
            header::CONTENT_DISPOSITION,
            header::CACHE_CONTROL,
            header::EXPIRES,
        ];
        for header in extras.redirect.iter().flat_map(|redirect| redirect.headers.iter()) {
            let replaced = replacing.iter().find(|name| header.is(name));
            replaced.inspect(|name| headers.remove(name));
            if replaced.is_some() || header.is(&header::SET_COOKIE) {
                headers.copy(header);
            }
        }
    }

    /// Starts an attempt. Time spent reading the body or asking guards must not count as the
    /// backend's. If there was none, the request's start time is reused, which saves reading the
    /// clock.
    pub fn begin_attempt(&mut self, endpoint: Endpoint, turn: Turn, has_read_body: bool) {
        let is_prompt = self.attempts.is_empty() && !has_read_body && self.extras.is_none();
        let started = if is_prompt { self.started } else { Instant::now() };
        self.attempts.push(Attempt {
            endpoint,
            turn,
            started,
            connect_time: Duration::ZERO,
            header_time: None,
            status: None,
            has_failed: false,
        });
    }

    pub fn connected(&mut self, at: Instant) {
        if let Some(attempt) = self.attempts.last_mut() {
            attempt.connect_time = at.duration_since(attempt.started);
        }
    }

    pub fn answered(&mut self, status: StatusCode, now: Instant) {
        if let Some(attempt) = self.attempts.last_mut() {
            attempt.header_time = Some(now.duration_since(attempt.started));
            attempt.status = Some(status);
        }
    }

    fn redirect(&self) -> Option<&InternalRedirect> {
        self.extras.as_ref()?.redirect.as_ref()
    }
}

impl Drop for RequestContext {
    fn drop(&mut self) {
        let now = Instant::now();
        self.ended = Some(now);
        self.client.request_ended(now);
        // If this runs because of a panic, a second one that got out would abort the process.
        panics::contain(|| {
            #[cfg(test)]
            crate::fault_tests::trip(self, "drop");
            metrics::count_end(self, now);
            refusal::report(self);
            access_log::write(self);
            trace::end(self, now);
        });
    }
}

impl Drop for LimitPermit {
    fn drop(&mut self) {
        if let Some((worker, key)) = &self.0 {
            worker.shared.limits.end_request(*key);
        }
    }
}
