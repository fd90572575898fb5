//! Confines a panic to the request that caused it. The panic hook has already logged it.
//!
//! A panic elsewhere makes tokio end the task, which is one HTTP/1 connection or one HTTP/2 stream.
//! The worker carries on, since our locks cannot be poisoned and unwinding releases each `RefCell`.

use std::{
    future::poll_fn,
    panic::{AssertUnwindSafe, catch_unwind},
    pin::Pin,
    task::Poll,
};

/// Runs `work`, and returns `None` if it panics.
pub(crate) fn contain<T>(work: impl FnOnce() -> T) -> Option<T> {
    catch_unwind(AssertUnwindSafe(work)).ok()
}

/// [`contain`] for a future.
pub(crate) fn contain_polls<F: Future>(
    mut future: Pin<&mut F>,
) -> impl Future<Output = Option<F::Output>> {
    poll_fn(move |cx| {
        contain(|| future.as_mut().poll(cx)).map_or(Poll::Ready(None), |poll| poll.map(Some))
    })
}
