//! One line on a terminal's stderr, for runs that take a while.

use std::{
    io::{self, IsTerminal, Write},
    time::{Duration, Instant},
};

use super::text::bar;

const PATIENCE: Duration = Duration::from_millis(500);
const INTERVAL: Duration = Duration::from_millis(100);

pub struct Progress {
    total: usize,
    /// `None` when nobody is watching.
    next: Option<Instant>,
    width: usize,
}

impl Progress {
    pub fn new(total: usize) -> Self {
        Self {
            total,
            next: io::stderr().is_terminal().then(|| Instant::now() + PATIENCE),
            width: 0,
        }
    }

    pub fn show(&mut self, tried: usize) {
        if self.next.is_none_or(|next| Instant::now() < next) {
            return;
        }
        self.next = Some(Instant::now() + INTERVAL);
        let bar = bar(tried as f64 / self.total as f64, 30);
        let line = format!("Placing {bar} {tried} of {} pods", self.total);
        self.width = line.chars().count();
        _ = write!(io::stderr(), "\r{line}");
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if self.width > 0 {
            _ = write!(io::stderr(), "\r{:1$}\r", "", self.width);
        }
    }
}
