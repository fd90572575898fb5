//! Bounds the work that users' expressions, snippets and texts can make a thread do.
//!
//! Work is counted in steps, each of which takes a few nanoseconds. Unlike time, steps are the same
//! on every machine, so `explain` gives the answer that the proxy would.
//!
//! The count belongs to the thread, because a search can start from almost anywhere, such as from a
//! `$1` in a header. A [`Budget`] must therefore never be held across an `await`.

use std::{cell::Cell, marker::PhantomData};

/// A few milliseconds of work.
pub const STEP_LIMIT: u64 = 1_000_000;

thread_local! {
    /// All the steps that this thread has ever taken.
    static TAKEN: Cell<u64> = const { Cell::new(0) };
    /// The value of `TAKEN` at which the innermost budget is spent.
    static DEADLINE: Cell<Option<u64>> = const { Cell::new(None) };
}

/// Until it is dropped, all work on this thread shares [`STEP_LIMIT`] steps.
pub struct Budget {
    outer: Option<u64>,
    _stays_on_its_thread: PhantomData<*const ()>,
}

/// The work was given up. For a search, that is neither a match nor a miss.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct StepLimit;

impl Budget {
    /// Inside another budget, it gets only what that one has left.
    #[inline]
    pub fn open() -> Self {
        let outer = DEADLINE.get();
        DEADLINE.set(outer.or(Some(TAKEN.get() + STEP_LIMIT)));
        Self { outer, _stays_on_its_thread: PhantomData }
    }

    /// An error means that some work was cut short, so its result must not be used.
    #[inline]
    pub fn check(&self) -> Result<(), StepLimit> {
        spend(0)
    }

    /// The steps that this thread has taken since it started.
    #[inline]
    pub fn steps_taken() -> u64 {
        TAKEN.get()
    }
}

impl Drop for Budget {
    #[inline]
    fn drop(&mut self) {
        DEADLINE.set(self.outer);
    }
}

#[inline]
pub(crate) fn spend(steps: usize) -> Result<(), StepLimit> {
    let taken = TAKEN.get() + steps as u64;
    TAKEN.set(taken);
    if DEADLINE.get().is_some_and(|deadline| taken > deadline) { Err(StepLimit) } else { Ok(()) }
}

pub(crate) fn steps_left() -> usize {
    DEADLINE.get().map_or(STEP_LIMIT, |deadline| deadline.saturating_sub(TAKEN.get())) as usize
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_inner_budget_shares_the_outer_one_and_a_later_one_starts_afresh() {
        let outer = Budget::open();
        assert_eq!(spend(STEP_LIMIT as usize), Ok(()));
        let inner = Budget::open();
        assert_eq!(spend(1), Err(StepLimit));
        drop(inner);
        assert_eq!(outer.check(), Err(StepLimit));
        drop(outer);
        assert_eq!(Budget::open().check(), Ok(()));
    }
}
