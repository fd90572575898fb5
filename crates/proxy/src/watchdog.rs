//! Timers for deadlines that move with every request or read, and are seldom reached.

use std::{
    pin::Pin,
    task::{Context, Poll},
    time::{Duration, Instant},
};

use tokio::{
    task::coop::has_budget_remaining,
    time::{Sleep, sleep, sleep_until},
};

/// An idle timeout: it expires when nothing has happened for a while, however long the whole
/// transfer takes.
///
/// Noting progress only sets a flag. The timer is reset when the caller next has to wait.
pub(crate) struct Watchdog {
    timer: Pin<Box<Sleep>>,
    has_progressed: bool,
}

/// Waits for a deadline that keeps being put off. Its timer is left alone until it rings, so only
/// one task may ever poll it.
#[derive(Default)]
pub(crate) struct Alarm {
    timer: Option<Pin<Box<Sleep>>>,
    is_set: bool,
}

impl Alarm {
    #[inline]
    pub fn poll_until(&mut self, cx: &mut Context<'_>, deadline: Instant) -> Poll<()> {
        let deadline = deadline.into();
        let timer = self.timer.get_or_insert_with(|| Box::pin(sleep_until(deadline)));
        if self.is_set && timer.deadline() <= deadline && !timer.is_elapsed() {
            return Poll::Pending;
        }
        // When a task has run for long, tokio answers "pending" without setting the timer.
        self.is_set = has_budget_remaining();
        timer.as_mut().reset(deadline);
        timer.as_mut().poll(cx)
    }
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
