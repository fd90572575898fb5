//! An idle timeout: it expires when nothing has happened for a while, however long the whole
//! transfer takes.

use std::{
    pin::Pin,
    task::{Context, Poll},
    time::Duration,
};

use tokio::time::{Sleep, sleep};

/// Noting progress only sets a flag. The timer is reset when the caller next has to wait.
pub(crate) struct Watchdog {
    timer: Pin<Box<Sleep>>,
    has_progressed: bool,
}

impl Watchdog {
    pub fn new() -> Self {
        Self { timer: Box::pin(sleep(Duration::ZERO)), has_progressed: true }
    }

    /// Notes progress, which restarts the timeout.
    pub fn feed(&mut self) {
        self.has_progressed = true;
    }

    /// Ready once `limit` has passed since the first poll after the last `feed`.
    pub fn poll_expired(&mut self, cx: &mut Context<'_>, limit: Duration) -> Poll<()> {
        if std::mem::take(&mut self.has_progressed) {
            self.timer.as_mut().reset(tokio::time::Instant::now() + limit);
        }
        self.timer.as_mut().poll(cx)
    }
}
