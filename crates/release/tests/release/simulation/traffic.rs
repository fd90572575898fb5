//! Plays one whole run: made-up requests, counted as a proxy counts them, and a real `Trial`.

use std::time::Duration;

use lodesman_release::{Limits, Measurement, Pair, Percent, Sample, Terms, Trial, Verdict};
use rand::{RngExt, rngs::Xoshiro256PlusPlus};

pub type Rng = Xoshiro256PlusPlus;

/// What a version does with one request.
pub type Behaviour = Box<dyn Fn(&Request, &mut Rng) -> Answer + Sync>;

pub struct Traffic {
    pub per_second: f64,
    /// Each route's part of the requests.
    pub routes: Vec<f64>,
    pub versions: Pair<Behaviour>,
}

pub struct Request {
    /// Seconds since the run began.
    pub at: f64,
    pub route: usize,
}

#[derive(Clone, Copy)]
pub struct Answer {
    pub seconds: f64,
    pub kind: Kind,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Good,
    Error,
    ClientError,
    /// A try failed, and a retry made it good.
    Retried {
        is_relapse: bool,
    },
}

pub struct Played {
    /// The step that was rolled back or stopped, from 0.
    pub failed_step: Option<usize>,
    pub seconds: u64,
    pub evidence: String,
}

struct InFlight {
    request: Request,
    answer: Answer,
    is_new: bool,
}

impl Traffic {
    /// With the default flags, and a look each second.
    pub fn play(&self, rng: &mut Rng) -> Played {
        let steps: Vec<_> = [5, 25, 50, 100].map(Percent::whole).into();
        let (interval, deadline) = (Duration::from_secs(60), Duration::from_secs(600));
        let terms = Terms { steps: steps.clone(), interval, deadline, limits: Limits::default() };
        let names: Vec<_> = (0..self.routes.len()).map(|route| format!("/{route}")).collect();
        let mut trial = Trial::new(terms, &names, Duration::ZERO);
        let (mut seconds, mut next_arrival, mut in_flight) = (0, 0.0, Vec::new());
        for (step, share) in steps.iter().enumerate() {
            trial.begin_step(step, Duration::from_secs(seconds));
            loop {
                let seen = self.count(&mut in_flight, seconds as f64);
                match trial.observe(&seen, Duration::from_secs(seconds)) {
                    Verdict::Watch(_) => seconds += 1,
                    Verdict::Pass => break,
                    Verdict::RollBack(finding)
                    | Verdict::Stop(finding)
                    | Verdict::GiveUp(finding) => {
                        let evidence = finding.describe("old");
                        return Played { failed_step: Some(step), seconds, evidence };
                    }
                }
                while next_arrival < seconds as f64 {
                    in_flight.push(self.send(next_arrival, share.fraction(), rng));
                    next_arrival -= (1.0 - rng.random::<f64>()).ln() / self.per_second;
                }
            }
        }
        Played { failed_step: None, seconds, evidence: String::new() }
    }

    fn send(&self, at: f64, share: f64, rng: &mut Rng) -> InFlight {
        let mut left = rng.random::<f64>();
        let route = self.routes.iter().position(|part| {
            left -= part;
            left < 0.0
        });
        let (request, is_new) = (Request { at, route: route.unwrap_or(0) }, rng.random_bool(share));
        let version = if is_new { &self.versions.new } else { &self.versions.stable };
        InFlight { answer: version(&request, rng), request, is_new }
    }

    fn count(&self, in_flight: &mut Vec<InFlight>, now: f64) -> Measurement {
        let mut routes = vec![Pair::<Sample>::default(); self.routes.len()];
        in_flight.retain(|InFlight { request, answer, is_new }| {
            let pair = &mut routes[request.route];
            let Sample { growth, waiting } = if *is_new { &mut pair.new } else { &mut pair.stable };
            if request.at + answer.seconds > now {
                waiting.observe(Duration::from_secs_f64(now - request.at));
                return true;
            }
            growth.requests += 1;
            growth.latencies.observe(Duration::from_secs_f64(answer.seconds));
            match answer.kind {
                Kind::Good => {}
                Kind::Error => growth.errors += 1,
                Kind::ClientError => growth.client_errors += 1,
                Kind::Retried { is_relapse } => {
                    growth.retried += 1;
                    growth.relapses += u64::from(is_relapse);
                }
            }
            false
        });
        Measurement { routes, ..Measurement::default() }
    }
}
