//! Quantities, against arithmetic on decimal digits. The input is a quantity's text.

use lodesman_objects::{Quantity, QuantityError};

pub fn check(input: &[u8]) {
    let Ok(text) = str::from_utf8(input) else { return };
    let expected = match thousandths(text.trim()) {
        None => Err(QuantityError::Malformed),
        Some(1..) if text.trim().starts_with('-') => Err(QuantityError::Negative),
        Some(exact) => Ok([exact, exact.div_ceil(1000)].map(|n| n.min(i64::MAX as u128) as i64)),
    };
    let read = text.parse::<Quantity>();
    assert_eq!(read.map(|quantity| [quantity.thousandths(), quantity.units()]), expected);
}

/// Rounded up, and without the sign.
fn thousandths(text: &str) -> Option<u128> {
    let text = text.strip_prefix(['+', '-']).unwrap_or(text);
    let end = text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len());
    let (number, suffix) = text.split_at(end);
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let digits = whole.chars().chain(fraction.chars()).map(|digit| digit.to_digit(10));
    let mut digits = digits.collect::<Option<Vec<_>>>().filter(|digits| !digits.is_empty())?;
    let (doublings, exponent): (usize, i32) = match suffix.as_bytes() {
        [] => (0, 0),
        [unit] => (0, b"num kMGTPE".iter().position(|each| each == unit)? as i32 * 3 - 9),
        [unit, b'i'] => (b"KMGTPE".iter().position(|each| each == unit)? * 10 + 10, 0),
        _ => (0, suffix.strip_prefix(['e', 'E'])?.parse().ok()?),
    };
    (0..doublings).for_each(|_| double(&mut digits));
    let shift = i64::from(exponent) + 3 - fraction.len() as i64;
    let kept = (digits.len() as i64 + shift.min(0)).max(0) as usize;
    let zeros = (0..shift.min(40)).map(|_| &0);
    let value = (digits[..kept].iter().chain(zeros))
        .fold(0_u128, |sum, &digit| sum.saturating_mul(10).saturating_add(digit.into()));
    Some(value.saturating_add(digits[kept..].iter().any(|&digit| digit > 0).into()))
}

fn double(digits: &mut Vec<u32>) {
    let mut carry = 0;
    for digit in digits.iter_mut().rev() {
        (carry, *digit) = (*digit / 5, (*digit * 2 + carry) % 10);
    }
    digits.insert(0, carry);
}
