//! Bounds the memory that all of one Ingress's or route's expressions take together.
//!
//! Expressions are compiled by many annotations' parsers, which know nothing of each other, so the
//! sum is kept by the thread that compiles.

use std::cell::Cell;

const SUM_LIMIT: usize = 16 << 20;

thread_local!(static LEFT: Cell<Option<usize>> = const { Cell::new(None) });

/// Until it is dropped, the expressions that this thread compiles share 16 MiB.
pub struct Room {
    is_outermost: bool,
}

impl Room {
    /// Inside another room, it gets only what that one has left.
    pub fn open() -> Self {
        let outer = LEFT.get();
        LEFT.set(outer.or(Some(SUM_LIMIT)));
        Self { is_outermost: outer.is_none() }
    }

    /// After one refusal, nothing more fits.
    pub fn take(bytes: usize) -> Result<(), String> {
        let Some(left) = LEFT.get() else { return Ok(()) };
        LEFT.set(Some(left.saturating_sub(bytes)));
        match bytes <= left {
            true => Ok(()),
            false => Err("the object's expressions pass their size limit of 16 MiB in all".into()),
        }
    }
}

impl Drop for Room {
    fn drop(&mut self) {
        if self.is_outermost {
            LEFT.set(None);
        }
    }
}
