//! The cost limit. It counts work and not time, so a selector fails on every machine or on none.
//!
//! Every value costs its size each time that it is produced or read. That pays for its memory, and
//! for any function whose work is in proportion to its arguments. Other functions pay beforehand.

use std::cell::Cell;

use cel::{
    Env, ExecutionError,
    common::{
        types::{
            CelBytes, CelInt, CelList, CelOptional, CelString, DYN_TYPE, LIST_TYPE, STRING_TYPE,
        },
        value::Val,
    },
};

use super::{
    functions::{Declared, Opaque, any, argument, function, last, text},
    version::Version,
};

pub const LIMIT: u64 = 1_000_000;
const BYTES_PER_UNIT: usize = 10;
/// Values are copied, compared and dropped by recursion, so a deeper one costs the whole budget.
const MAX_VALUE_DEPTH: u32 = 128;

/// Returns its argument, and charges its size. No selector can spell a name that starts with `@`.
pub const WEIGH: &str = "@weigh";
/// Returns its argument, and charges one unit.
pub const STEP: &str = "@step";
/// Takes a function's name and a list of its arguments, charges for the call, and returns the list.
pub const PREPAY: &str = "@prepay";

thread_local! {
    /// The `cel` crate hands a function its arguments and nothing else.
    static SPENT: Cell<u64> = const { Cell::new(0) };
}

/// Runs one evaluation. Once the budget is spent it fails, even if `||` or `exists` hid the error.
pub fn within<T>(run: impl FnOnce() -> Result<T, ExecutionError>) -> Result<T, ExecutionError> {
    SPENT.set(0);
    let result = run();
    charge(0).and(result)
}

/// What the evaluations for one attempt to place a pod have cost together. A selector that stays
/// under [`LIMIT`] could otherwise hold up every other pod, by running on thousands of devices.
#[derive(Default)]
pub struct Allowance(Cell<u64>);

impl Allowance {
    pub const LIMIT: u64 = 20 * LIMIT;

    pub fn is_spent(&self) -> bool {
        self.0.get() > Self::LIMIT
    }

    /// A plain selector may run on all devices of a large cluster. A heavy one gets a tenth of that
    /// work, which is about half a second.
    pub(super) fn pay_for_last_evaluation(&self) {
        const PLAIN: u64 = 200;
        let spent = SPENT.get().min(LIMIT);
        self.0.set(self.0.get() + spent.min(PLAIN) + 10 * spent.saturating_sub(PLAIN));
    }
}

pub fn charge(units: u64) -> Result<(), ExecutionError> {
    SPENT.set(SPENT.get().saturating_add(units));
    if SPENT.get() > LIMIT { Err(ExecutionError::Interrupted) } else { Ok(()) }
}

pub fn declare(env: &mut Env) -> Declared {
    function(env, STEP, &[&DYN_TYPE], |value| charge(1).and_then(|()| last(value)))?;
    function(env, WEIGH, &[&DYN_TYPE], |value| {
        charge(size(any(&value, 0)?, 0))?;
        last(value)
    })?;
    function(env, PREPAY, &[&STRING_TYPE, &LIST_TYPE], |call| {
        if let Some(price) = price_of(text(&call, 0)?) {
            charge(price(argument::<CelList>(&call, 1)?.inner()))?;
        }
        last(call)
    })
}

/// The cost of a call, from its receiver and arguments.
type Price = fn(&[Box<dyn Val + '_>]) -> u64;

/// The price of each function whose work or result can be far larger than its arguments.
pub fn price_of(function: &str) -> Option<Price> {
    Some(match function {
        "indexOf" | "lastIndexOf" | "sets.contains" | "sets.equivalent" | "sets.intersects" => {
            |call| size_at(call, 0).saturating_mul(size_at(call, 1))
        }
        "distinct" => |call| length_at(call, 0).saturating_mul(size_at(call, 0)),
        "join" => |call| length_at(call, 0).saturating_mul(size_at(call, 1)),
        "replace" => |call| (length_at(call, 0) + 1).saturating_mul(size_at(call, 2)),
        "split" => |call| length_at(call, 0),
        // One number can take 400 digits.
        "format" => |call| size_at(call, 1).saturating_mul(40),
        "sort" | "@sortByAssociatedKeys" => |call| {
            let passes = (length_at(call, 0) + 1).ilog2();
            (size_at(call, 0) + size_at(call, 1)).saturating_mul(passes.into())
        },
        "lists.range" => |call| {
            let count = call.first().and_then(|count| count.downcast_ref::<CelInt>());
            count.map_or(0, |count| u64::try_from(*count.inner()).unwrap_or(0))
        },
        _ => return None,
    })
}

fn size_at(call: &[Box<dyn Val + '_>], index: usize) -> u64 {
    call.get(index).map_or(0, |value| size(value.as_ref(), 0))
}

fn length_at(call: &[Box<dyn Val + '_>], index: usize) -> u64 {
    let sizer = call.get(index).and_then(|value| value.as_sizer());
    sizer.map_or(0, |sizer| sizer.size().inner().unsigned_abs())
}

fn size(value: &dyn Val, depth: u32) -> u64 {
    let of_bytes = |count: usize| (count / BYTES_PER_UNIT) as u64;
    let of_part = |part: &dyn Val| size(part, depth + 1);
    1 + if depth > MAX_VALUE_DEPTH {
        LIMIT
    } else if let Some(text) = value.downcast_ref::<CelString>() {
        of_bytes(text.inner().len())
    } else if let Some(bytes) = value.downcast_ref::<CelBytes>() {
        of_bytes(bytes.inner().len())
    } else if let Some(list) = value.downcast_ref::<CelList>() {
        list.inner().iter().map(|item| of_part(item.as_ref())).sum()
    } else if let Some(optional) = value.downcast_ref::<CelOptional>() {
        optional.inner().map_or(0, of_part)
    } else if let Some(Opaque(version)) = value.downcast_ref::<Opaque<Version>>() {
        of_bytes(version.pre.len() + version.build.len())
    } else if let Some((keys, map)) = value.as_iterable().zip(value.as_indexer()) {
        let (mut keys, mut sum) = (keys.iter(), 0);
        while let Some(key) = keys.next() {
            sum += of_part(key) + map.get(key).map_or(0, |entry| of_part(entry.as_ref()));
        }
        sum
    } else {
        0
    }
}
