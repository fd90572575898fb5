//! Parses Kubernetes quantities, such as `250m`, `1.5Gi` and `12e6`. It uses no floating point, so
//! sums of requests round exactly as they do in Kubernetes.

use std::{
    iter::Sum,
    ops::{Add, Sub},
    str::FromStr,
};

/// An amount in thousandths of a unit, which is the finest that the API server stores. Sums are
/// exact, and saturate at `i64::MAX` units.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Quantity(u128);

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum QuantityError {
    #[error("is not a quantity")]
    Malformed,
    #[error("is negative")]
    Negative,
}

impl Quantity {
    pub const MAX: Self = Self(i64::MAX as u128 * 1000);

    pub const fn from_thousandths(thousandths: u64) -> Self {
        Self(thousandths as u128)
    }

    pub fn thousandths(self) -> i64 {
        self.0.try_into().unwrap_or(i64::MAX)
    }

    /// The amount in whole units, rounded up.
    pub fn units(self) -> i64 {
        self.0.div_ceil(1000).try_into().unwrap_or(i64::MAX)
    }

    /// Unlike [`thousandths`](Self::thousandths), this does not saturate.
    pub fn exact_thousandths(self) -> u128 {
        self.0
    }

    pub fn is_zero(self) -> bool {
        self.0 == 0
    }

    /// `None` if `other` is the larger.
    pub fn checked_sub(self, other: Self) -> Option<Self> {
        self.0.checked_sub(other.0).map(Self)
    }

    #[must_use]
    pub fn saturating_sub(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }

    /// The least of `min`, `min + step`, `min + 2 × step` and so on that is not below this amount.
    /// A step of 0 allows every amount from `min` up.
    #[must_use]
    pub fn round_up(self, min: Self, step: Self) -> Self {
        let step = step.0.max(1);
        min + Self((self - min).0.div_ceil(step) * step)
    }
}

/// Stops at 0.
impl Sub for Quantity {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        self.saturating_sub(other)
    }
}

impl Sum for Quantity {
    fn sum<I: Iterator<Item = Self>>(amounts: I) -> Self {
        amounts.fold(Self::default(), Add::add)
    }
}

impl Add for Quantity {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0 + other.0).min(Self::MAX)
    }
}

/// Writes the amount in thousandths, as in `1500m`, which loses nothing.
impl From<Quantity> for k8s_openapi::apimachinery::pkg::api::resource::Quantity {
    fn from(quantity: Quantity) -> Self {
        Self(format!("{}m", quantity.0))
    }
}

impl FromStr for Quantity {
    type Err = QuantityError;

    fn from_str(text: &str) -> Result<Self, QuantityError> {
        let text = text.trim();
        let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
        let (whole, rest) = split_digits(unsigned);
        let (fraction, suffix) = rest.strip_prefix('.').map_or(("", rest), split_digits);
        if whole.is_empty() && fraction.is_empty() {
            return Err(QuantityError::Malformed);
        }
        let (factor, exponent) = scale(suffix).ok_or(QuantityError::Malformed)?;
        let digits = whole.bytes().chain(fraction.bytes()).map(|digit| u128::from(digit - b'0'));
        let shift = i64::from(exponent) + 3 - fraction.len() as i64;
        match multiply(digits, factor, shift) {
            1.. if text.starts_with('-') => Err(QuantityError::Negative),
            thousandths => Ok(Self(thousandths).min(Self::MAX)),
        }
    }
}

fn split_digits(text: &str) -> (&str, &str) {
    text.split_at(text.bytes().take_while(u8::is_ascii_digit).count())
}

/// A suffix as a factor and a power of ten.
fn scale(suffix: &str) -> Option<(u128, i32)> {
    const DECIMAL: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];
    const BINARY: [&str; 6] = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
    if let Some(step) = DECIMAL.iter().position(|each| *each == suffix) {
        return Some((1, step as i32 * 3 - 9));
    }
    if let Some(step) = BINARY.iter().position(|each| *each == suffix) {
        return Some((1024 << (10 * step), 0));
    }
    Some((1, suffix.strip_prefix(['e', 'E'])?.parse().ok()?))
}

/// `digits × factor × 10^shift`, rounded up. Long multiplication keeps any length of input exact.
fn multiply(digits: impl DoubleEndedIterator<Item = u128>, factor: u128, shift: i64) -> u128 {
    let power = |place: i64| 10_u128.saturating_pow(place.clamp(0, 39) as u32);
    let (mut product, mut carry, mut is_inexact) = (0_u128, 0, false);
    let mut digits = digits.rev();
    for place in shift.. {
        match digits.next() {
            Some(digit) => carry += digit * factor,
            None if carry == 0 => break,
            None => {}
        }
        match place {
            0.. => product = product.saturating_add(power(place).saturating_mul(carry % 10)),
            _ => is_inexact |= carry % 10 != 0,
        }
        carry /= 10;
    }
    product.saturating_add(is_inexact.into())
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    fn parse(text: &str) -> Quantity {
        text.parse().unwrap()
    }

    #[test]
    fn every_notation_is_read_exactly() {
        let cases = [
            ("0", 0),
            ("-0", 0),
            ("250m", 250),
            ("+.5", 500),
            ("2.", 2000),
            ("1.1", 1100),
            ("1.5Gi", 1_610_612_736_000),
            ("0.1Gi", 107_374_182_400),
            ("12e6", 12_000_000_000),
            ("12E-3", 12),
            ("1E", 10_u128.pow(21)),
            ("7Ei", (7 << 60) * 1000),
            ("1500u", 2),
            ("1n", 1),
            ("1e-2000000000", 1),
            ("0e2000000000", 0),
            ("1.00000000000000000000000000000000000000000000001", 1001),
        ];
        for (text, thousandths) in cases {
            assert_eq!(parse(text), Quantity(thousandths), "{text}");
        }
    }

    #[test]
    fn a_sum_is_rounded_once() {
        assert_eq!((parse("400m") + parse("400m")).units(), 1);
    }

    #[test]
    fn steps_are_counted_from_the_minimum() {
        for (amount, rounded) in [("0", "1Gi"), ("3Gi", "3Gi"), ("3073Mi", "5Gi"), ("8Ei", "8Ei")] {
            assert_eq!(parse(amount).round_up(parse("1Gi"), parse("2Gi")), parse(rounded));
        }
        assert_eq!(parse("1.5").round_up(parse("1"), parse("0")), parse("1.5"));
    }

    #[test]
    fn what_is_too_large_saturates() {
        for text in ["8Ei", "1e2000000000", &"9".repeat(100)] {
            assert_eq!((parse(text) + parse(text)).units(), i64::MAX, "{text}");
            assert_eq!(parse(text).thousandths(), i64::MAX, "{text}");
        }
    }

    #[test]
    fn other_text_is_refused() {
        for text in ["", ".", "Gi", "1K", "1GB", "1 Gi", "1e", "1.2.3", "--1", "１"] {
            assert_eq!(text.parse::<Quantity>(), Err(QuantityError::Malformed), "{text}");
        }
        assert_eq!("-1n".parse::<Quantity>(), Err(QuantityError::Negative));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn binary_fractions_agree_with_integer_arithmetic(whole: u32, fraction in 0..1_000_000_u128) {
            let exact = (u128::from(whole) * 1_000_000 + fraction) << 20;
            prop_assert_eq!(parse(&format!("{whole}.{fraction:06}Mi")).0, exact.div_ceil(1000));
        }
    }
}
