//! A request that the proxy makes by itself, of which only the response's head matters.

use std::{
    cell::Cell,
    future::poll_fn,
    rc::Rc,
    time::{Duration, Instant},
};

use http::{HeaderMap, HeaderValue, Method, StatusCode};
use lodesman_objects::Key;
use lodesman_routing::{BackendProtocol, Endpoint, Remote, Timeouts, TlsProfile};
use lodesman_serving::LogThrottle;
use tokio::{task::spawn_local, time::timeout};

use super::{
    Answer, Download, Failure, Target, Tried,
    dial::resolve,
    failure::Cause,
    http1::{self, Expected, Outgoing},
    named_tls,
    owner::Owner,
    resolver::Resolved,
};
use crate::{
    request::{RequestBody, headers::HeaderSink},
    telemetry::Record,
    worker::Worker,
};

/// Reading a body that nobody wants is worth this much, to keep the connection.
const DISCARD_BYTES: usize = 64 << 10;
const DISCARD_TIME: Duration = Duration::from_secs(1);
/// How many of a name's addresses are tried.
const TRIES: usize = 3;
const COMPLAINT_INTERVAL: Duration = Duration::from_secs(1);

pub(crate) struct Subrequest {
    /// Takes further headers, but none that frames a body.
    pub head: Vec<u8>,
    /// It may be sent again when a pooled connection turns out to be closed.
    pub is_repeatable: bool,
    method: Method,
    remote: Remote,
    tls: TlsProfile,
    timeouts: Timeouts,
}

impl Subrequest {
    pub fn new(
        method: &Method,
        remote: &Remote,
        tls: &TlsProfile,
        host: Option<&HeaderValue>,
        timeouts: Timeouts,
    ) -> Self {
        let mut head = format!("{method} {} HTTP/1.1\r\n", remote.target).into_bytes();
        head.set("Host", host.map_or(remote.host_header().as_bytes(), HeaderValue::as_bytes));
        let (method, remote, tls) = (method.clone(), remote.clone(), tls.clone());
        Self { head, is_repeatable: method.is_idempotent(), method, remote, tls, timeouts }
    }

    /// All of `body` must be at hand. An error names the server and the cause.
    ///
    /// A connection that gets signed in stays with the client of `waiting`, or else is closed.
    pub async fn send(
        mut self,
        worker: &Rc<Worker>,
        waiting: Option<&Record>,
        body: Option<RequestBody>,
    ) -> Result<(StatusCode, HeaderMap), String> {
        let body = body.unwrap_or_else(RequestBody::empty);
        match body.length() {
            None => self.head.set("Transfer-Encoding", b"chunked"),
            Some(0) if self.method.is_safe() => {}
            Some(length) => self.head.set("Content-Length", length.to_string().as_bytes()),
        }
        self.head.extend_from_slice(b"\r\n");
        let Answer { status, headers, body, .. } =
            self.try_addresses(worker, waiting, body).await.map_err(|failure| {
                format!("{}:{} failed: {failure}", self.remote.host, self.remote.port)
            })?;
        discard(body);
        Ok((status, headers))
    }

    async fn try_addresses(
        &self,
        worker: &Rc<Worker>,
        waiting: Option<&Record>,
        mut body: RequestBody,
    ) -> Result<Answer, Failure> {
        let Remote { host, port, is_secure, .. } = &self.remote;
        let tls = is_secure.then(|| named_tls::client(worker, &self.tls, host));
        let tls = tls.transpose().map_err(Failure::before_send)?;
        let resolved = resolve(worker, host, *port, self.timeouts.connect).await;
        let Resolved { endpoints, rotation } = resolved.map_err(Failure::before_send)?;
        let (owner, mut tried) = (waiting.map(Owner::of), Vec::<Endpoint>::new());
        loop {
            let own = owner.and_then(|it| it.client.signed_in.endpoint(it.address, &endpoints));
            let in_turn = || rotation.next(&endpoints, |it| tried.contains(it), Instant::now);
            let endpoint = own.or_else(|| Some(in_turn()?.0));
            let endpoint = endpoint.ok_or_else(|| Failure::before_send(Cause::Closed))?;
            let target = Target {
                worker,
                endpoint: &endpoint,
                rotation: &rotation,
                owner,
                protocol: if *is_secure { BackendProtocol::Https } else { BackendProtocol::Http },
                tls: tls.as_deref(),
                timeouts: self.timeouts,
                may_reuse: true,
                started: Instant::now(),
                connected: Cell::new(None),
            };
            let failure;
            (failure, body) = match self.exchange(target, body).await {
                Ok(answer) => {
                    rotation.note_status(&endpoint, answer.status, Instant::now());
                    return Ok(answer);
                }
                Err(failed) => failed,
            };
            rotation.note_status(&endpoint, failure.status(), Instant::now());
            tried.push(endpoint);
            if failure.was_sent || tried.len() >= TRIES.min(endpoints.len()) || !body.rewind() {
                return Err(failure);
            }
        }
    }

    /// One try, which is made again on a new connection if a pooled one turns out to be closed.
    async fn exchange(&self, mut target: Target<'_>, mut body: RequestBody) -> Tried {
        let is_head = self.method == Method::HEAD;
        let expected = Expected { is_head, keeps_all: true, ..Expected::default() };
        loop {
            let (text, is_idempotent) = (self.head.clone(), self.is_repeatable);
            let outgoing = Outgoing { text, is_idempotent, expected };
            let failure;
            (failure, body) = match http1::send(&target, outgoing, body).await {
                Ok(answer) => return Ok(answer),
                Err(failed) => failed,
            };
            let was_closed = failure.was_stale && !matches!(failure.cause, Cause::Timeout(_));
            if !(was_closed && (is_idempotent || !failure.was_sent) && body.rewind()) {
                return Err((failure, body));
            }
            target.may_reuse = false;
        }
    }
}

/// Logs a fault, unless one has just been logged: an outage must not flood the log.
pub(crate) fn complain(ingress: Option<&Key>, cause: &str) {
    static COMPLAINTS: LogThrottle = LogThrottle::new(COMPLAINT_INTERVAL);
    if COMPLAINTS.allows() {
        match ingress {
            Some(ingress) => tracing::warn!("Ingress {ingress}: {cause}"),
            None => tracing::warn!("the default backend: {cause}"),
        }
    }
}

fn discard(mut body: Download) {
    if matches!(body, Download::Whole(_)) {
        return;
    }
    spawn_local(timeout(DISCARD_TIME, async move {
        let mut read = 0;
        while read < DISCARD_BYTES
            && let Some(Ok(frame)) = poll_fn(|cx| body.poll_frame(cx)).await
        {
            read += frame.data_ref().map_or(0, |data| data.len());
        }
    }));
}
