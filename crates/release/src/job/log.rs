//! A run's [`Progress`] in a form that can be stored in a job, and shown later by another process.

use std::{collections::VecDeque, time::Duration};

use lodesman_route::figures::Tally;
use serde::{Deserialize, Serialize};

use crate::{Finding, Pair, Progress};

/// All annotations of an Ingress together may take 256 KiB.
const BYTE_LIMIT: usize = 24 << 10;

/// One [`Progress`], with everything that is needed to show it. Steps count from 0.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Entry {
    Note(String),
    Warning(String),
    Resumed {
        step: u32,
    },
    Written {
        ingress: String,
        summary: String,
        removed_rules: Vec<String>,
        notes: Vec<String>,
        warnings: Vec<String>,
    },
    Watching(Watching),
    Passed {
        step: u32,
        tallies: Pair<Tally>,
        stable: String,
    },
    Failed {
        step: u32,
        tallies: Pair<Tally>,
        evidence: String,
    },
}

/// How the step under way stands.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Watching {
    pub step: u32,
    pub watched: Duration,
    /// The new version's figures.
    pub tally: Tally,
    pub reason: Option<Reason>,
}

/// Why a step could not pass even if its time were up.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reason {
    /// Stays the same while only the counts in the text change.
    pub kind: String,
    pub text: String,
    pub patience: Patience,
}

/// How old a step must be before a reason to wait is worth telling.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Patience {
    None,
    Brief,
    Interval,
}

/// The latest entries of a run. Of [`Entry::Watching`], only the current one is kept.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Log {
    /// How many older entries were dropped to keep the log small.
    pub dropped: u32,
    entries: VecDeque<Entry>,
    pub watching: Option<Watching>,
    /// How long the step had been under way when `watching` was seen.
    pub step_age: Duration,
}

impl From<Progress<'_>> for Entry {
    fn from(progress: Progress) -> Self {
        match progress {
            Progress::Note(note) => Self::Note(note.into()),
            Progress::Warning(warning) => Self::Warning(warning.into()),
            Progress::Resumed { step } => Self::Resumed { step: step as u32 },
            Progress::Written(plan) => Self::Written {
                ingress: plan.result.full_label(),
                summary: plan.summary.clone(),
                removed_rules: plan.removed_rules.clone(),
                notes: plan.notes.clone(),
                warnings: plan.warnings.clone(),
            },
            Progress::Watching { step, watched, tallies, finding, stable } => {
                let (tally, reason) =
                    (tallies.new.clone(), finding.map(|it| Reason::of(it, stable)));
                Self::Watching(Watching { step: step as u32, watched, tally, reason })
            }
            Progress::Passed { step, tallies, stable } => {
                Self::Passed { step: step as u32, tallies: tallies.clone(), stable: stable.into() }
            }
            Progress::Failed { step, tallies, evidence } => Self::Failed {
                step: step as u32,
                tallies: tallies.clone(),
                evidence: evidence.into(),
            },
        }
    }
}

impl Reason {
    fn of(finding: &Finding, stable: &str) -> Self {
        let (kind, patience) = match finding {
            Finding::Harm(_) => ("harm", Patience::Interval),
            Finding::Suspicion(_) => ("suspicion", Patience::Interval),
            Finding::SlowSpell(_) => ("slow-spell", Patience::None),
            Finding::TooFew { .. } => ("too-few", Patience::Interval),
            // Each new cause of missing figures is worth telling.
            Finding::Blind(cause) => (cause.as_str(), Patience::Brief),
            Finding::Rollout(_) => ("rollout", Patience::None),
            Finding::BuildChanged(_) => ("build-changed", Patience::Interval),
            Finding::NoEndpoints => ("no-endpoints", Patience::Interval),
            Finding::Restarts(_) => ("restarts", Patience::Interval),
        };
        Self { kind: kind.into(), text: finding.describe(stable), patience }
    }
}

impl Log {
    pub fn push(&mut self, entry: Entry) {
        if let Entry::Watching(watching) = entry {
            self.watching = Some(watching);
            return;
        }
        self.watching = None;
        self.entries.push_back(entry);
        let size = |entries: &VecDeque<Entry>| serde_json::to_vec(entries).map_or(0, |it| it.len());
        while size(&self.entries) > BYTE_LIMIT && self.entries.pop_front().is_some() {
            self.dropped = self.dropped.saturating_add(1);
        }
    }

    /// How many entries there have been, with those that were dropped.
    pub fn count(&self) -> usize {
        (self.dropped as usize).saturating_add(self.entries.len())
    }

    /// The entries that follow the first `count`.
    pub fn after(&self, count: usize) -> impl Iterator<Item = &Entry> {
        self.entries.iter().skip(count.saturating_sub(self.dropped as usize))
    }

    /// Whether a step has just been judged, so that a change to the Ingress is about to follow.
    pub fn ends_in_verdict(&self) -> bool {
        matches!(self.entries.back(), Some(Entry::Passed { .. } | Entry::Failed { .. }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_log_drops_its_oldest_entries_and_keeps_their_numbers() {
        let (mut log, note) = (Log::default(), |number| Entry::Note(format!("{number:1000}")));
        (0..100).for_each(|number| log.push(note(number)));
        assert!(log.dropped > 0 && serde_json::to_vec(&log).unwrap().len() < BYTE_LIMIT + 100);
        assert_eq!(log.count(), 100);
        assert_eq!(Vec::from_iter(log.after(98).cloned()), [note(98), note(99)]);
    }
}
