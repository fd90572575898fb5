//! All that is known of one request. It is logged and counted when it is dropped.

use std::{
    rc::Rc,
    sync::Arc,
    time::{Duration, Instant},
};

use http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode, Uri, header, request::Parts};
use lodesman_routing::{
    Backend, Endpoint, Member, Origin, Policy, RequestHead, ResponseRules, Route, Scope, Settings,
    Turn, Visit,
};
use lodesman_serving::LogThrottle;
use smallvec::SmallVec;

use super::{access_log, tallies::Tracked};
use crate::request::{error_page::Covered, limit::Ticket};
use crate::{budgets::Admission, client::Client, panics, upstream::Failure};

/// nginx's status for a client that left before the response.
const CLIENT_CLOSED: u16 = 499;
/// An outage must not flood the error log.
const COMPLAINT_INTERVAL: Duration = Duration::from_millis(100);

static REQUEST_ID: HeaderName = HeaderName::from_static("x-request-id");

pub(crate) struct Record {
    pub client: Rc<Client>,
    pub settings: Arc<Settings>,
    pub head: Parts,
    pub origin: Origin,
    pub started: Instant,
    pub ended: Option<Instant>,
    pub route: Option<Arc<Route>>,
    pub visit: Option<Box<Visit>>,
    pub member: Option<usize>,
    pub admission: Option<Admission>,
    pub attempts: SmallVec<[Attempt; 1]>,
    pub status: u16,
    /// Byte counts.
    pub received: u64,
    pub sent_head: u64,
    pub sent_body: u64,
    /// The backend broke off in the middle of its response.
    pub was_cut_off: bool,
    /// Set on a route that is split between versions.
    pub(super) tracked: Option<Tracked>,
    /// `None` when the client brought its own.
    generated_id: Option<[u8; 32]>,
    pub extras: Option<Box<Extras>>,
}

/// What only some features need, so that other requests do not pay for it.
#[derive(Default)]
pub(crate) struct Extras {
    /// These replace any other of their name; one without a value only removes them.
    pub to_backend: Vec<(HeaderName, Option<HeaderValue>)>,
    /// These are added to the response, whoever makes it.
    pub to_client: Vec<(HeaderName, HeaderValue)>,
    /// These only with the statuses that nginx's `add_header` covers.
    pub to_client_unless_error: Vec<(HeaderName, HeaderValue)>,
    /// Both are kept only when a variable reads them.
    pub backend_headers: HeaderMap,
    pub sent_headers: HeaderMap,
    pub ticket: Option<Ticket>,
    pub covered: Option<Covered>,
    /// The bytes of a compressed body as they came.
    pub uncompressed: Option<u64>,
    redirect: Option<InternalRedirect>,
}

pub(crate) struct Attempt {
    pub endpoint: Endpoint,
    pub turn: Turn,
    pub started: Instant,
    pub connect_time: Duration,
    /// Until the response's head, or until the failure.
    pub header_time: Option<Duration>,
    pub status: Option<StatusCode>,
    /// The status is the proxy's word for a failure, not the backend's own.
    pub has_failed: bool,
}

struct InternalRedirect {
    method: Method,
    uri: Uri,
    /// Those of the redirecting response.
    headers: HeaderMap,
}

impl Record {
    pub fn open(client: &Rc<Client>, head: Parts) -> Box<Self> {
        client.request_started();
        let has_id = head.headers.get(&REQUEST_ID).is_some_and(|id| !id.is_empty());
        let settings = client.worker.with_table(|table| table.settings.clone());
        Box::new(Self {
            client: client.clone(),
            origin: settings.forwarding.origin(&client.connection, &head.headers),
            settings,
            head,
            started: Instant::now(),
            ended: None,
            route: None,
            visit: None,
            member: None,
            admission: None,
            attempts: SmallVec::new(),
            status: CLIENT_CLOSED,
            received: 0,
            sent_head: 0,
            sent_body: 0,
            was_cut_off: false,
            tracked: None,
            generated_id: (!has_id).then(|| client.worker.new_request_id()),
            extras: None,
        })
    }

