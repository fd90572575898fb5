//! The part of a request's body that has not been read yet. If the request ends early, this reads
//! and discards the rest for a moment.

use std::time::Duration;

use http_body_util::BodyExt;
use hyper::body::Incoming;
use tokio::{task::spawn_local, time::timeout};

/// Dropping an HTTP/2 body resets its stream. Some clients, such as curl 7.88, then throw away a
/// response that came in the same read, so the rest is first taken in for this long.
const LINGER: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct UnreadBody {
    /// `None` once all of it has been read.
    pub body: Option<Incoming>,
    /// Only HTTP/2 bodies are discarded here. In HTTP/1, the connection does that before it closes.
    pub is_http2: bool,
}

impl Drop for UnreadBody {
    #[inline]
    fn drop(&mut self) {
        if self.is_http2
            && let Some(body) = self.body.take()
        {
            linger(body);
        }
    }
}

#[cold]
fn linger(mut body: Incoming) {
    spawn_local(async move {
        let discard = async { while let Some(Ok(_)) = body.frame().await {} };
        let _elapsed = timeout(LINGER, discard).await;
    });
}
