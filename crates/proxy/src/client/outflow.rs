//! Keeps track of the bytes that hyper has taken from a response and not yet sent.
//!
//! hyper tells neither how much it holds nor whether a client is taking any of it. So each piece of
//! a body reports for itself, when hyper reads from it and when hyper drops it.

use std::{
    cell::{Cell, RefCell},
    rc::Rc,
    task::{Context, Poll, Waker},
    time::Instant,
};

use bytes::{Buf, Bytes};

use crate::budgets::{Claim, Resource};

/// The smallest read from a backend: one HTTP/2 frame.
pub(crate) const NARROW_READ: usize = 16 << 10;
/// The reads of all of a connection's streams share this much.
const READ_SPACE: usize = 2 << 20;
/// With so few streams, a read needs no limit beyond its own.
const FEW_STREAMS: usize = 8;
/// Past this, each stream of the connection may have only one narrow piece unsent.
const BACKLOG_LIMIT: usize = 1 << 20;
/// A compressor's tables take about this much.
const ENCODER_MEMORY: usize = 320 << 10;
const ENCODER_LIMIT: usize = 4;

/// What all the responses on one connection hold.
#[derive(Default)]
pub(crate) struct Backlog {
    unsent: Cell<usize>,
    encoders: Cell<usize>,
    /// Set whenever the client takes some of it.
    pub has_moved: Cell<bool>,
}

/// What one response holds.
pub(crate) struct Outflow {
    backlog: Rc<Backlog>,
    claim: RefCell<Claim>,
    unsent: Cell<usize>,
    has_encoder: Cell<bool>,
    waiter: Cell<Option<Waker>>,
    pub last_moved: Cell<Instant>,
}

/// A piece of a response's body.
pub(crate) struct Piece {
    bytes: Bytes,
    /// With the length that the piece had at first. A short response is not worth tracking.
    tracked_by: Option<(Rc<Outflow>, usize)>,
}

impl Backlog {
    /// The most that one of the connection's `streams` may read from its backend at a time.
    #[inline]
    pub fn read_limit(backlog: Option<&Self>, streams: usize) -> Option<usize> {
        match backlog.is_some_and(Self::is_full) {
            true => Some(NARROW_READ),
            false => (streams > FEW_STREAMS).then(|| (READ_SPACE / streams).max(NARROW_READ)),
        }
    }

    fn is_full(&self) -> bool {
        self.unsent.get() > BACKLOG_LIMIT
    }
}

impl Outflow {
    pub fn new(backlog: Rc<Backlog>, claim: Claim) -> Rc<Self> {
        Rc::new(Self {
            backlog,
            claim: RefCell::new(claim),
            unsent: Cell::new(0),
            has_encoder: Cell::new(false),
            waiter: Cell::new(None),
            last_moved: Cell::new(Instant::now()),
        })
    }

    /// Waits until the response may read on, and returns the limit for that read.
    pub fn poll_room(&self, cx: &Context<'_>, streams: usize) -> Poll<Option<usize>> {
        if !self.backlog.is_full() && self.claim.borrow().has_room(Resource::Memory, BACKLOG_LIMIT)
        {
            return Poll::Ready(Backlog::read_limit(None, streams));
        }
        if self.unsent.get() == 0 {
            return Poll::Ready(Some(NARROW_READ));
        }
        self.waiter.set(Some(cx.waker().clone()));
        Poll::Pending
    }

    /// Whether the response may keep a compressor from one piece to the next.
    pub fn keep_encoder(&self) -> bool {
        let encoders = &self.backlog.encoders;
        if !self.has_encoder.get()
            && encoders.get() < ENCODER_LIMIT
            && self.claim.borrow().has_room(Resource::Memory, BACKLOG_LIMIT)
        {
            encoders.set(encoders.get() + 1);
            self.has_encoder.set(true);
            self.update_claim();
        }
        self.has_encoder.get()
    }

    fn set_unsent(&self, bytes: usize) {
        let before = self.unsent.replace(bytes);
        self.backlog.unsent.set(self.backlog.unsent.get() - before + bytes);
        self.update_claim();
    }

    fn update_claim(&self) {
        let encoder = if self.has_encoder.get() { ENCODER_MEMORY } else { 0 };
        self.claim.borrow_mut().set(Resource::Memory, self.unsent.get() + encoder);
    }
}

impl Drop for Outflow {
    fn drop(&mut self) {
        let encoders = &self.backlog.encoders;
        encoders.set(encoders.get() - usize::from(self.has_encoder.get()));
    }
}

impl Piece {
    #[inline]
    pub fn new(bytes: Bytes, outflow: Option<&Rc<Outflow>>) -> Self {
        let tracked_by = outflow.map(|outflow| {
            outflow.set_unsent(outflow.unsent.get() + bytes.len());
            (outflow.clone(), bytes.len())
        });
        Self { bytes, tracked_by }
    }
}

impl Buf for Piece {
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
        if let Some((outflow, _)) = self.tracked_by.as_ref().filter(|_| count > 0) {
            outflow.last_moved.set(Instant::now());
            outflow.backlog.has_moved.set(true);
        }
    }
}

impl Drop for Piece {
    #[inline]
    fn drop(&mut self) {
        if let Some((outflow, length)) = &self.tracked_by {
            outflow.set_unsent(outflow.unsent.get() - length);
            if let Some(waiter) = outflow.waiter.take() {
                waiter.wake();
            }
        }
    }
}
