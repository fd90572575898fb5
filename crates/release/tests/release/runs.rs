//! Runs on a paused clock, against one imagined replica.

use std::{cell::RefCell, time::Duration};

use lodesman_objects::Ingress;
use lodesman_release::{
    Ending, Limits, Monitor, Operator, Pace, Percent, Plan, Reading, Run, Site, Stored, Survey,
    WriteError,
};
use lodesman_routing::figures::{Figures, Served, Subject, Tally, Version};
use tokio::time::Instant;

use crate::world::{PREFIX, World, assert_mentions};

struct Stage {
    world: World,
    /// What `new` has done.
    tally: Tally,
    writes: Vec<String>,
    applied: Option<String>,
    is_reachable: bool,
    /// So many writes happen, and are reported as failed.
    lost_answers: usize,
}

/// Before each reading, the script gets the stage and the seconds since the start.
struct Scripted<F>(RefCell<Stage>, F, Instant);

impl<F: Fn(&mut Stage, u64)> Site for Scripted<F> {
    fn prefix(&self) -> &str {
        PREFIX
    }

    async fn survey(&self, _: Option<&str>) -> Result<Survey, String> {
        Ok(self.0.borrow().world.survey())
    }

    async fn write(&self, _: &Stored, plan: &Plan) -> Result<Option<String>, WriteError> {
        let stage = &mut *self.0.borrow_mut();
        (stage.world.ingress, stage.applied) =
            (Ingress::clone(&plan.result), Some(plan.revision.clone()));
        stage.writes.push(stage.world.weights().split(',').next().unwrap().into());
        let Some(left) = stage.lost_answers.checked_sub(1) else { return Ok(None) };
        stage.lost_answers = left;
        Err(WriteError::Failed("timed out".into()))
    }

    async fn readings(&self) -> Result<Vec<Reading>, String> {
        let stage = &mut *self.0.borrow_mut();
        (self.1)(stage, self.2.elapsed().as_secs());
        let subject =
            Subject { ingress: "app".into(), route: "app.test/".into(), service: "new".into() };
        let figures = Figures {
            process: "1".into(),
            uptime_seconds: 1e6,
            ingresses: vec![Served {
                name: "app".into(),
                revision: stage.applied.as_deref().map(Into::into),
            }],
            versions: vec![Version { subject, tally: stage.tally.clone() }],
        };
        let figures =
            stage.is_reachable.then_some(figures).ok_or_else(|| "connection refused".into());
        Ok(vec![Reading { replica: "one".into(), installation: None, figures }])
    }
}

/// The ending, the weights that `new` was given, and the seconds that it took.
async fn run(script: impl Fn(&mut Stage, u64)) -> (Result<Ending, String>, Vec<String>, u64) {
    let stage = Stage::of(World::new(&["/ old new"], &[]));
    let site = Scripted(RefCell::new(stage), script, Instant::now());
    let run = Run {
        operator: Operator {
            site: &site,
            ingress: "app",
            is_forced: false,
            patience: Duration::from_secs(15),
        },
        service: "new".into(),
        steps: [5, 50].map(Percent::whole).into(),
        limits: Limits {
            max_error_rate: 0.01,
            max_p99: Some(Duration::from_millis(500)),
            min_requests: 100,
        },
        pace: Pace { interval: Duration::from_secs(60), deadline: Duration::from_secs(600) },
    };
    let ending = run.walk(&mut |_| {}).await;
    (ending, site.0.into_inner().writes, site.2.elapsed().as_secs())
}

impl Stage {
    fn of(world: World) -> Self {
        let (tally, writes) = (Tally::default(), Vec::new());
        Self { world, tally, writes, applied: None, is_reachable: true, lost_answers: 0 }
    }

    fn answer(&mut self, requests: u64, milliseconds: u64) {
        self.tally.requests += requests;
        (0..requests)
            .for_each(|_| self.tally.latencies.observe(Duration::from_millis(milliseconds)));
    }
}

