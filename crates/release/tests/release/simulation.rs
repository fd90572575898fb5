//! How often the verdict errs. The manual's table is this simulation's.

use std::{env, fmt::Write, fs, time::Duration};

use lodesman_release::{Limits, Next, Pace, judge};
use lodesman_routing::figures::Tally;
use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};

const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/operating.md");
const MARK: &str = "<!-- The rest is generated: UPDATE_DOCS=1 cargo xtask test simulation -->\n";
const RUNS: usize = 1000;
const REQUESTS_PER_SECOND: u64 = 100;
const LIMITS: Limits = Limits { max_error_rate: 0.01, max_p99: None, min_requests: 100 };
const PACE: Pace = Pace { interval: Duration::from_secs(60), deadline: Duration::from_secs(600) };

#[test]
fn the_manual_has_the_simulations_figures() {
    let page = fs::read_to_string(PAGE).unwrap();
    let mut current = format!("{}{MARK}\n", page.split_once(MARK).unwrap().0);
    current += "| The version fails | Rolled back | In the first step | Requests spoiled: median | 99th percentile |\n";
    current += "|---|---|---|---|---|\n";
    for percent in [0.1, 0.5, 0.8, 1.5, 2.0, 5.0, 20.0, 100.0] {
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(1);
        let mut runs: Vec<_> = (0..RUNS).map(|_| release(percent / 100.0, &mut rng)).collect();
        runs.sort_unstable();
        let share = |up_to| {
            runs.iter().filter(|(_, step)| step.is_some_and(|step| step <= up_to)).count() as f64
                / 10.0
        };
        let (ever, first) = (share(100), share(5));
        assert!(percent > 0.5 || ever < 1.0, "a healthy version is rolled back in {ever}%");
        assert!(percent < 2.0 || ever == 100.0, "a bad one in only {ever}%");
        let (median, worst) = (runs[RUNS / 2].0, runs[RUNS * 99 / 100].0);
        writeln!(current, "| {percent}% | {ever}% | {first}% | {median} | {worst} |").unwrap();
    }
    if env::var_os("UPDATE_DOCS").is_some() {
        fs::write(PAGE, &current).unwrap();
    }
    assert!(fs::read_to_string(PAGE).unwrap() == current, "stale; see the note in {PAGE}");
}

/// The requests that failed, and the step that was rolled back, if one was.
fn release(error_rate: f64, rng: &mut Xoshiro256PlusPlus) -> (u64, Option<u64>) {
    let mut until_error =
        || ((1.0 - rng.random::<f64>()).ln() / (1.0 - error_rate).ln()) as u64 + 1;
    let (mut spoiled, mut sent, mut next_error) = (0, 0, until_error());
    for share in [5, 25, 50, 100] {
        let mut tally = Tally::default();
        for age in (1..).map(Duration::from_secs) {
            sent += REQUESTS_PER_SECOND * share / 100;
            tally.requests += REQUESTS_PER_SECOND * share / 100;
            while next_error <= sent {
                (tally.errors, spoiled, next_error) =
                    (tally.errors + 1, spoiled + 1, next_error + until_error());
            }
            match PACE.next(&judge(&LIMITS, &tally, &Tally::default()), age, age) {
                Next::Wait => {}
                Next::Pass => break,
                Next::RollBack(_) => return (spoiled, Some(share)),
            }
        }
    }
    (spoiled, None)
}
