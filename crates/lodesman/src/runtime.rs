//! Starts the single-threaded async runtime that a command runs on.

use anyhow::Context;

/// Runs `main` to its end on a new runtime. In `lodesman ingress`, this runtime also serves probes
/// and metrics, while the proxy's workers have their own.
pub fn block_on<T>(main: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let runtime = runtime.context("cannot start a runtime")?;
    let result = runtime.block_on(main);
    // A blocked name lookup must not hold up the exit.
    runtime.shutdown_background();
    result
}
