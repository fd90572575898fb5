//! Makes a connection wait briefly after a request that took much CPU time, such as for a costly
//! regular expression.

use std::{cell::Cell, future::poll_fn, pin::Pin, time::Duration};

use lodesman_route::{Budget, STEP_LIMIT};
use tokio::time::{Instant, sleep_until};

/// A request that takes more steps than this in one poll makes its connection wait.
const HEAVY: u64 = STEP_LIMIT / 8;
const PAUSE: Duration = Duration::from_millis(5);

/// The time until which the connection's requests must wait. Without it, an HTTP/2 client could
/// send 128 costly requests at once, and everyone else on the worker would wait for them all.
#[derive(Default)]
pub(crate) struct Cooldown(Cell<Option<Instant>>);

impl Cooldown {
    /// Runs a request, once the connection's pause is over.
    pub async fn around<F: Future>(&self, mut request: Pin<&mut F>) -> F::Output {
        while let Some(until) = self.0.get() {
            match until <= Instant::now() {
                true => self.0.set(None),
                false => Box::pin(sleep_until(until)).await,
            }
        }
        poll_fn(|cx| {
            let before = Budget::steps_taken();
            let poll = request.as_mut().poll(cx);
            if Budget::steps_taken() - before > HEAVY {
                self.0.set(Some(Instant::now() + PAUSE));
            }
            poll
        })
        .await
    }
}
