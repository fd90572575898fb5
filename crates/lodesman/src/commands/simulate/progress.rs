//! The progress bar of a simulation that takes a while.

use std::time::{Duration, Instant};

use indicatif::ProgressBar;

use crate::output;

/// Most simulations end sooner than this, and a bar would only flicker.
const DELAY: Duration = Duration::from_millis(500);

pub struct Progress {
    bar: ProgressBar,
    started: Instant,
}

impl Progress {
    pub fn new(pods: usize) -> Self {
        let bar = output::progress_bar(pods as u64, "Placing {bar:30} {pos} of {len} pods");
        Self { bar, started: Instant::now() }
    }

    pub fn show(&self, pods_tried: usize) {
        if self.started.elapsed() >= DELAY {
            self.bar.set_position(pods_tried as u64);
        }
    }
}
