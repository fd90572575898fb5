//! Tests input that a well-behaved peer never sends. A refusal counts only if no backend saw it.

mod backends;
mod frames;
mod guards;
mod headers;
mod http1;
mod http2;
mod manifests;
mod refusals;

use std::sync::{Arc, Mutex};

use lodesman_testkit::{Backend, Lodesman, Received};

use crate::{OK, in_front_of};

/// A proxy, and a backend that keeps each request that reaches it whole.
struct Site {
    proxy: Lodesman,
    app: Backend,
    received: Arc<Mutex<Vec<Received>>>,
}

impl Site {
    /// `buffering` is the value of `proxy-request-buffering`.
    async fn start(buffering: &str) -> Self {
        let received = Arc::new(Mutex::new(Vec::new()));
        let kept = received.clone();
        let app = Backend::named("app").script(move |mut wire| {
            let kept = kept.clone();
            async move {
                while let Some(request) = wire.request().await {
                    kept.lock().unwrap().push(request);
                    _ = wire.try_send(OK).await;
                }
            }
        });
        let proxy = in_front_of(&app).setting("proxy-request-buffering", buffering).start().await;
        Self { proxy, app, received }
    }

    /// The method, target and body of each request since the last look.
    fn seen(&self) -> Vec<String> {
        let describe = |Received { method, target, body, .. }| {
            format!("{method} {target} {}", String::from_utf8_lossy(&body))
        };
        self.received.lock().unwrap().drain(..).map(describe).collect()
    }
}
