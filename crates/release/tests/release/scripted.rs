//! A site for runs on a paused clock: one imagined replica, whose figures a script makes up.

use std::{cell::RefCell, collections::BTreeMap, time::Duration};

use lodesman_release::{
    Ending, Limits, Operator, Percent, Plan, Progress, Reading, Run, Site, Stored, Survey, Terms,
    WriteError,
};
use lodesman_route::figures::{EDITION, Figures, Served, Subject, Tally, Version};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use crate::world::{PREFIX, World};

pub struct Stage {
    pub world: World,
    /// By route and Service.
    tallies: BTreeMap<(&'static str, &'static str), Tally>,
    /// The weights after each write.
    pub writes: Vec<String>,
    pub applied: Option<String>,
    pub edition: u32,
    pub is_reachable: bool,
    /// So many writes happen, and are reported as failed.
    pub lost_answers: usize,
    pub interrupt: CancellationToken,
}

/// Before each reading and each survey, the script gets the stage and the seconds since the start.
pub struct Scripted<F> {
    pub stage: RefCell<Stage>,
    script: F,
    started: Instant,
    /// The script runs once for each second.
    last_second: RefCell<Option<u64>>,
}

pub struct Outcome {
    pub ending: Ending,
    /// The weight that `new` was given by each write.
    pub writes: Vec<String>,
    pub seconds: u64,
    /// Every note and warning, with its second.
    pub remarks: Vec<(u64, String)>,
    pub world: World,
}

impl Stage {
    pub fn tally(&mut self, service: &'static str) -> &mut Tally {
        let route = if ["old", "new"].contains(&service) { "app.test/" } else { "app.test/api" };
        self.tallies.entry((route, service)).or_default()
    }

    pub fn answer(&mut self, service: &'static str, requests: u64, milliseconds: u64) {
        let tally = self.tally(service);
        tally.requests += requests;
        (0..requests).for_each(|_| tally.latencies.observe(Duration::from_millis(milliseconds)));
    }

    /// Both versions answer ten requests well.
    pub fn serve(&mut self) {
        self.answer("old", 10, 1);
        self.answer("new", 10, 1);
    }
}

impl<F: Fn(&mut Stage, u64)> Scripted<F> {
    pub fn new(world: World, script: F) -> Self {
        let stage = Stage {
            world,
            tallies: BTreeMap::new(),
            writes: Vec::new(),
            applied: None,
            edition: EDITION,
            is_reachable: true,
            lost_answers: 0,
            interrupt: CancellationToken::new(),
        };
        Self { stage: stage.into(), script, started: Instant::now(), last_second: None.into() }
    }

    /// A run through 5% and 50%, with the default flags.
    pub fn run(&self, service: &str) -> Run<'_, Self> {
        let patience = Duration::from_secs(15);
        Run {
            operator: Operator { site: self, ingress: "app", is_forced: false, patience },
            service: service.into(),
            terms: Terms {
                steps: [5, 50].map(Percent::whole).into(),
                interval: Duration::from_secs(60),
                deadline: Duration::from_secs(600),
                limits: Limits::default(),
            },
            promotes: true,
            interrupt: self.stage.borrow().interrupt.clone(),
        }
    }

    pub async fn walk(&self, run: Run<'_, Self>) -> Outcome {
        let mut remarks = Vec::new();
        let mut show = |progress: Progress| {
            let texts = match progress {
                Progress::Note(text) | Progress::Warning(text) => vec![text.to_owned()],
                Progress::Written(plan) => plan.warnings.clone(),
                _ => Vec::new(),
            };
            remarks.extend(texts.into_iter().map(|text| (self.started.elapsed().as_secs(), text)));
        };
        let ending = run.walk(&mut show).await;
        let stage = self.stage.borrow();
        let weight_of_new = |weights: &String| {
            let entry = weights.split([',', '\n']).find_map(|it| it.trim().strip_prefix("new: "));
            entry.unwrap_or_default().to_owned()
        };
        let writes = stage.writes.iter().map(weight_of_new).collect();
        let (seconds, world) = (self.started.elapsed().as_secs(), stage.world.clone());
        Outcome { ending, writes, seconds, remarks, world }
    }

    fn play(&self) {
        let second = self.started.elapsed().as_secs();
        if self.last_second.replace(Some(second)) != Some(second) {
            (self.script)(&mut self.stage.borrow_mut(), second);
        }
    }
}

impl<F: Fn(&mut Stage, u64)> Site for Scripted<F> {
    fn prefix(&self) -> &str {
        PREFIX
    }

    async fn survey(&self, _: Option<&str>) -> Result<Survey, String> {
        self.play();
        Ok(self.stage.borrow().world.survey())
    }

    async fn write(&self, _: &Stored, plan: &Plan) -> Result<Option<String>, WriteError> {
        let stage = &mut *self.stage.borrow_mut();
        (stage.world.ingress, stage.applied) =
            (plan.result.as_ingress().unwrap().clone(), Some(plan.revision.clone()));
        stage.writes.push(stage.world.weights().into());
        let Some(left) = stage.lost_answers.checked_sub(1) else { return Ok(None) };
        stage.lost_answers = left;
        Err(WriteError::Failed("timed out".into()))
    }

    async fn readings(&self, _: Option<(&str, &str)>) -> Result<Vec<Reading>, String> {
        self.play();
        let stage = self.stage.borrow();
        let versions = stage.tallies.iter().map(|(&(route, service), tally)| Version {
            subject: Subject {
                ingress: "app".into(),
                route: route.into(),
                service: service.into(),
                revision: None,
            },
            tally: tally.clone(),
            waiting: Default::default(),
        });
        let revision = stage.applied.as_deref().map(Into::into);
        let figures = Figures {
            edition: stage.edition,
            process: "1".into(),
            uptime_seconds: 1e6,
            ingresses: vec![Served { name: "app".into(), revision }],
            versions: versions.collect(),
            ..Figures::default()
        };
        let figures =
            stage.is_reachable.then_some(figures).ok_or_else(|| "connection refused".into());
        Ok(vec![Reading { replica: "one".into(), installation: None, figures }])
    }
}
