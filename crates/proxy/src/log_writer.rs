//! The thread that writes the workers' access log lines to stdout, so that a slow reader of the log
//! delays no request.

use std::{
    io::{self, Write},
    sync::Arc,
    thread::{self, Thread},
    time::Duration,
};

use tokio_util::sync::CancellationToken;

use crate::shared::Shared;

/// After a burst of lines, a buffer shrinks back to this size.
const KEPT_CAPACITY: usize = 512 << 10;
/// Lines gather for this long, so that a busy proxy writes seldom.
const PAUSE: Duration = Duration::from_millis(25);
const LAST_WRITE_TIMEOUT: Duration = Duration::from_secs(2);

pub(crate) struct LogWriter {
    thread: Thread,
    finished: CancellationToken,
}

impl LogWriter {
    pub fn start(shared: Arc<Shared>) -> io::Result<Self> {
        let finished = CancellationToken::new();
        let finishing = finished.clone().drop_guard();
        let thread = thread::Builder::new().name("access-log".into()).spawn(move || {
            let _finishing = finishing;
            let mut lines = Vec::new();
            loop {
                let is_last_round = shared.stopped.is_cancelled();
                for worker in &shared.workers {
                    worker.log.lock().swap(&mut lines);
                    if io::stdout().write_all(&lines).is_err() {
                        worker.log.lock().dropped +=
                            memchr::memchr_iter(b'\n', &lines).count() as u64;
                    }
                    lines.clear();
                    lines.shrink_to(KEPT_CAPACITY);
                }
                if is_last_round {
                    return;
                }
                thread::park();
                thread::sleep(PAUSE);
            }
        })?;
        Ok(Self { thread: thread.thread().clone(), finished })
    }

    pub fn waker(&self) -> Thread {
        self.thread.clone()
    }

    /// Waits for the last lines, once the proxy has stopped.
    pub async fn flushed(&self) {
        self.thread.unpark();
        let _elapsed = tokio::time::timeout(LAST_WRITE_TIMEOUT, self.finished.cancelled()).await;
    }
}
