//! Waiting for rollouts, which take longer than testkit's `eventually` allows on a busy machine.

use std::fmt::Debug;
use std::time::{Duration, Instant};

use lodesman_testkit::Process;
use lodesman_testkit::cluster::Output;

const PATIENCE: Duration = Duration::from_secs(90);

/// Polls until `observe` gives something that `accepts`, and returns that.
pub async fn until<Seen: Debug>(
    what: &str,
    mut observe: impl AsyncFnMut() -> Seen,
    accepts: impl Fn(&Seen) -> bool,
) -> Seen {
    let started = Instant::now();
    loop {
        let seen = observe().await;
        if accepts(&seen) {
            return seen;
        }
        assert!(started.elapsed() < PATIENCE, "waited in vain for {what}: {seen:?}");
        // Many of these run at once, and most of them ask the API server.
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
}

pub async fn output_of(mut process: Process) -> Output {
    let what = "a command to end";
    until(what, async || (process.is_running(), process.stderr()), |(runs, _)| !runs).await;
    Output { status: process.exited().await, stdout: process.stdout(), stderr: process.stderr() }
}
