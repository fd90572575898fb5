//! Writes quantities in Kubernetes' canonical form, which is how an API server would return them.

use std::{fmt, str::FromStr};

use super::Amount;
use crate::{Quantity, QuantityError};

/// The family of suffixes that an amount is written with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Notation {
    /// `Ki`, `Mi` and so on.
    Binary,
    /// `m`, `k`, `M` and so on.
    Decimal,
    /// `e3`, `e6` and so on.
    Exponent,
}

impl Amount {
    /// The amount with no fraction, and the largest suffix that loses nothing.
    pub fn new(quantity: Quantity, notation: Notation) -> Self {
        Self { quantity, written: canonical(quantity, notation).into() }
    }

    /// Another quantity, in this amount's notation.
    #[must_use]
    pub fn with(&self, quantity: Quantity) -> Self {
        Self::new(quantity, self.notation())
    }

    pub fn notation(&self) -> Notation {
        match self.written.trim_end().as_bytes() {
            [.., b'i'] => Notation::Binary,
            [number @ .., _] if number.iter().any(|byte| b"eE".contains(byte)) => {
                Notation::Exponent
            }
            _ => Notation::Decimal,
        }
    }
}

impl FromStr for Amount {
    type Err = QuantityError;

    fn from_str(text: &str) -> Result<Self, QuantityError> {
        Ok(Self { quantity: text.parse()?, written: text.into() })
    }
}

/// The canonical form, such as `1536Mi` for `1.5Gi`.
impl fmt::Display for Amount {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&canonical(self.quantity, self.notation()))
    }
}

/// The canonical form with a decimal suffix, such as `1500m` or `2k`.
impl fmt::Display for Quantity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&canonical(*self, Notation::Decimal))
    }
}

fn canonical(quantity: Quantity, notation: Notation) -> String {
    let thousandths = quantity.exact_thousandths();
    let is_binary = thousandths.is_multiple_of(1000) && thousandths >= 1024 * 1000;
    let (number, base, suffixes): (_, _, &[&str]) = match notation {
        _ if thousandths == 0 => return "0".into(),
        Notation::Binary if is_binary => {
            (thousandths / 1000, 1024, &["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"])
        }
        Notation::Exponent => {
            (thousandths, 1000, &["e-3", "", "e3", "e6", "e9", "e12", "e15", "e18"])
        }
        _ => (thousandths, 1000, &["m", "", "k", "M", "G", "T", "P", "E"]),
    };
    let (mut number, mut step) = (number, 0);
    while number.is_multiple_of(base) && step + 1 < suffixes.len() {
        (number, step) = (number / base, step + 1);
    }
    format!("{number}{}", suffixes[step])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn amounts_are_written_in_canonical_form() {
        let cases = [
            ("0Gi", "0"),
            ("1.5", "1500m"),
            ("1.5Gi", "1536Mi"),
            ("2048Mi", "2Gi"),
            ("0.5Ki", "512"),
            ("1.1Ki", "1126400m"),
            ("1024", "1024"),
            ("12000", "12k"),
            ("1000P", "1E"),
            ("12E5", "1200e3"),
            ("5e-1", "500e-3"),
        ];
        for (written, expected) in cases {
            let amount: Amount = written.parse().unwrap();
            assert_eq!(amount.to_string(), expected);
            assert_eq!(expected.parse(), Ok(amount.quantity));
        }
    }
}
