//! A `Writer` for tests, whose API server follows a script. It gives the answers that a real one
//! cannot be made to give on demand, such as a broken connection.

use std::{io, sync::Arc};

use http::{Method, Request, Response};
use kube::client::Body;
use lodesman_objects::{Convert, Object, convert};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::{LeaseFence, Rate, RateLimiter, Writer};

/// The body of each request that was no `GET`.
pub(in crate::scheduler) type Writes = Arc<Mutex<Vec<Value>>>;

impl Writer {
    /// `answer` gives a status and a body, or `None` to break the connection.
    pub fn scripted(
        fence: LeaseFence,
        answer: impl FnMut(&Method) -> Option<(u16, Value)> + Send + 'static,
    ) -> (Self, Writes) {
        let writes = Writes::default();
        let shared = (writes.clone(), Arc::new(Mutex::new(answer)));
        let server = tower::service_fn(move |request: Request<Body>| {
            let ((writes, answer), (head, body)) = (shared.clone(), request.into_parts());
            async move {
                let body = body.collect_bytes().await.unwrap();
                writes.lock().extend(serde_json::from_slice::<Value>(&body).ok());
                let (status, body) =
                    answer.lock()(&head.method).ok_or(io::ErrorKind::ConnectionAborted)?;
                let body = Body::from(body.to_string().into_bytes());
                io::Result::Ok(Response::builder().status(status).body(body).unwrap())
            }
        });
        let client = kube::Client::new(server, "default");
        let rate_limiter = RateLimiter::new(Rate { per_second: -1.0, burst: 0 });
        (Self { client, rate_limiter, fence, closed: CancellationToken::new() }, writes)
    }
}

pub(in crate::scheduler) fn object<K: Convert + DeserializeOwned>(manifest: Value) -> Object {
    convert(serde_json::from_value::<K>(manifest).unwrap(), "default").object.unwrap()
}
