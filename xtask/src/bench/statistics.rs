//! Summaries that one bad round cannot move.

use std::fmt;

#[derive(Debug, PartialEq)]
pub struct Quartiles {
    pub lower: f64,
    pub median: f64,
    pub upper: f64,
}

impl Quartiles {
    /// Interpolates between neighbours. `values` must not be empty.
    pub fn of(values: impl IntoIterator<Item = f64>) -> Self {
        let mut sorted = Vec::from_iter(values);
        sorted.sort_by(f64::total_cmp);
        let at = |fraction: f64| {
            let rank = fraction * (sorted.len() - 1) as f64;
            let (below, above) = (sorted[rank.floor() as usize], sorted[rank.ceil() as usize]);
            below + (above - below) * rank.fract()
        };
        Self { lower: at(0.25), median: at(0.5), upper: at(0.75) }
    }

    /// Of each round's figure over the baseline's in the same round, so that drift cancels.
    pub fn of_ratios<Round>(
        rounds: &[Round],
        baseline: &[Round],
        figure: fn(&Round) -> f64,
    ) -> Self {
        Self::of(rounds.iter().zip(baseline).map(|(round, base)| figure(round) / figure(base)))
    }
}

impl fmt::Display for Quartiles {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self { lower, median, upper }, places) = (self, formatter.precision().unwrap_or(2));
        write!(formatter, "{median:.places$} ({lower:.places$}–{upper:.places$})")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quartiles_interpolate_and_ignore_order() {
        let expected = Quartiles { lower: 1.75, median: 2.5, upper: 3.25 };
        assert_eq!(Quartiles::of([4.0, 1.0, 3.0, 2.0]), expected);
        assert_eq!(Quartiles::of([7.0]), Quartiles { lower: 7.0, median: 7.0, upper: 7.0 });
    }

    #[test]
    fn ratios_cancel_a_drift_that_both_sides_share() {
        let ratios = Quartiles::of_ratios(&[5.0, 50.0, 10.0], &[10.0, 100.0, 20.0], |&value| value);
        assert_eq!(ratios.to_string(), "0.50 (0.50–0.50)");
    }
}
