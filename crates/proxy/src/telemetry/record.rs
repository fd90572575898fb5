//! All that is known of one request. It is logged and counted when it is dropped.

use std::{
    cell::Cell,
    rc::Rc,
    sync::Arc,
    time::{Duration, Instant},
};

use http::{HeaderMap, HeaderName, Method, StatusCode, Uri, Version, header, request::Parts};
use lodesman_routing::{Endpoint, Member, RequestHead, Route, Settings};
use smallvec::SmallVec;

use super::access_log;
use crate::{client::Client, request::redirected_method, upstream::Failure};

/// nginx's status for a client that left before the response.
const CLIENT_CLOSED: u16 = 499;
/// An outage must not flood the error log.
const COMPLAINT_INTERVAL: Duration = Duration::from_millis(100);

static REQUEST_ID: HeaderName = HeaderName::from_static("x-request-id");

pub(crate) struct Record {
    pub client: Rc<Client>,
    pub settings: Arc<Settings>,
    pub head: Parts,
    pub started: Instant,
    pub route: Option<Arc<Route>>,
    pub member: Option<usize>,
    pub attempts: SmallVec<[Attempt; 1]>,
    pub status: u16,
    /// Byte counts.
    pub received: u64,
    pub sent_head: u64,
    pub sent_body: u64,
    /// The backend broke off in the middle of its response.
    pub was_cut_off: bool,
    /// `None` when the client brought its own.
    generated_id: Option<[u8; 32]>,
    redirect: Option<Box<InternalRedirect>>,
}

pub(crate) struct Attempt {
    pub endpoint: Endpoint,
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
        Box::new(Self {
            client: client.clone(),
            settings: client.worker.with_table(|table| table.settings.clone()),
            head,
            started: Instant::now(),
            route: None,
            member: None,
            attempts: SmallVec::new(),
            status: CLIENT_CLOSED,
            received: 0,
            sent_head: 0,
            sent_body: 0,
            was_cut_off: false,
            generated_id: (!has_id).then(|| client.worker.new_request_id()),
            redirect: None,
        })
    }

    /// The request as it is routed, which an internal redirect changes.
    pub fn routed_head(&self) -> RequestHead<'_> {
        let (method, uri) = match &self.redirect {
            Some(redirect) => (&redirect.method, &redirect.uri),
            None => (&self.head.method, &self.head.uri),
        };
        let request_id = match &self.generated_id {
            Some(id) => id,
            None => self.head.headers.get(&REQUEST_ID).map_or(&[][..], |id| id.as_bytes()),
        };
        let (secure, client) = (self.client.port.is_secure, self.client.peer);
        RequestHead { method, uri, headers: &self.head.headers, secure, client, request_id }
    }

    pub fn chosen(&self) -> Option<&Member> {
        self.route.as_ref()?.member(self.member?)
    }

    /// Only the path and query of `target` count: a backend cannot send a request to another host.
    pub fn redirect_internally(&mut self, target: Uri, headers: HeaderMap) {
        let mut parts = self.head.uri.clone().into_parts();
        parts.path_and_query = target.into_parts().path_and_query;
        let uri = Uri::from_parts(parts).unwrap_or_default();
        self.redirect = Some(Box::new(InternalRedirect {
            method: redirected_method(&self.head.method),
            uri,
            headers,
        }));
        self.member = None;
    }

    /// Adds the headers that nginx keeps of a response that redirected internally.
    pub fn carry_over(&self, headers: &mut HeaderMap) {
        let Some(redirect) = &self.redirect else { return };
        for (name, value) in &redirect.headers {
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

    pub fn begin_attempt(&mut self, endpoint: Endpoint) {
        let started = if self.attempts.is_empty() { self.started } else { Instant::now() };
        self.attempts.push(Attempt {
            endpoint,
            started,
            connect_time: Duration::ZERO,
            header_time: None,
            status: None,
            has_failed: false,
        });
    }

    pub fn connected(&mut self) {
        if let Some(attempt) = self.attempts.last_mut() {
            attempt.connect_time = attempt.started.elapsed();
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
        self.was_cut_off = failure.is_backend_fault();
        if self.was_cut_off {
            self.complain(failure);
        }
        // HTTP/1.0 has no framing that would show the cut.
        if self.head.version == Version::HTTP_10 {
            self.client.abort();
        }
    }

    fn complain(&self, failure: &Failure) {
        thread_local!(static LAST: Cell<Option<Instant>> = const { Cell::new(None) });
        if LAST.get().is_some_and(|last| last.elapsed() < COMPLAINT_INTERVAL) {
            return;
        }
        LAST.set(Some(Instant::now()));
        if let Some((member, attempt)) = self.chosen().zip(self.attempts.last()) {
            tracing::warn!("Service {} at {}: {failure}", member.backend.service, attempt.endpoint);
        }
    }
}

impl Drop for Record {
    fn drop(&mut self) {
        let now = Instant::now();
        self.client.request_ended(now);
        let worker = &self.client.worker;
        worker.handle().series.lock().count(self, now);
        // Like ingress-nginx, the log leaves out what no Ingress claims: mostly probes and scans.
        let is_unclaimed = self.route.as_ref().is_some_and(|route| route.ingress.is_none());
        if !self.settings.disable_access_log && !is_unclaimed {
            let was_empty = worker
                .handle()
                .log
                .lock()
                .append(|line, time| access_log::write(line, time, self, now));
            if was_empty {
                worker.log_writer.unpark();
            }
        }
    }
}
