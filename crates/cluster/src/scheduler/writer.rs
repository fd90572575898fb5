//! Sends the scheduler's requests to the API server, within the rate limit and only while this
//! replica leads.
//!
//! A write is repeated only if the API server asks us to try later. For any other failure,
//! [`Failure`] tells the caller whether the write may have taken effect.

#[cfg(test)]
pub(super) mod scripted;

use std::{future::poll_fn, pin::pin, sync::Arc, task::Poll, time::Duration};

use bytes::Bytes;
use http::{HeaderValue, Method, Request, header};
use lodesman_objects::Key;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep, timeout_at};
use tokio_util::sync::CancellationToken;

use super::rate_limiter::{Rate, RateLimiter};
use crate::{
    Cluster,
    client::{describe, retry},
};

/// The API server is told to abandon a request after this long.
const REQUEST_TIME: Duration = Duration::from_secs(10);
/// Extra time for a request to reach the server, and for etcd to finish a write that it had
/// accepted.
const SLACK: Duration = Duration::from_secs(2);
/// After this long, a request that was sent can no longer take effect.
pub(super) const LONGEST_WRITE: Duration = REQUEST_TIME.saturating_add(SLACK);

pub(super) struct Writer {
    client: kube::Client,
    rate_limiter: RateLimiter,
    fence: LeaseFence,
    closed: CancellationToken,
}

/// Stops a replica's writes when its Lease runs out, so that two leaders never write at once.
#[derive(Clone)]
pub(super) struct LeaseFence {
    valid_until: Option<Arc<Mutex<Instant>>>,
    /// How long after `valid_until` a request that was sent in time may still take effect.
    overrun: Duration,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum Failure {
    #[error("this replica no longer schedules")]
    NotSent,
    /// The API server refused the request, so it had no effect.
    #[error("{message}")]
    Refused { code: u16, message: String },
    /// We got no clear answer. The request may have taken effect, or may still do so until
    /// `over_at`.
    #[error("{message}")]
    Unknown { over_at: Instant, message: String },
}

impl Writer {
    pub fn new(cluster: &Cluster, rate: Rate, fence: LeaseFence) -> Self {
        let (client, rate_limiter) = (cluster.client.clone(), RateLimiter::new(rate));
        Self { client, rate_limiter, fence, closed: CancellationToken::new() }
    }

    /// Drops all writes that have not been sent yet, and refuses new ones.
    pub fn close(&self) {
        self.closed.cancel();
    }

    /// Whether this replica may still have someone else write for it, such as an extender that
    /// binds.
    pub fn may_write(&self) -> bool {
        !self.closed.is_cancelled() && self.fence.request_time().is_some()
    }

    /// Sends `body` as JSON. A `PATCH` is sent as a strategic merge patch.
    pub async fn write(
        &self,
        method: Method,
        path: &str,
        body: &impl Serialize,
    ) -> Result<(), Failure> {
        self.exchange(method, path, body).await.map(drop)
    }

    /// Like [`Self::write`], but returns the answer.
    pub async fn exchange(
        &self,
        method: Method,
        path: &str,
        body: &impl Serialize,
    ) -> Result<Bytes, Failure> {
        let body = serde_json::to_vec(body).map_err(Failure::malformed)?;
        self.closed.run_until_cancelled(self.rate_limiter.wait()).await.ok_or(Failure::NotSent)?;
        self.send(method, path, body).await
    }

    pub async fn read(&self, path: &str) -> Result<Bytes, Failure> {
        self.rate_limiter.wait().await;
        self.send(Method::GET, path, Vec::new()).await
    }

    /// We retry here, and not in the client, because the fence must be checked before each try.
    async fn send(&self, method: Method, path: &str, body: Vec<u8>) -> Result<Bytes, Failure> {
        let (body, mut repeats) = (Bytes::from(body), 0..retry::REPEATS);
        loop {
            let mut pause = None;
            let outcome = self.send_once(&method, path, body.clone(), &mut pause).await;
            let Some((pause, _)) = pause.zip(repeats.next()) else { return outcome };
            if self.closed.run_until_cancelled(sleep(pause)).await.is_none() {
                return outcome;
            }
        }
    }

