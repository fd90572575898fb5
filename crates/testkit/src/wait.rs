//! Waiting for something that must happen, without assuming how fast the machine is.

use std::fmt::Debug;
use std::time::Duration;

use tokio::time::{Instant, sleep, timeout};

/// How long anything may take. Only a failing test waits it out, so it is generous, yet it is
/// under the proxy's own 60-second timeouts, so those never pass for the one under test.
pub const DEADLINE: Duration = Duration::from_secs(30);

/// Polls until `condition` holds.
pub async fn eventually(what: &str, condition: impl AsyncFnMut() -> bool) {
    eventually_equals(what, true, condition).await;
}

/// Polls until `observe` gives `expected`; a failure shows the last value seen.
pub async fn eventually_equals<Seen, Expected>(
    what: &str,
    expected: Expected,
    mut observe: impl AsyncFnMut() -> Seen,
) where
    Seen: Debug + PartialEq<Expected>,
    Expected: Debug,
{
    let deadline = Instant::now() + DEADLINE;
    loop {
        let seen = observe().await;
        if seen == expected {
            return;
        }
        assert!(Instant::now() < deadline, "{what}: still {seen:?}, expected {expected:?}");
        sleep(POLL_INTERVAL).await;
    }
}

/// Awaits `future`, and fails the test instead of hanging.
pub async fn within_deadline<T>(what: &str, future: impl Future<Output = T>) -> T {
    timeout(DEADLINE, future).await.unwrap_or_else(|_| panic!("timed out waiting for {what}"))
}

const POLL_INTERVAL: Duration = Duration::from_millis(10);
