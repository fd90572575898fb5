//! A request's body on its way to the backend. It enforces the size limit, and either buffers the
//! whole body first or streams it. A streamed body is also kept while it is small, so that the
//! request can be retried.

use std::{
    future::poll_fn,
    io,
    rc::Rc,
    task::{Context, Poll, ready},
    time::Duration,
};

use bytes::Bytes;
use http::StatusCode;
use lodesman_http::Frame;
use lodesman_route::Policy;
use lodesman_serving::LogThrottle;

use super::{RequestContext, spool::Spool};
use crate::{
    budgets::{BudgetClaim, Resource},
    client::{Client, Incoming, UploadShare},
    watchdog::Watchdog,
};

/// A streamed body that has outgrown this cannot be sent a second time.
const REPLAY_LIMIT: u64 = 64 << 10;
/// All streams of one connection together may keep this much for retries.
const REPLAY_SPACE: u64 = 512 << 10;
const REPLAY_PIECE_LIMIT: usize = 64;
/// The smallest write to disk. A connection's read buffer is larger than this, so smaller writes
/// would save no memory.
const LEAST_WRITE: usize = 64 << 10;
/// A body that arrives in one piece of at most this size needs no budget beyond its request's
/// permit.
const SHORT_BODY: usize = 16 << 10;

pub(crate) struct RequestBody {
    /// `None` once all of the body has been read.
    unread: Option<Box<Incoming>>,
    /// `None` if the body is not read from a client, so that a mirror's copy keeps no connection
    /// open.
    client: Option<Rc<Client>>,
    length: Option<u64>,
    limit: u64,
    received: u64,
    /// All that has been read, or `None` when some of it is gone.
    kept: Option<Vec<Bytes>>,
    /// The next piece of `kept` to hand out.
    position: usize,
    /// Holds all of a buffered body that is too large for `kept`.
    spool: Option<Box<Spool>>,
    /// What a buffered body holds of the budgets. Its copies share the claim.
    claim: Option<Rc<BudgetClaim>>,
    /// What a buffered body holds of its connection's limits.
    upload_share: Option<Box<UploadShare>>,
    /// Is called with a copy of the body once all of it has arrived.
    reader: Option<Box<dyn FnOnce(Self)>>,
}

impl RequestBody {
    pub fn new(client: &Rc<Client>, incoming: Incoming) -> Self {
        client.has_unread_body.set(true);
        let (length, client) = (incoming.length(), Some(client.clone()));
        Self { length, unread: Some(Box::new(incoming)), client, ..Self::empty() }
    }

    pub fn empty() -> Self {
        Self {
            unread: None,
            client: None,
            length: Some(0),
            limit: u64::MAX,
            received: 0,
            kept: Some(Vec::new()),
            position: 0,
            spool: None,
            claim: None,
            upload_share: None,
            reader: None,
        }
    }

    pub fn limit_to(&mut self, limit: Option<u64>) -> Result<(), StatusCode> {
        self.limit = limit.unwrap_or(u64::MAX);
        match self.length {
            Some(length) if length > self.limit => Err(StatusCode::PAYLOAD_TOO_LARGE),
            _ => Ok(()),
        }
    }

    /// The body's length, or `None` if the client did not state one.
    pub fn length(&self) -> Option<u64> {
        self.length
    }

    pub fn received(&self) -> u64 {
        self.received
    }

    pub fn is_end(&self) -> bool {
        self.unread.is_none()
            && self.kept.as_ref().is_none_or(|kept| self.position == kept.len())
            && self.spool.as_ref().is_none_or(|spool| spool.is_end())
    }

    /// Whether an HTTP/2 client can still send bytes that nobody has asked for.
    pub fn has_open_window(&self) -> bool {
        self.unread.as_ref().is_some_and(|incoming| incoming.is_http2())
    }

    /// Whether the body must be read whole before it is forwarded. gRPC bodies never are. A backend
    /// that is spoken to in HTTP/1.0 or FastCGI needs a length, so a body without one always is. So
    /// is a small body on a route that retries on a status, since the backend may answer before it
    /// has read it.
    pub fn awaits_buffering(&self, context: &RequestContext) -> bool {
        self.unread.is_some()
            && context.policy().is_some_and(|Policy { sending, retry, .. }| {
                let is_replayed = retry.as_ref().is_some_and(|retry| !retry.codes.is_empty())
                    && self.length.is_some_and(|length| length <= REPLAY_LIMIT);
                !sending.always_streams
                    && (sending.buffers
                        || (sending.is_http10 || sending.needs_length) && self.length.is_none()
                        || is_replayed)
            })
    }

