//! Runs each HTTP/2 stream as a task on the worker's own thread, and ends those that are stalled.

use std::{future::poll_fn, rc::Rc, task::Poll};

use tokio::task::spawn_local;

use super::{Client, SEND_TIMEOUT};
use crate::watchdog::Watchdog;

#[derive(Clone)]
pub(super) struct Streams(pub Rc<Client>);

impl<F: Future + 'static> hyper::rt::Executor<F> for Streams {
    /// A client that grants no window stalls a stream while its socket stays writable, and hyper
    /// then asks the body for nothing. Only dropping the stream resets it and frees its backend.
    fn execute(&self, stream: F) {
        let (client, mut stream) = (self.0.clone(), Box::pin(stream));
        let mut watchdog = None::<Watchdog>;
        spawn_local(poll_fn(move |cx| {
            let is_done = stream.as_mut().poll(cx).is_ready();
            match client.last_body_poll.take() {
                _ if is_done => return Poll::Ready(()),
                Some(Poll::Ready(())) => watchdog.get_or_insert_with(Watchdog::new).feed(),
                // The backend is the one to wait for, and has its own timeout.
                Some(Poll::Pending) => watchdog = None,
                None => {}
            }
            let Some(watchdog) = &mut watchdog else { return Poll::Pending };
            watchdog.poll_expired(cx, SEND_TIMEOUT)
        }));
    }
}
