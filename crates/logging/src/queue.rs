//! A queue of log lines, and the thread that writes them to stderr. If nothing reads stderr, lines
//! are dropped, and requests, probes and updates carry on.

use std::{
    backtrace::{Backtrace, BacktraceStatus},
    io::{self, Write},
    mem, panic,
    sync::{Condvar, Mutex, MutexGuard, PoisonError},
    thread,
    time::Duration,
};

/// Once this many bytes are queued, further lines are dropped and counted.
const BUFFER_LIMIT: usize = 1 << 20;
/// How long the main thread waits for its line, unless stderr is known to be stalled.
const WRITE_TIMEOUT: Duration = Duration::from_millis(500);

static QUEUE: Mutex<Queue> =
    Mutex::new(Queue { lines: Vec::new(), dropped: 0, is_busy: false, is_stalled: false });
static CHANGED: Condvar = Condvar::new();

/// A writer that adds to the queue. Each write must be one whole line.
pub struct QueuedStderr;

struct Queue {
    lines: Vec<u8>,
    dropped: u64,
    /// Some line has not reached stderr yet.
    is_busy: bool,
    is_stalled: bool,
}

/// Starts the writing thread. It also sends panic messages to the log, because the default hook
/// writes to stderr directly and could block.
pub fn start() -> io::Result<()> {
    thread::Builder::new().name("error-log".into()).spawn(write_queued_lines)?;
    panic::set_hook(Box::new(|panic| {
        let backtrace = Backtrace::capture();
        match backtrace.status() {
            BacktraceStatus::Captured => tracing::error!("a bug in Lodesman: {panic}\n{backtrace}"),
            _ => tracing::error!("a bug in Lodesman: {panic}"),
        }
    }));
    Ok(())
}

impl Write for QueuedStderr {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        let mut queue = lock();
        match queue.lines.len() < BUFFER_LIMIT {
            true => queue.lines.extend_from_slice(line),
            false => queue.dropped += 1,
        }
        queue.is_busy = true;
        CHANGED.notify_all();
        // The main thread may exit the process right after any line, so it waits until the line is
        // written.
        if !queue.is_stalled && thread::current().name() == Some("main") {
            let waited = CHANGED.wait_timeout_while(queue, WRITE_TIMEOUT, |queue| queue.is_busy);
            let (mut queue, _) = waited.unwrap_or_else(PoisonError::into_inner);
            queue.is_stalled = queue.is_busy;
        }
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn write_queued_lines() {
    loop {
        let mut queue = lock();
        if queue.lines.is_empty() {
            (queue.is_busy, queue.is_stalled) = (false, false);
            CHANGED.notify_all();
            drop(CHANGED.wait(queue));
            continue;
        }
        let (lines, dropped) = (mem::take(&mut queue.lines), mem::take(&mut queue.dropped));
        drop(queue);
        // There is nowhere left to say that stderr is broken.
        _ = io::stderr().write_all(&lines);
        if dropped > 0 {
            tracing::warn!("stderr fell behind; lines dropped: {dropped}");
        }
    }
}

fn lock() -> MutexGuard<'static, Queue> {
    QUEUE.lock().unwrap_or_else(PoisonError::into_inner)
}
