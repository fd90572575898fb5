//! What a run tells its user while it goes on, and how it can end.

use std::time::Duration;

use lodesman_route::figures::Tally;
use serde::{Deserialize, Serialize};

use crate::{Finding, Pair, Plan};

/// Steps count from 0. `stable` is the stable version's name, and `tallies` cover the current step.
pub enum Progress<'a> {
    Note(&'a str),
    Warning(&'a str),
    /// An earlier run had reached this step with the same build, so this run starts there.
    Resumed {
        step: usize,
    },
    /// The Ingress has been changed.
    Written(&'a Plan),
    /// The step goes on. `finding` says why it could not pass even if its time were up.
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

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Ending {
    Promoted,
    /// Every step passed, and no promotion was asked for.
    Passed,
    /// The Service already got every request, and still runs the pods that it was promoted with.
    AlreadyPromoted,
    /// The text is the evidence against the new version.
    RolledBack(String),
    /// The run could not begin or go on, and the new version has no traffic that a run gave it.
    Refused(String),
    /// The run could not go on, and the new version still has a share.
    Stopped(String),
}