    /// Calls [`Self::buffer`]. If that fails, the bytes received so far are still counted for the
    /// log.
    pub async fn buffer_for(&mut self, context: &mut RequestContext) -> Result<(), StatusCode> {
        let buffered = self.buffer(context).await;
        buffered.inspect_err(|_| context.received += self.received)
    }

    /// Takes in all of a body that has not been read from: a small one in memory, a larger one on disk.
    async fn buffer(&mut self, context: &RequestContext) -> Result<(), StatusCode> {
        let memory = context.policy().map_or(0, |policy| policy.sending.memory);
        let patience = context.policy().and_then(|policy| policy.timeouts.client_body);
        let patience = patience.unwrap_or(context.settings.client_body_timeout);
        let (mut held, mut watchdog, mut accounts) = (Vec::new(), None::<Watchdog>, None);
        while self.unread.is_some() {
            let frame = poll_fn(|cx| match self.poll_client(cx) {
                Poll::Pending => (watchdog.get_or_insert_with(Watchdog::new))
                    .poll_expired(cx, patience)
                    .map(|()| Some(Err(StatusCode::REQUEST_TIMEOUT))),
                ready => ready,
            });
            // Like nginx, the proxy drops trailers.
            let data = frame.await.transpose()?.and_then(Frame::into_data);
            let (data, is_last) = (data.unwrap_or_default(), self.unread.is_none());
            watchdog.iter_mut().for_each(Watchdog::feed);
            // Most bodies come in one piece, which needs no copy.
            let is_whole = is_last && self.received == data.len() as u64;
            if is_whole && data.len() <= SHORT_BODY {
                self.kept = Some(Vec::from_iter((!data.is_empty()).then_some(data)));
                break;
            }
            let (claim, upload_share) = accounts.get_or_insert_with(|| {
                (
                    context.client.worker.shared.budgets.claim(context.charged_backend()),
                    context.client.upload_share(),
                )
            });
            let in_memory = held.len() + data.len();
            let on_disk = self.received as usize - in_memory;
            claim.resize(Resource::Memory, in_memory)?;
            upload_share.holds(in_memory, on_disk);
            if is_whole {
                self.kept = Some(vec![data]);
                break;
            }
            held.extend_from_slice(&data);
            drop(data);
            let most =
                if upload_share.is_memory_short() { memory } else { memory.max(LEAST_WRITE) };
            if held.len() > most || is_last && self.spool.is_some() {
                self.spill(std::mem::take(&mut held), claim, upload_share).await?;
            } else if is_last {
                self.kept = Some(vec![std::mem::take(&mut held).into()]);
            }
        }
        (self.claim, self.upload_share) =
            accounts.map(|(claim, upload_share)| (claim.into(), upload_share.into())).unzip();
        self.length = self.length.or(Some(self.received));
        self.offer();
        Ok(())
    }

    /// Moves what is in memory to the disk, and then waits until the connection has room for more.
    async fn spill(
        &mut self,
        held: Vec<u8>,
        claim: &mut BudgetClaim,
        upload_share: &mut UploadShare,
    ) -> Result<(), StatusCode> {
        claim.resize(Resource::Descriptors, 1)?;
        claim.resize(Resource::Spool, self.received as usize)?;
        self.spool.get_or_insert_default().append(held).await.map_err(disk_fault)?;
        claim.set(Resource::Memory, 0);
        upload_share.holds(0, self.received as usize);
        if self.unread.is_some() {
            poll_fn(|cx| upload_share.poll_turn(cx)).await;
        }
        Ok(())
    }

    /// Frees a buffered body that has been sent. Call this once the backend has answered, so that a
    /// long response does not keep the upload's disk space.
    #[inline]
    pub fn release_if_sent(&mut self) {
        if self.claim.is_some() && self.is_end() {
            (self.kept, self.spool, self.claim, self.upload_share) = (None, None, None, None);
        }
    }