    /// The request as the client made it.
    pub fn own_head(&self) -> RequestHead<'_> {
        let Parts { method, uri, version, headers, .. } = &self.head;
        let request_id = match &self.generated_id {
            Some(id) => id,
            None => headers.get(&REQUEST_ID).map_or(&[][..], |id| id.as_bytes()),
        };
        let (connection, origin) = (&self.client.connection, self.origin);
        RequestHead {
            method,
            uri,
            version: *version,
            headers,
            connection,
            origin,
            request_id,
            observer: self,
        }
    }

    /// The request as it is routed, which an internal redirect changes.
    pub fn routed_head(&self) -> RequestHead<'_> {
        match self.redirect() {
            Some(InternalRedirect { method, uri, .. }) => {
                let mut head = RequestHead { method, uri, ..self.own_head() };
                head.origin.is_internal = true;
                head
            }
            None => self.own_head(),
        }
    }

    /// What variables are read from.
    pub fn scope<'a>(&'a self, request: &'a RequestHead<'a>) -> Scope<'a> {
        let (route, visit) = (self.route.as_deref(), self.visit.as_deref());
        Scope { request, route, member: self.chosen(), visit }
    }

    pub fn policy(&self) -> Option<&Policy> {
        Some(&self.route.as_ref()?.policy)
    }

    pub fn extras(&mut self) -> &mut Extras {
        self.extras.get_or_insert_default()
    }

    pub fn covered(&self) -> Option<Covered> {
        self.extras.as_ref()?.covered
    }

    pub fn chosen(&self) -> Option<&Member> {
        self.route.as_ref()?.member(self.member?)
    }

    /// The backend that is charged with what the request holds. Until a version is chosen, that is
    /// the route's first.
    pub fn payer(&self) -> Option<&Arc<Backend>> {
        let member = self.chosen().or_else(|| self.route.as_ref()?.members().next())?;
        Some(&member.backend)
    }

    /// Only the path and query of `target` count: a backend cannot send a request to another host.
    pub fn redirect_internally(&mut self, target: Uri, headers: HeaderMap) {
        let mut parts = self.head.uri.clone().into_parts();
        parts.path_and_query = target.into_parts().path_and_query;
        let uri = Uri::from_parts(parts).unwrap_or_default();
        let method = if self.head.method == Method::HEAD { Method::HEAD } else { Method::GET };
        let extras = self.extras();
        extras.redirect = Some(InternalRedirect { method, uri, headers });
        // They were meant for the first route's backend.
        extras.to_backend.clear();
        self.member = None;
    }

    /// Adds the headers that earlier steps left for the client.
    pub fn carry_over(&self, headers: &mut HeaderMap) {
        let Some(extras) = &self.extras else { return };
        let is_fine = StatusCode::from_u16(self.status).is_ok_and(ResponseRules::is_usual);
        let unless_error = extras.to_client_unless_error.iter().filter(|_| is_fine);
        for (name, value) in extras.to_client.iter().chain(unless_error) {
            headers.append(name, value.clone());
        }
        // nginx keeps these of a response that redirected internally.
        for (name, value) in extras.redirect.iter().flat_map(|redirect| &redirect.headers) {
            match *name {
                header::SET_COOKIE => drop(headers.append(name, value.clone())),
                header::CONTENT_TYPE
                | header::CONTENT_DISPOSITION
                | header::CACHE_CONTROL
                | header::EXPIRES => {
                    headers.insert(name, value.clone());
                }
                _ => {}
            }
        }
    }

    /// Time spent on the client's body, or on guards, is not the backend's.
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

    pub fn failed(&mut self, failure: &Failure) {
        if failure.is_backend_fault() {
            self.answered(failure.status(), Instant::now());
            self.attempts.last_mut().into_iter().for_each(|attempt| attempt.has_failed = true);
            self.complain(failure);
        }
    }

    pub fn cut_off(&mut self, failure: &Failure) {
        self.was_cut_off = failure.is_backend_fault() && self.covered().is_none();
        if self.was_cut_off {
            self.complain(failure);
        }
    }

    fn redirect(&self) -> Option<&InternalRedirect> {
        self.extras.as_ref()?.redirect.as_ref()
    }

    fn complain(&self, failure: &Failure) {
        if !may_complain() {
            return;
        }
        if let Some((member, attempt)) = self.chosen().zip(self.attempts.last()) {
            tracing::warn!("Service {} at {}: {failure}", member.backend.service, attempt.endpoint);
        }
    }
}

pub(crate) fn may_complain() -> bool {
    static COMPLAINTS: LogThrottle = LogThrottle::new(COMPLAINT_INTERVAL);
    COMPLAINTS.allows()
}

impl Drop for Record {
    fn drop(&mut self) {
        let now = Instant::now();
        self.ended = Some(now);
        self.client.request_ended(now);
        // If this runs because of a panic, a second one that got out would abort the process.
        panics::contain(|| {
            #[cfg(test)]
            crate::fault_tests::trip(self, "drop");
            self.client.worker.handle().series.lock().count(self, now);
            access_log::write(self);
        });
    }
}