    /// Sets `pause` if the request may be sent again after that long.
    async fn send_once(
        &self,
        method: &Method,
        path: &str,
        body: Bytes,
        pause: &mut Option<Duration>,
    ) -> Result<Bytes, Failure> {
        let time = self.fence.request_time().ok_or(Failure::NotSent)?;
        let over_at = Instant::now() + time + SLACK;
        let media_type = match *method {
            Method::PATCH => "application/strategic-merge-patch+json",
            _ => "application/json",
        };
        let request = Request::builder()
            .method(method)
            .uri(format!("{path}?timeout={}ms", time.as_millis().max(1)))
            .header(header::CONTENT_TYPE, HeaderValue::from_static(media_type))
            .extension(retry::SendOnce)
            .body(body.into())
            .map_err(Failure::malformed)?;
        let mut exchange = pin!(async {
            let (head, body) = self.client.send(request).await?.into_parts();
            // Only a connection whose reply was read to the end is used again.
            Ok((head, body.collect_bytes().await?))
        });
        // The fence is checked at every poll. If the process was paused until after the Lease ran
        // out, it must not go on to send a request that it had begun.
        let fenced = poll_fn(|context| match self.fence.request_time() {
            Some(_) => exchange.as_mut().poll(context).map(Some),
            None => Poll::Ready(None),
        });
        let unknown = |message| Failure::Unknown { over_at, message };
        let (head, body) = match timeout_at(over_at, fenced).await {
            Ok(Some(reply)) => reply.map_err(|error| unknown(describe(&error)))?,
            Ok(None) => return Err(unknown("the Lease ran out".into())),
            Err(_) => return Err(unknown("the API server did not answer in time".into())),
        };
        let status = head.status;
        *pause = retry::pause_after(method, status, &head.headers);
        if status.is_success() {
            return Ok(body);
        }
        let message = serde_json::from_slice(&body)
            .map_or_else(|_| status.to_string(), |ApiStatus { message }| message);
        // A failed webhook gives a 500, but admission runs before anything is stored, so we know
        // that nothing was written.
        match status.is_client_error() || message.contains("failed calling webhook") {
            true => Err(Failure::Refused { code: status.as_u16(), message }),
            false => Err(unknown(message)),
        }
    }
}

impl LeaseFence {
    pub fn unlimited() -> Self {
        Self { valid_until: None, overrun: Duration::ZERO }
    }

    pub fn until(valid_until: Instant, overrun: Duration) -> Self {
        Self { valid_until: Some(Arc::new(Mutex::new(valid_until))), overrun }
    }

    pub fn extend(&self, until: Instant) {
        self.valid_until.iter().for_each(|valid_until| *valid_until.lock() = until);
    }

    /// How long a request that is sent now may take; `None` if none may be sent.
    fn request_time(&self) -> Option<Duration> {
        let Some(valid_until) = &self.valid_until else { return Some(REQUEST_TIME) };
        let left = valid_until.lock().checked_duration_since(Instant::now())?;
        Some(REQUEST_TIME.min(left + self.overrun))
    }
}

impl Failure {
    pub fn code(&self) -> Option<u16> {
        if let Self::Refused { code, .. } = self { Some(*code) } else { None }
    }

    pub fn malformed(cause: impl ToString) -> Self {
        Self::Refused { code: 400, message: cause.to_string() }
    }
}

/// The API path of a pod. `rest` is empty, or a subresource such as `/status`.
pub(super) fn pod_path(key: &Key, rest: &str) -> String {
    format!("/api/v1/namespaces/{}/pods/{}{rest}", key.namespace, key.name)
}

#[derive(Deserialize)]
struct ApiStatus {
    message: String,
}
