//! How often the verdict errs. The manual's table is this simulation's.

mod traffic;

use std::{env, fmt::Write, fs, ops::Range};

use lodesman_release::Pair;
use rand::{RngExt, SeedableRng};

use self::traffic::{Answer, Behaviour, Kind, Played, Request, Rng, Traffic};

const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/verdict.md");
const MARK: &str = "<!-- The rest is generated: UPDATE_DOCS=1 cargo xtask test simulation -->\n";
const RUNS: usize = 200;

#[derive(Clone, Copy, PartialEq)]
enum Expected {
    Promoted,
    RolledBack,
    RolledBackInFirstStep,
}

type Row = (&'static str, Expected, Traffic);

#[test]
fn every_row_holds_in_99_of_100_runs_and_the_manual_has_the_figures() {
    let page = fs::read_to_string(PAGE).unwrap();
    let mut current = format!("{}{MARK}\n", page.split_once(MARK).unwrap().0);
    current += "| The new version | Should be | Was so in | Median length of the run |\n|---|---|---|---|\n";
    let mut misses = Vec::new();
    for (name, expected, traffic) in harmful().into_iter().chain(equal()).chain(troubled()) {
        let mut rng = Rng::seed_from_u64(1);
        let mut runs: Vec<_> = (0..RUNS).map(|_| traffic.play(&mut rng)).collect();
        runs.sort_by_key(|run| run.seconds);
        let wrong: Vec<_> = runs.iter().filter(|run| !expected.is_met_by(run)).collect();
        let (percent, median) =
            (100.0 * (RUNS - wrong.len()) as f64 / RUNS as f64, runs[RUNS / 2].seconds);
        if percent < 99.0 {
            misses.push(format!("{name}: {percent}%, such as {:?}", wrong[0].evidence));
        }
        writeln!(current, "| {name} | {} | {percent}% | {median} s |", expected.words()).unwrap();
    }
    if env::var_os("UPDATE_DOCS").is_some() {
        fs::write(PAGE, &current).unwrap();
    }
    assert!(misses.is_empty(), "{misses:#?}");
    assert!(fs::read_to_string(PAGE).unwrap() == current, "stale; see the note in {PAGE}");
}

#[test]
fn the_evidence_names_the_route_and_shows_both_versions() {
    let mut rng = Rng::seed_from_u64(1);
    let evidence = one_broken_route().play(&mut rng).evidence;
    assert!(evidence.starts_with("on /0, ") && evidence.ends_with("(0%) on old"), "{evidence}");
    let spread = Traffic { routes: vec![0.05; 20], ..versus(failing(0.05), failing(0.0)) };
    let evidence = spread.play(&mut rng).evidence;
    assert!(evidence.starts_with("on all 20 routes, above all /"), "{evidence}");
}

fn harmful() -> Vec<Row> {
    use Expected::{RolledBack, RolledBackInFirstStep};
    let hanging = |rng: &mut Rng| match rng.random_bool(0.09) {
        true => Answer { seconds: 180.0, kind: Kind::Error },
        false => usual(rng),
    };
    // One pod of three is down for two seconds of every fifteen.
    let crashing =
        behaviour(|request, rng| match request.at % 15.0 < 2.0 && rng.random_bool(0.33) {
            true => Answer { kind: Kind::Retried { is_relapse: request.at > 15.0 }, ..usual(rng) },
            false => usual(rng),
        });
    let not_found = behaviour(|_, rng| Answer { kind: Kind::ClientError, ..usual(rng) });
    let slow = behaviour(|_, _| Answer { seconds: 3.0, kind: Kind::Good });
    vec![
        (
            "fails every request, with a 5xx or a gRPC status",
            RolledBackInFirstStep,
            versus(failing(1.0), failing(0.0)),
        ),
        (
            "answers 404 or 401 where the stable one answers 200",
            RolledBackInFirstStep,
            versus(not_found, failing(0.0)),
        ),
        (
            "hangs on 9% of requests, and clients wait",
            RolledBackInFirstStep,
            versus(behaviour(move |_, rng| hanging(rng)), failing(0.0)),
        ),
        (
            "fails every request of one route of 20, which has 0.6% of the traffic",
            RolledBack,
            one_broken_route(),
        ),
        (
            "takes 3 s where the stable one takes 50 ms",
            RolledBackInFirstStep,
            versus(slow, failing(0.0)),
        ),
        (
            "fails 1.5% where the stable one fails none",
            RolledBack,
            versus(failing(0.015), failing(0.0)),
        ),
        (
            "fails 3% where the stable one fails 1%",
            RolledBack,
            versus(failing(0.03), failing(0.01)),
        ),
        (
            "fails 5% where the stable one fails 3%",
            RolledBack,
            versus(failing(0.05), failing(0.03)),
        ),
        ("crashes every 15 s, hidden by retries", RolledBack, versus(crashing, failing(0.0))),
    ]
}

fn equal() -> Vec<Row> {
    let untidy = |errors: f64| {
        behaviour(move |_, rng| {
            let kind = match rng.random::<f64>() {
                drawn if drawn < errors => Kind::Error,
                drawn if drawn < errors + 0.1 => Kind::ClientError,
                _ => Kind::Good,
            };
            // Pareto's distribution: a median of 40 ms, and a 99th percentile of 2 s.
            Answer { seconds: (0.02 / (1.0 - rng.random::<f64>())).min(50.0), kind }
        })
    };
    let on_20_routes =
        |errors| Traffic { routes: vec![0.05; 20], ..versus(untidy(errors), untidy(errors)) };
    let rows = [
        ("equals the stable one, with no errors", versus(failing(0.0), failing(0.0))),
        ("equals it at 0.5% errors", versus(failing(0.005), failing(0.005))),
        ("equals it at 3% errors", versus(failing(0.03), failing(0.03))),
        ("equals it at 10% 404s, with a long latency tail", versus(untidy(0.0), untidy(0.0))),
        ("equals it at 3% errors and 10% 404s, with that tail, on 20 routes", on_20_routes(0.03)),
        (
            "is healthy, at 2 requests a second",
            Traffic { per_second: 2.0, ..versus(failing(0.0), failing(0.0)) },
        ),
    ];
    rows.map(|(name, traffic)| (name, Expected::Promoted, traffic)).into()
}

fn troubled() -> Vec<Row> {
    let during = |spell: Range<f64>, chance: f64, answer: Answer| {
        behaviour(move |request, rng| {
            match spell.contains(&request.at) && rng.random_bool(chance) {
                true => answer,
                false => usual(rng),
            }
        })
    };
    let quick_error = Answer { seconds: 0.001, kind: Kind::Error };
    let retried = Answer { seconds: 0.05, kind: Kind::Retried { is_relapse: false } };
    let slow = Answer { seconds: 3.0, kind: Kind::Good };
    let slower_fix = behaviour(|_, rng| Answer { seconds: 0.3, ..failing_answer(0.05, rng) });
    let polling = || during(0.0..f64::MAX, 0.1, Answer { seconds: 30.0, kind: Kind::Good });
    let outage = || during(130.0..150.0, 0.5, quick_error);
    let rows = [
        (
            "fails 5% while the stable one fails everything, and faster",
            versus(slower_fix, behaviour(move |_, _| quick_error)),
        ),
        (
            "is healthy, and loses one pod of three to an eviction",
            versus(during(150.0..155.0, 0.33, retried), failing(0.0)),
        ),
        (
            "takes 3 s while it warms up, for 20 s",
            versus(during(0.0..20.0, 1.0, slow), failing(0.0)),
        ),
        ("stalls once, for 3 s", versus(during(130.0..133.0, 1.0, slow), failing(0.0))),
        (
            "holds a tenth of its requests for 30 s, as the stable one does",
            versus(polling(), polling()),
        ),
        ("shares a 20 s outage with the stable one", versus(outage(), outage())),
    ];
    rows.map(|(name, traffic)| (name, Expected::Promoted, traffic)).into()
}

fn one_broken_route() -> Traffic {
    let new = behaviour(|request, rng| failing_answer(f64::from(request.route == 0), rng));
    let routes = [0.006].into_iter().chain([0.994 / 19.0; 19]).collect();
    Traffic { routes, ..versus(new, failing(0.0)) }
}

fn versus(new: Behaviour, stable: Behaviour) -> Traffic {
    Traffic { per_second: 100.0, routes: vec![1.0], versions: Pair { new, stable } }
}

fn behaviour(answer: impl Fn(&Request, &mut Rng) -> Answer + Sync + 'static) -> Behaviour {
    Box::new(answer)
}

fn failing(rate: f64) -> Behaviour {
    behaviour(move |_, rng| failing_answer(rate, rng))
}

fn failing_answer(rate: f64, rng: &mut Rng) -> Answer {
    Answer { kind: if rng.random_bool(rate) { Kind::Error } else { Kind::Good }, ..usual(rng) }
}

fn usual(rng: &mut Rng) -> Answer {
    Answer { seconds: rng.random_range(0.03..0.07), kind: Kind::Good }
}

impl Expected {
    fn is_met_by(self, run: &Played) -> bool {
        match self {
            Self::Promoted => run.failed_step.is_none(),
            Self::RolledBack => run.failed_step.is_some(),
            Self::RolledBackInFirstStep => run.failed_step == Some(0),
        }
    }

    fn words(self) -> &'static str {
        match self {
            Self::Promoted => "promoted",
            Self::RolledBack => "rolled back",
            Self::RolledBackInFirstStep => "rolled back in the first step",
        }
    }
}
