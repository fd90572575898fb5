//! Kubernetes' quantity functions. Unlike a resource request, a quantity here may be negative or
//! finer than a thousandth.

use std::{cmp::Ordering, sync::LazyLock};

use cel::{
    Env, ExecutionError,
    common::{
        types::{CelDouble, CelInt, INT_TYPE, STRING_TYPE, Type},
        value::CowVal,
    },
};

use super::functions::{
    Answer, Arguments, Declared, Opaque, Ranked, argument, boolean, comparisons, function, integer,
    method, text,
};

const ONE: i128 = 1_000_000_000;

/// In billionths, the finest that Kubernetes keeps.
#[derive(Clone, Copy, Debug)]
pub struct Quantity(i128);

impl Ranked for Quantity {
    fn cel_type() -> &'static Type {
        static TYPE: LazyLock<Type> =
            LazyLock::new(|| Type::new_opaque_type("kubernetes.Quantity"));
        &TYPE
    }

    fn rank(&self, other: &Self) -> Ordering {
        self.0.cmp(&other.0)
    }
}

pub fn parse(text: &str) -> Result<Quantity, String> {
    billionths(text)
        .map(Quantity)
        .ok_or_else(|| format!("{text:?} is not a quantity, or too large"))
}

/// Rounds away from zero.
fn billionths(text: &str) -> Option<i128> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let suffix = unsigned.trim_start_matches(|it: char| it.is_ascii_digit() || it == '.');
    let number = unsigned.strip_suffix(suffix)?;
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let digits: u128 = format!("{whole}{fraction}").parse().ok()?;

    let step = |suffixes: &[&str]| suffixes.iter().position(|each| *each == suffix);
    let binary = step(&["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"]);
    let (factor, exponent) =
        match (binary, step(&["n", "u", "m", "", "k", "M", "G", "T", "P", "E"])) {
            (Some(step), _) => (1024 << (10 * step), 0),
            (_, Some(step)) => (1, step as i32 * 3 - 9),
            _ => (1, suffix.strip_prefix(['e', 'E'])?.parse().ok()?),
        };
    let (digits, shift) =
        (digits.checked_mul(factor)?, i64::from(exponent) + 9 - fraction.len() as i64);
    let power = 10_u128.saturating_pow(shift.unsigned_abs().min(39) as u32);
    let mut amount = if shift < 0 { digits.div_ceil(power) } else { digits.checked_mul(power)? };
    if binary.is_some() {
        amount = amount.min(i64::MAX as u128 * ONE as u128);
    }
    let amount = i128::try_from(amount).ok()?;
    Some(if text.starts_with('-') { -amount } else { amount })
}

pub fn declare(env: &mut Env) -> Declared {
    let own = Quantity::cel_type();
    function(env, "isQuantity", &[&STRING_TYPE], |call| boolean(parse(text(&call, 0)?).is_ok()))?;
    function(env, "quantity", &[&STRING_TYPE], |call| match parse(text(&call, 0)?) {
        Ok(quantity) => Ok(CowVal::owned(Opaque(quantity))),
        Err(error) => Err(ExecutionError::function_error("quantity", error)),
    })?;
    function(env, "sign", &[own], sign)?;
    method(env, own, "sign", &[], sign)?;
    method(env, own, "isInteger", &[], |call| boolean(whole(amount(&call, 0)?).is_some()))?;
    method(env, own, "asInteger", &[], |call| match whole(amount(&call, 0)?) {
        Some(whole) => integer(whole),
        None => Err(ExecutionError::function_error("asInteger", "the quantity is not an integer")),
    })?;
    method(env, own, "asApproximateFloat", &[], |call| {
        let amount = amount(&call, 0)?;
        let float = (amount / ONE) as f64 + (amount % ONE) as f64 / ONE as f64;
        Ok(CowVal::owned(CelDouble::from(float)))
    })?;
    for other in [own, &INT_TYPE] {
        method(env, own, "add", &[other], |call| combine("add", &call, i128::checked_add))?;
        method(env, own, "sub", &[other], |call| combine("sub", &call, i128::checked_sub))?;
    }
    comparisons::<Quantity>(env)
}

fn sign<'b, 'v>(call: Arguments<'b, 'v>) -> Answer<'b, 'v> {
    integer(amount(&call, 0)?.signum() as i64)
}

fn combine<'b, 'v>(
    name: &str,
    call: &[CowVal],
    operation: fn(i128, i128) -> Option<i128>,
) -> Answer<'b, 'v> {
    match operation(amount(call, 0)?, amount(call, 1)?) {
        Some(result) => Ok(CowVal::owned(Opaque(Quantity(result)))),
        None => Err(ExecutionError::function_error(name, "the result is too large")),
    }
}

/// An argument that is a quantity or an integer, in billionths.
fn amount(call: &[CowVal], index: usize) -> Result<i128, ExecutionError> {
    match argument::<CelInt>(call, index) {
        Ok(whole) => Ok(i128::from(*whole.inner()) * ONE),
        Err(_) => Ok(argument::<Opaque<Quantity>>(call, index)?.0.0),
    }
}

fn whole(amount: i128) -> Option<i64> {
    i64::try_from(amount / ONE).ok().filter(|_| amount % ONE == 0)
}