    /// A copy of the body that can be read independently, from its start. `None` unless the whole
    /// body is held, as it is after [`Self::buffer`].
    pub fn second_reading(&self) -> Option<Self> {
        let kept = self.kept.as_ref().filter(|_| self.unread.is_none())?;
        Some(Self {
            length: self.length,
            received: self.received,
            kept: Some(kept.clone()),
            claim: self.claim.clone(),
            spool: self.spool.as_ref().map(|spool| Box::new(spool.second_reading())),
            ..Self::empty()
        })
    }

    /// Calls `reader` with a copy of the body as soon as all of it is held. That may be never, and
    /// `reader` is dropped once the body is too large to be kept.
    pub fn when_whole(&mut self, reader: Box<dyn FnOnce(Self)>) {
        self.reader = Some(match self.reader.take() {
            None => reader,
            Some(earlier) => Box::new(move |body: Self| {
                if let Some(second) = body.second_reading() {
                    earlier(second);
                }
                reader(body);
            }),
        });
        self.offer();
    }

    fn offer(&mut self) {
        if self.reader.is_some()
            && let Some(second) = self.second_reading()
            && let Some(reader) = self.reader.take()
        {
            reader(second);
        }
    }

    /// Goes back to the start for a retry. Returns `false` if part of the body was not kept.
    pub fn rewind(&mut self) -> bool {
        self.position = 0;
        self.spool.iter_mut().for_each(|spool| spool.rewind());
        self.kept.is_some()
    }

    /// Yields the next frame. An error is the status to answer the client with.
    pub fn poll_frame(&mut self, cx: &mut Context<'_>) -> Poll<Option<Result<Frame, StatusCode>>> {
        if let Some(piece) = self.kept.as_ref().and_then(|kept| kept.get(self.position)) {
            self.position += 1;
            return Poll::Ready(Some(Ok(Frame::Data(piece.clone()))));
        }
        if let Some(spool) = &mut self.spool {
            let limit = self.client.as_ref().and_then(|client| client.read_limit());
            return spool.poll_read(cx, limit).map_ok(Frame::Data).map_err(disk_fault);
        }
        let frame = ready!(self.poll_client(cx));
        if let Some(Ok(frame)) = &frame {
            self.keep(frame.data());
        }
        if !matches!(frame, Some(Err(_))) {
            self.offer();
        }
        Poll::Ready(frame)
    }

    fn poll_client(&mut self, cx: &mut Context<'_>) -> Poll<Option<Result<Frame, StatusCode>>> {
        let Some((incoming, client)) = self.unread.as_mut().zip(self.client.as_ref()) else {
            return Poll::Ready(None);
        };
        let frame = ready!(incoming.poll_frame(cx, client))?;
        let data = frame.as_ref().and_then(Frame::data);
        let is_end = data.is_none() || incoming.is_end();
        self.received += data.map_or(0, Bytes::len) as u64;
        if self.received > self.limit {
            return Poll::Ready(Some(Err(StatusCode::PAYLOAD_TOO_LARGE)));
        }
        // A backend must never get more or less than the length that it was promised.
        if self
            .length
            .is_some_and(|length| self.received > length || is_end && self.received < length)
        {
            return Poll::Ready(Some(Err(StatusCode::BAD_REQUEST)));
        }
        if is_end {
            self.unread = None;
            client.body_ended();
        }
        Poll::Ready(frame.map(Ok))
    }

    fn keep(&mut self, data: Option<&Bytes>) {
        let streams = self.client.as_ref().map_or(1, |client| client.in_flight().max(1));
        let limit = REPLAY_LIMIT.min(REPLAY_SPACE / streams as u64);
        match (&mut self.kept, data) {
            // HTTP/2 clients often end a body with a frame that holds nothing.
            (Some(_), Some(data)) if data.is_empty() => {}
            (Some(kept), Some(data))
                if self.received <= limit && kept.len() < REPLAY_PIECE_LIMIT =>
            {
                kept.push(data.clone());
                self.position += 1;
            }
            _ => (self.kept, self.reader) = (None, None),
        }
    }
}

fn disk_fault(error: io::Error) -> StatusCode {
    // A full disk must not flood the error log.
    static WARNINGS: LogThrottle = LogThrottle::new(Duration::from_secs(1));
    if WARNINGS.allows() {
        let folder = std::env::temp_dir();
        tracing::error!("cannot buffer a request's body in {}: {error}", folder.display());
    }
    StatusCode::INTERNAL_SERVER_ERROR
}
