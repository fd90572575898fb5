//! Keeps a bug's panic to the request that met it. The panic hook has logged it by then.
//!
//! Elsewhere tokio ends the task, which is one HTTP/1 connection or one HTTP/2 stream. No lock
//! here is poisoned, and a `RefCell` is given back on the way out, so the worker goes on.

use std::{
    future::poll_fn,
    panic::{AssertUnwindSafe, catch_unwind},
    pin::Pin,
    task::Poll,
};

/// `None` after a panic.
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
