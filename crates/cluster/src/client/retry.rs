//! Repeats a request that the API server has turned away for now.
//!
//! A busy API server answers 429 with `Retry-After`, before it acts on the request, so even a write
//! is safe to send again. Doing that below kube's API means that a refused page of a list is
//! repeated, and not the whole list.

use std::time::Duration;

use http::{HeaderMap, Method, Request, Response, StatusCode, header};
use kube::{Client, client::Body};

/// After this many repeats the caller gets the refusal.
pub(crate) const REPEATS: usize = 10;
const USUAL_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

/// A request extension, for a caller that must decide by itself whether it may still send.
#[derive(Clone, Copy)]
pub(crate) struct SendOnce;

pub(super) fn patient(client: Client) -> Client {
    let namespace = client.default_namespace().to_owned();
    Client::new(tower::service_fn(move |request| send(client.clone(), request)), namespace)
}

/// How long to wait before the request is sent again, or `None` if it must not be.
pub(crate) fn pause_after(
    method: &Method,
    status: StatusCode,
    headers: &HeaderMap,
) -> Option<Duration> {
    let asked = headers.get(header::RETRY_AFTER);
    // After a 5xx a write may have taken effect.
    let is_safe = status == StatusCode::TOO_MANY_REQUESTS
        || status.is_server_error() && method == Method::GET && asked.is_some();
    let seconds = asked.and_then(|value| value.to_str().ok()?.trim().parse().ok());
    let pause =
        seconds.map_or(USUAL_PAUSE, Duration::from_secs).clamp(USUAL_PAUSE / 10, LONGEST_PAUSE);
    // Requests that were refused together must not all come back together.
    is_safe.then(|| pause.mul_f64(rand::random_range(1.0..1.1)))
}

async fn send(client: Client, request: Request<Body>) -> kube::Result<Response<Body>> {
    let (head, body) = request.into_parts();
    let repeats = if head.extensions.get::<SendOnce>().is_some() { 0 } else { REPEATS };
    for copy in (0..repeats).map_while(|_| body.try_clone()).collect::<Vec<_>>() {
        let response = client.send(Request::from_parts(head.clone(), copy)).await?;
        let Some(pause) = pause_after(&head.method, response.status(), response.headers()) else {
            return Ok(response);
        };
        // Only a connection whose reply was read to the end is used again.
        drop(response.into_body().collect_bytes().await);
        tokio::time::sleep(pause).await;
    }
    client.send(Request::from_parts(head, body)).await
}

#[cfg(test)]
mod tests {
    use std::{convert::Infallible, sync::Arc};

    use parking_lot::Mutex;
    use tokio::time::Instant;

    use super::*;

    /// The last status, how often the body arrived, and the whole seconds that it took.
    async fn outcome(method: Method, status: u16, refusals: usize) -> (u16, usize, u64) {
        let bodies = Arc::new(Mutex::new(Vec::new()));
        let seen = bodies.clone();
        let server = tower::service_fn(move |request: Request<Body>| {
            let seen = seen.clone();
            async move {
                let body = request.into_body().collect_bytes().await.unwrap();
                seen.lock().push(body);
                let status = if seen.lock().len() > refusals { 200 } else { status };
                let response = Response::builder().status(status).header("retry-after", "2");
                Ok::<_, Infallible>(response.body(Body::empty()).unwrap())
            }
        });
        let request = Request::builder().method(method).body(b"x".to_vec().into()).unwrap();
        let started = Instant::now();
        let response = patient(Client::new(server, "default")).send(request).await.unwrap();
        let arrivals = bodies.lock().iter().filter(|body| **body == "x").count();
        (response.status().as_u16(), arrivals, started.elapsed().as_secs())
    }

    #[tokio::test(start_paused = true)]
    async fn only_what_had_no_effect_is_sent_again_and_not_before_the_time_asked_for() {
        assert_eq!(outcome(Method::POST, 429, 3).await, (200, 4, 6));
        assert_eq!(outcome(Method::GET, 503, 1).await, (200, 2, 2));
        assert_eq!(outcome(Method::POST, 503, 1).await, (503, 1, 0));
        assert!(matches!(outcome(Method::GET, 429, 99).await, (429, 11, _)));
    }
}
