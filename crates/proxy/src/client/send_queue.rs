//! Limits the response bytes that have been read from backends but not yet sent, so that a client which
//! stops reading cannot fill the proxy's memory.
//!
//! h2 reports neither how much it holds nor whether the client is reading. So each chunk of a
//! body reports for itself, when it is read from and when it is dropped.

use std::{
    cell::{Cell, RefCell},
    rc::Rc,
    task::{Context, Poll, Waker},
    time::Instant,
};

use bytes::{Buf, Bytes};

use crate::budgets::{BudgetClaim, Resource};

/// The smallest read from a backend: one HTTP/2 frame.
pub(crate) const SMALL_READ: usize = 16 << 10;
/// The reads of all of a connection's streams share this much.
const READ_SPACE: usize = 2 << 20;
/// Up to this many streams, their reads are not limited further.
const FEW_STREAMS: usize = 8;
/// When a connection has more than this unsent, each of its streams may queue only one small chunk.
const BACKLOG_LIMIT: usize = 1 << 20;
/// Once a connection's compressors hold this much, its other responses may not keep theirs. It is
/// what four of gzip's take.
const ENCODER_SPACE: usize = 1280 << 10;

/// What all the responses on one connection hold.
#[derive(Default)]
pub(crate) struct SendQueues {
    unsent: Cell<usize>,
    /// The bytes that their compressors hold.
    encoders: Cell<usize>,
    /// Set whenever the client reads some of the queued bytes.
    pub has_moved: Cell<bool>,
}

/// What one response holds.
pub(crate) struct SendQueue {
    send_queues: Rc<SendQueues>,
    claim: RefCell<BudgetClaim>,
    unsent: Cell<usize>,
    /// The bytes that its compressor holds.
    encoder: Cell<usize>,
    waiter: Cell<Option<Waker>>,
    pub last_moved: Cell<Instant>,
}

/// A chunk of a response's body, on its way to the client.
pub(crate) struct BodyChunk {
    bytes: Bytes,
    /// The queue that counts this chunk, and the chunk's original length. `None` for a short
    /// response, which is not worth tracking.
    tracked_by: Option<(Rc<SendQueue>, usize)>,
}

impl SendQueues {
    /// The most that one of the connection's `streams` may read from its backend at a time.
    #[inline]
    pub fn read_limit(send_queues: Option<&Self>, streams: usize) -> Option<usize> {
        match send_queues.is_some_and(Self::is_full) {
            true => Some(SMALL_READ),
            false => (streams > FEW_STREAMS).then(|| (READ_SPACE / streams).max(SMALL_READ)),
        }
    }

    fn is_full(&self) -> bool {
        self.unsent.get() > BACKLOG_LIMIT
    }
}

impl SendQueue {
    pub fn new(send_queues: Rc<SendQueues>, claim: BudgetClaim) -> Rc<Self> {
        Rc::new(Self {
            send_queues,
            claim: RefCell::new(claim),
            unsent: Cell::new(0),
            encoder: Cell::new(0),
            waiter: Cell::new(None),
            last_moved: Cell::new(Instant::now()),
        })
    }

    /// Waits until the response may read on, and returns the limit for that read.
    pub fn poll_room(&self, cx: &Context<'_>, streams: usize) -> Poll<Option<usize>> {
        if !self.send_queues.is_full()
            && self.claim.borrow().has_room(Resource::Memory, BACKLOG_LIMIT)
        {
            return Poll::Ready(SendQueues::read_limit(None, streams));
        }
        if self.unsent.get() == 0 {
            return Poll::Ready(Some(SMALL_READ));
        }
        self.waiter.set(Some(cx.waker().clone()));
        Poll::Pending
    }

    /// Whether the response may keep its compressor, and so its `memory`, from one chunk to the
    /// next.
    pub fn keep_encoder(&self, memory: usize) -> bool {
        let encoders = &self.send_queues.encoders;
        if self.encoder.get() == 0
            && encoders.get() < ENCODER_SPACE
            && self.claim.borrow().has_room(Resource::Memory, memory.max(BACKLOG_LIMIT))
        {
            encoders.set(encoders.get() + memory);
            self.encoder.set(memory);
            self.update_claim();
        }
        self.encoder.get() > 0
    }

    fn set_unsent(&self, bytes: usize) {
        let before = self.unsent.replace(bytes);
        self.send_queues.unsent.set(self.send_queues.unsent.get() - before + bytes);
        self.update_claim();
    }

    fn update_claim(&self) {
        self.claim.borrow_mut().set(Resource::Memory, self.unsent.get() + self.encoder.get());
    }
}

impl Drop for SendQueue {
    fn drop(&mut self) {
        let encoders = &self.send_queues.encoders;
        encoders.set(encoders.get() - self.encoder.get());
    }
}

impl BodyChunk {
    #[inline]
    pub fn new(bytes: Bytes, send_queue: Option<&Rc<SendQueue>>) -> Self {
        let tracked_by = send_queue.map(|send_queue| {
            send_queue.set_unsent(send_queue.unsent.get() + bytes.len());
            (send_queue.clone(), bytes.len())
        });
        Self { bytes, tracked_by }
    }
}

impl Buf for BodyChunk {
    #[inline]
    fn remaining(&self) -> usize {
        self.bytes.len()
    }

    #[inline]
    fn chunk(&self) -> &[u8] {
        &self.bytes
    }

    #[inline]
    fn advance(&mut self, count: usize) {
        self.bytes.advance(count);
        if let Some((send_queue, _)) = self.tracked_by.as_ref().filter(|_| count > 0) {
            send_queue.last_moved.set(Instant::now());
            send_queue.send_queues.has_moved.set(true);
        }
    }
}

impl Drop for BodyChunk {
    #[inline]
    fn drop(&mut self) {
        if let Some((send_queue, length)) = &self.tracked_by {
            send_queue.set_unsent(send_queue.unsent.get() - length);
            if let Some(waiter) = send_queue.waiter.take() {
                waiter.wake();
            }
        }
    }
}
