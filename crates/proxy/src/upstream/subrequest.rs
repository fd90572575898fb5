//! A request that the proxy makes by itself, of which only the response's head matters.

use std::{
    cell::{Cell, RefCell},
    future::poll_fn,
    rc::Rc,
    time::{Duration, Instant},
};

use foldhash::HashMap;
use http::{HeaderMap, HeaderValue, Method, StatusCode};
use lodesman_objects::{Key, Name};
use lodesman_routing::{BackendProtocol, Endpoint, Remote, Timeouts, TlsClient};
use tokio::{task::spawn_local, time::timeout};

use super::{
    Answer, Download, Target,
    failure::Cause,
    http1::{self, Expected, Outgoing},
};
use crate::{
    request::{RequestBody, headers::HeaderSink},
    worker::Worker,
};

/// Reading a body that nobody wants is worth this much, to keep the connection.
const DISCARD_BYTES: usize = 64 << 10;
const DISCARD_TIME: Duration = Duration::from_secs(1);
const TLS_CLIENT_LIMIT: usize = 128;
const COMPLAINT_INTERVAL: Duration = Duration::from_secs(1);

pub(crate) struct Subrequest {
    /// Takes further headers, but none that frames a body.
    pub head: Vec<u8>,
    /// It may be sent again when a pooled connection turns out to be closed.
    pub is_repeatable: bool,
    method: Method,
    remote: Remote,
    timeouts: Timeouts,
}

impl Subrequest {
    pub fn new(
        method: &Method,
        remote: &Remote,
        host: Option<&HeaderValue>,
        timeouts: Timeouts,
    ) -> Self {
        let mut head = format!("{method} {} HTTP/1.1\r\n", remote.target).into_bytes();
        head.set("Host", host.map_or(remote.host_header().as_bytes(), HeaderValue::as_bytes));
        let (method, remote) = (method.clone(), remote.clone());
        Self { head, is_repeatable: method.is_idempotent(), method, remote, timeouts }
    }

    /// All of `body` must be at hand. An error names the server and the cause.
    pub async fn send(
        mut self,
        worker: &Rc<Worker>,
        body: Option<RequestBody>,
    ) -> Result<(StatusCode, HeaderMap), String> {
        let mut body = body.unwrap_or_else(RequestBody::empty);
        match body.length() {
            None => self.head.set("Transfer-Encoding", b"chunked"),
            Some(0) if self.method.is_safe() => {}
            Some(length) => self.head.set("Content-Length", length.to_string().as_bytes()),
        }
        self.head.extend_from_slice(b"\r\n");
        // Even an address goes by name, as names are what the address guard judges.
        let endpoint = Endpoint::Name(self.remote.host.clone(), self.remote.port);
        let is_secure = self.remote.is_secure;
        let tls = is_secure.then(|| tls_client(&self.remote.host)).transpose()?;
        let mut target = Target {
            worker,
            endpoint: &endpoint,
            protocol: if is_secure { BackendProtocol::Https } else { BackendProtocol::Http },
            tls: tls.as_deref(),
            timeouts: self.timeouts,
            may_reuse: true,
            started: Instant::now(),
            connected: Cell::new(None),
        };
        let is_head = self.method == Method::HEAD;
        let expected = Expected { is_head, keeps_all: true, ..Expected::default() };
        loop {
            let (text, is_idempotent) = (self.head.clone(), self.is_repeatable);
            let outgoing = Outgoing { text, is_idempotent, expected };
            let failure;
            (failure, body) = match http1::send(&target, outgoing, body).await {
                Ok(Answer { status, headers, body, .. }) => {
                    discard(body);
                    return Ok((status, headers));
                }
                Err(failed) => failed,
            };
            let was_closed = failure.was_stale && !matches!(failure.cause, Cause::Timeout(_));
            if !(was_closed && (is_idempotent || !failure.was_sent) && body.rewind()) {
                return Err(format!("{endpoint} failed: {failure}"));
            }
            target.may_reuse = false;
        }
    }
}

/// Logs a fault, unless the worker has just logged one: an outage must not flood the log.
pub(crate) fn complain(ingress: Option<&Key>, cause: &str) {
    thread_local!(static LAST: Cell<Option<Instant>> = const { Cell::new(None) });
    if LAST.get().is_none_or(|last| last.elapsed() >= COMPLAINT_INTERVAL) {
        LAST.set(Some(Instant::now()));
        match ingress {
            Some(ingress) => tracing::warn!("Ingress {ingress}: {cause}"),
            None => tracing::warn!("the default backend: {cause}"),
        }
    }
}

/// Kept by name, so that sessions resume.
fn tls_client(host: &Name) -> Result<Rc<TlsClient>, String> {
    thread_local!(static CLIENTS: RefCell<HashMap<Name, Rc<TlsClient>>> = RefCell::default());
    CLIENTS.with_borrow_mut(|clients| {
        if let Some(client) = clients.get(host) {
            return Ok(client.clone());
        }
        // Under a wildcard rule, `$host` has no end of values.
        if clients.len() >= TLS_CLIENT_LIMIT {
            clients.clear();
        }
        let client =
            TlsClient::unverified_for(host).map_err(|it| format!("{host} failed: {it}"))?;
        Ok(clients.entry(host.clone()).or_insert(Rc::new(client)).clone())
    })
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