#[tokio::test(start_paused = true)]
async fn a_sound_version_takes_each_step_for_its_interval_and_is_promoted() {
    let (ending, writes, seconds) = run(|stage, _| stage.answer(10, 450)).await;
    assert_eq!((ending, seconds), (Ok(Ending::Promoted), 120));
    assert_eq!(writes, ["new: 5", "new: 50", "new: 100"]);
}

#[tokio::test(start_paused = true)]
async fn a_clear_breach_is_rolled_back_at_once() {
    type Spoil = fn(&mut Stage);
    let breaches: [(Spoil, &str); 4] = [
        (|stage| stage.tally.errors += 5, "requests failed"),
        (|stage| stage.answer(5, 550), "p99 is 5"),
        (|stage| stage.tally.abandoned += 5, "left before any answer"),
        (|stage| _ = stage.world.pods.insert("new", 0), "no ready endpoint"),
    ];
    for (spoil, evidence) in breaches {
        let (ending, writes, seconds) = run(|stage, second| {
            stage.answer(10, 1);
            (second > 0).then(|| spoil(stage));
        })
        .await;
        assert_mentions(ending.unwrap(), evidence);
        assert_eq!((writes, seconds), (vec!["new: 5".into(), "new: 0".into()], 1));
    }
}

#[tokio::test(start_paused = true)]
async fn it_never_promotes_blind() {
    let (ending, writes, seconds) =
        run(|stage, second| stage.answer(u64::from(second % 10 == 1), 1)).await;
    assert_mentions(ending.unwrap(), "too few requests: 60 of the 100");
    assert_eq!((writes.len(), seconds), (2, 600));

    let (ending, writes, _) = run(|stage, second| {
        stage.answer(10, 1);
        stage.is_reachable = !(50..=600).contains(&second);
    })
    .await;
    assert_mentions(ending.unwrap(), "the replica one cannot be asked");
    assert_eq!(writes, ["new: 5", "new: 0"]);

    let (ending, writes, _) = run(|stage, _| {
        stage.answer(10, 1);
        stage.applied = None;
    })
    .await;
    assert_mentions(ending.unwrap_err(), "the replica one has not applied the change");
    assert_eq!(writes, ["new: 5", "new: 0"]);
}

#[tokio::test(start_paused = true)]
async fn an_edit_by_someone_else_stops_it_but_another_programs_note_does_not() {
    for (annotation, stops) in
        [("service-weight", true), ("proxy-body-size", true), ("example.com/note", false)]
    {
        let (ending, writes, _) = run(|stage, second| {
            stage.answer(10, 1);
            (second == 30).then(|| stage.world.annotate(annotation, "new: 1, old: 1"));
        })
        .await;
        assert_eq!(
            (ending.is_err_and(|cause| cause.contains("someone else")), writes.len() == 1),
            (stops, stops)
        );
    }
}

#[tokio::test(start_paused = true)]
async fn its_own_write_whose_answer_was_lost_does_not_stop_it() {
    let (ending, writes, _) = run(|stage, second| {
        stage.answer(10, 1);
        stage.lost_answers += usize::from(second == 30);
    })
    .await;
    assert_eq!(ending, Ok(Ending::Promoted));
    assert_eq!(writes, ["new: 5", "new: 50", "new: 50", "new: 100"]);
}

#[tokio::test(start_paused = true)]
async fn it_does_not_roll_back_to_a_service_without_endpoints() {
    let (ending, writes, _) = run(|stage, second| {
        stage.answer(10, 1);
        stage.tally.errors += 5 * second;
        stage.world.pods.insert("old", u8::from(second == 0));
    })
    .await;
    assert_mentions(ending.unwrap_err(), "cannot roll back");
    assert_eq!(writes, ["new: 5"]);
}

#[tokio::test(start_paused = true)]
async fn status_warns_that_weights_with_a_typo_are_not_those_in_force() {
    let stage = Stage::of(World::new(&["/ old new"], &[("service-weight", "old 5, new")]));
    let site = Scripted(RefCell::new(stage), |_: &mut Stage, _| (), Instant::now());
    let status = Monitor::new(&site, Duration::from_secs(2)).look(None).await.unwrap();
    assert_mentions(&status.releases[0].warnings, "`service-weight` does not parse");
}
