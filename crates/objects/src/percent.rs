//! A share of a route's traffic, such as `5%` or `0.25%`, kept exactly.
//!
//! Floating point would not do, since shares are turned into whole weights and stored in the
//! record.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

const DECIMALS: usize = 4;
const ONE: u32 = 10_000;

/// Kept in millionths, the finest that weights can express.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Percent(u32);

impl Percent {
    pub const NONE: Self = Self(0);
    pub const ALL: Self = Self(100 * ONE);

    pub const fn whole(percent: u8) -> Self {
        Self(if percent < 100 { percent as u32 * ONE } else { Self::ALL.0 })
    }

    /// More than a million counts as 100%.
    pub fn from_millionths(millionths: u64) -> Self {
        u32::try_from(millionths).map_or(Self::ALL, Self).min(Self::ALL)
    }

    pub fn millionths(self) -> u64 {
        self.0.into()
    }

    pub fn fraction(self) -> f64 {
        f64::from(self.0) / f64::from(Self::ALL.0)
    }

    /// 100% less all of `shares`, or `None` if they add up to more than 100%.
    pub fn rest(shares: impl IntoIterator<Item = Self>) -> Option<Self> {
        shares.into_iter().try_fold(Self::ALL.0, |left, share| left.checked_sub(share.0)).map(Self)
    }
}

impl FromStr for Percent {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let number = text.trim().strip_suffix('%').unwrap_or(text.trim());
        let (whole, decimals) = number.split_once('.').unwrap_or((number, ""));
        let digits = format!("{whole}{:0<DECIMALS$}", decimals.trim_end_matches('0'));
        let is_valid = number.contains(|c: char| c.is_ascii_digit())
            && digits.bytes().all(|byte| byte.is_ascii_digit())
            && digits.len() == whole.len() + DECIMALS;
        let share = digits.parse().ok().map(Self).filter(|share| is_valid && *share <= Self::ALL);
        share.ok_or_else(|| format!("expected a percentage from 0 to 100 with at most {DECIMALS} decimals, found {text:?}"))
    }
}

impl fmt::Display for Percent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = format!("{}.{:0DECIMALS$}", self.0 / ONE, self.0 % ONE);
        write!(f, "{}%", text.trim_end_matches('0').trim_end_matches('.'))
    }
}

impl TryFrom<String> for Percent {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<Percent> for String {
    fn from(share: Percent) -> Self {
        share.to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_percentage_is_read_exactly() {
        for (text, shown) in [
            ("0", "0%"),
            (".5", "0.5%"),
            ("20%", "20%"),
            ("100.00000", "100%"),
            ("0.0001", "0.0001%"),
        ] {
            assert_eq!(text.parse::<Percent>().unwrap().to_string(), shown);
        }
        for text in
            ["", ".", "%", "-1", "+1", "100.1", "1e1", "0.00001", "NaN", "1.2.3", "99999999999"]
        {
            assert!(text.parse::<Percent>().is_err(), "{text}");
        }
    }
}
