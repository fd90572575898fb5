//! Carries log lines from the workers to stdout, so that a slow reader holds up no request.

use std::{
    io::{self, Write},
    sync::Arc,
    thread::{self, Thread},
    time::Duration,
};

use tokio_util::sync::CancellationToken;

use crate::{panics, server::Shared};

/// Per worker. Past it, lines are dropped and counted.
const BUFFER_LIMIT: usize = 8 << 20;
/// Lines gather for this long, so that a busy proxy writes seldom.
const PAUSE: Duration = Duration::from_millis(25);
const LAST_WRITE_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(crate) struct LogBuffer {
    lines: Vec<u8>,
    pub dropped: u64,
}

pub(crate) struct LogWriter {
    thread: Thread,
    finished: CancellationToken,
}

impl LogBuffer {
    /// Returns whether the writer needs waking.
    pub(super) fn append(&mut self, write: impl FnOnce(&mut Vec<u8>)) -> bool {
        if self.lines.len() >= BUFFER_LIMIT {
            self.dropped += 1;
            return false;
        }
        let start = self.lines.len();
        // Half a line would spoil the next request's.
        if panics::contain(|| write(&mut self.lines)).is_none() {
            self.lines.truncate(start);
            self.dropped += 1;
        }
        start == 0
    }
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
                    std::mem::swap(&mut lines, &mut worker.log.lock().lines);
                    if io::stdout().write_all(&lines).is_err() {
                        worker.log.lock().dropped +=
                            memchr::memchr_iter(b'\n', &lines).count() as u64;
                    }
                    lines.clear();
                    lines.shrink_to(BUFFER_LIMIT / 16);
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_that_panics_is_dropped_whole() {
        let mut buffer = LogBuffer::default();
        buffer.append(|line| line.extend(b"first\n"));
        buffer.append(|line| {
            line.extend(b"half");
            panic!("a bug");
        });
        assert_eq!((&buffer.lines[..], buffer.dropped), (&b"first\n"[..], 1));
    }
}
