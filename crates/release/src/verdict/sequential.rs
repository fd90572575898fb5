//! Sequential tests of rates, which may be looked at any number of times.
//!
//! Each test gives *odds*: how much better the counts are explained by some harm beyond the margin
//! than by harm of exactly the margin. The odds are a likelihood ratio, averaged over many sizes of
//! harm. While a version is within its margin, the chance that such a ratio ever reaches N is at
//! most 1 in N, however long and however often it is looked at (Ville's inequality).
//!
//! That is exact against a fixed limit. Between two versions the stable one's true rate is unknown,
//! and each side of the ratio takes the rate that suits it best (Cox's sequential test). The bound
//! is then approximate, and a test below measures it.

/// So many bad requests of so many. They are fractions when steps are weighted.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Rate {
    pub bad: f64,
    pub of: f64,
}

/// The largest harm that is tried, as a part of all the room above the margin.
const LARGEST_HARM: f64 = 0.9;
/// The smallest, as a part of the margin.
const SMALLEST_HARM: f64 = 0.125;

impl Rate {
    /// A stream from before the run may break off during it, so `bad` can exceed `of`.
    pub fn new(bad: u64, of: u64) -> Self {
        Self { bad: bad.min(of) as f64, of: of as f64 }
    }

    pub fn plus(self, other: Self) -> Self {
        Self { bad: self.bad + other.bad, of: self.of + other.of }
    }

    pub fn value(self) -> f64 {
        if self.of > 0.0 { self.bad / self.of } else { 0.0 }
    }

    /// The odds that the true rate is above `limit`.
    pub fn odds_above(self, limit: f64) -> f64 {
        if self.value() <= limit {
            return 0.0;
        }
        if limit <= 0.0 {
            return f64::INFINITY;
        }
        mixed_odds(limit, |rate| self.log_likelihood(rate))
    }

    /// The odds that the true rate is more than `margin` above that of `other`.
    pub fn odds_above_other(self, other: Self, margin: f64) -> f64 {
        if other.of <= 0.0 || self.value() - other.value() <= margin {
            return 0.0;
        }
        mixed_odds(margin, |gap| {
            let rate = likeliest_rate(other, self, gap);
            other.log_likelihood(rate) + self.log_likelihood(rate + gap)
        })
    }

    fn log_likelihood(self, rate: f64) -> f64 {
        self.bad * rate.ln() + (self.of - self.bad) * (1.0 - rate).ln()
    }

    fn slope(self, rate: f64) -> f64 {
        self.bad / rate - (self.of - self.bad) / (1.0 - rate)
    }
}

/// Averages the likelihood ratio over harms that halve from the largest to the smallest.
fn mixed_odds(margin: f64, log_likelihood: impl Fn(f64) -> f64) -> f64 {
    let at_margin = log_likelihood(margin);
    let harms = std::iter::successors(Some(LARGEST_HARM * (1.0 - margin)), |harm| {
        Some(harm / 2.0).filter(|harm| *harm >= SMALLEST_HARM * margin)
    });
    let ratios = harms.map(|harm| (log_likelihood(margin + harm) - at_margin).exp());
    let (sum, count) = ratios.fold((0.0, 0.0), |(sum, count), ratio| (sum + ratio, count + 1.0));
    sum / count
}

/// The true rate of `lower` that best explains both counts, if that of `upper` is `gap` more.
fn likeliest_rate(lower: Rate, upper: Rate, gap: f64) -> f64 {
    let (mut low, mut high) = (0.0, 1.0 - gap);
    // The likelihood has one peak, so its slope changes sign once.
    for _ in 0..36 {
        let middle = (low + high) / 2.0;
        match lower.slope(middle) + upper.slope(middle + gap) > 0.0 {
            true => low = middle,
            false => high = middle,
        }
    }
    (low + high) / 2.0
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};

    use super::*;

    #[test]
    fn a_version_at_the_margin_reaches_odds_of_20_in_under_1_of_20_runs_of_500_looks() {
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(1);
        for (stable_rate, margin) in [(0.0, 0.005), (0.03, 0.005), (0.1, 0.05), (0.5, 0.005)] {
            let mut is_ever_blamed = || {
                let (mut new, mut stable) = (Rate::default(), Rate::default());
                (0..500).any(|_| {
                    for (rate, chance, count) in
                        [(&mut new, stable_rate + margin, 5), (&mut stable, stable_rate, 15)]
                    {
                        rate.bad += (0..count).filter(|_| rng.random_bool(chance)).count() as f64;
                        rate.of += f64::from(count);
                    }
                    new.odds_above_other(stable, margin) >= 20.0
                })
            };
            let blamed = (0..200).filter(|_| is_ever_blamed()).count();
            assert!(blamed <= 10, "{blamed} of 200 at a stable rate of {stable_rate}");
        }
    }

    #[test]
    fn extreme_counts_give_odds_and_never_nan() {
        let (all, none) = (Rate::new(u64::MAX, u64::MAX), Rate::new(0, u64::MAX));
        assert_eq!(all.odds_above_other(none, 0.005), f64::INFINITY);
        assert_eq!(none.odds_above_other(all, 0.005), 0.0);
        assert_eq!(all.odds_above_other(Rate::default(), 0.005), 0.0);
        assert_eq!(Rate::new(1, 1000).odds_above(0.0), f64::INFINITY);
        assert!(Rate::new(9, 5).odds_above(0.5) > 1.0);
    }
}
