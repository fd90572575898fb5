//! `release run`: raises a version's share step by step, then promotes it or rolls it back.
//!
//! The decisions are a [`Trial`](crate::Trial)'s. This module does the reading and writing: first
//! the checks of [`opening`], and then the [`walk`] through the steps.

mod opening;
mod scope;
mod walk;
mod watcher;

use std::time::Duration;

use lodesman_objects::Name;
use lodesman_routing::figures::Tally;
use tokio_util::sync::CancellationToken;

use self::{opening::Opening, walk::Walk};
use crate::{Finding, Operator, Order, Pair, Plan, Site, Terms};

pub struct Run<'a, S> {
    pub operator: Operator<'a, S>,
    pub service: Name,
    pub terms: Terms,
    /// Whether a promotion follows the last step.
    pub promotes: bool,
    /// Cancelling it rolls the version back.
    pub interrupt: CancellationToken,
}

/// Steps count from 0. `stable` is the stable version's name.
pub enum Progress<'a> {
    Note(&'a str),
    Warning(&'a str),
    Resumed {
        step: usize,
    },
    Written(&'a Plan),
    Watching {
        step: usize,
        watched: Duration,
        tallies: &'a Pair<Tally>,
        finding: Option<&'a Finding>,
        stable: &'a str,
    },
    Passed {
        step: usize,
        tallies: &'a Pair<Tally>,
        stable: &'a str,
    },
    Failed {
        step: usize,
        tallies: &'a Pair<Tally>,
        evidence: &'a str,
    },
}

#[derive(Debug, PartialEq)]
pub enum Ending {
    Promoted,
    /// Every step passed, and no promotion was asked for.
    Passed,
    /// The Service had everything before the run began, with the pods that it was promoted with.
    AlreadyPromoted,
    /// With the evidence.
    RolledBack(String),
    /// The run could not begin or go on, and left the new version with no traffic of its giving.
    Refused(String),
    /// The run could not go on, and the new version still has a share.
    Stopped(String),
}

impl<S: Site> Run<'_, S> {
    pub async fn walk(&self, show: &mut dyn FnMut(Progress)) -> Ending {
        match Opening::read(self).await {
            Ok(Some(opening)) => Walk::new(self, opening, show).finish().await,
            Ok(None) => Ending::AlreadyPromoted,
            Err(cause) => Ending::Refused(cause),
        }
    }

    /// The first change that [`walk`](Self::walk) would make, if any. What would hold the run up
    /// is among its warnings.
    pub async fn rehearse(&self) -> Result<Option<Plan>, String> {
        let Some(opening) = Opening::read(self).await? else { return Ok(None) };
        let Some(&share) = self.terms.steps.get(opening.resumed.unwrap_or(0)) else {
            return Ok(None);
        };
        let mut plan =
            self.operator.plan(&opening.survey, &Order::Step(self.service.clone(), share))?;
        let rollout = opening::rollout(self, &opening.survey).unwrap_or_else(Some);
        let obstacles = opening::ask_replicas(self).await.err().into_iter().chain(rollout);
        plan.warnings
            .extend(obstacles.map(|cause| format!("the run could not begin now: {cause}")));
        Ok(Some(plan))
    }

    /// The time between two looks.
    fn pause(&self) -> Duration {
        (self.terms.interval / 10).clamp(Duration::from_millis(100), Duration::from_secs(1))
    }
}
