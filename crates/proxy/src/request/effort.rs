//! Keeps the work that a route's rules do for one request from holding up the worker.

use std::{cell::Cell, future::poll_fn, pin::Pin, time::Duration};

use lodesman_routing::{Budget, Escape, Reply, STEP_LIMIT, Scope};
use tokio::time::{Instant, sleep_until};

/// A request that takes more steps than this at a stretch makes its connection pause.
const HEAVY: u64 = STEP_LIMIT / 8;
const PAUSE: Duration = Duration::from_millis(5);
/// Headers that read no more values than this cannot come near the budget.
const FEW_VALUES: usize = 8;

/// Spaces out one connection's heavy requests. Otherwise an HTTP/2 client could send 128 of them
/// at once, and everyone else on the worker would wait for them all.
#[derive(Default)]
pub(crate) struct Pause(Cell<Option<Instant>>);

/// An error means that `work` was cut short.
#[inline]
pub(super) fn within_budget<T>(work: impl FnOnce() -> T) -> Result<T, Reply> {
    let budget = Budget::open();
    let result = work();
    budget.check()?;
    Ok(result)
}

/// Tries out the route's own headers for the backend, if they could be too much to write.
#[inline]
pub(super) fn check_headers(scope: &Scope) -> Result<(), Reply> {
    let own = scope.route.map_or(&[][..], |route| &route.policy.headers.to_backend);
    if own.iter().map(|(_, value)| value.breadth()).sum::<usize>() <= FEW_VALUES {
        return Ok(());
    }
    within_budget(|| own.iter().for_each(|(_, value)| drop(value.bytes(scope, Escape::Header))))
}

impl Pause {
    /// Runs a request, once the connection's pause is over.
    pub(super) async fn around<F: Future>(&self, mut request: Pin<&mut F>) -> F::Output {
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
