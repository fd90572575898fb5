//! Counts that are kept up to date for the selectors that match many cohorts.
//!
//! Each pod of a StatefulSet or an indexed Job has labels of its own, and so is a cohort by itself.

use foldhash::HashMap;
use lodesman_objects::{Labels, Name, Selector};

use super::{NodeCounts, NodeId};

/// Every pod that comes or goes is tried against each roster's selector.
const LIMIT: usize = if cfg!(test) { 2 } else { 128 };

/// What a query may ask of a pod besides its labels.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Standing {
    pub namespace: Name,
    pub is_terminating: bool,
}

#[derive(Default)]
pub(super) struct Rosters {
    by_selector: HashMap<Selector, Roster>,
    uses: u64,
}

#[derive(Default)]
pub(super) struct Roster {
    pub counts: HashMap<Standing, NodeCounts>,
    last_use: u64,
}

impl Rosters {
    pub fn get(&mut self, selector: &Selector) -> Option<&Roster> {
        let roster = self.by_selector.get_mut(selector)?;
        self.uses += 1;
        roster.last_use = self.uses;
        Some(roster)
    }

    /// An empty roster. It may take the place of the one that has gone unused for longest.
    pub fn open(&mut self, selector: &Selector) -> &mut Roster {
        if self.by_selector.len() >= LIMIT {
            let oldest = self.by_selector.values().map(|roster| roster.last_use).min();
            self.by_selector.retain(|_, roster| Some(roster.last_use) != oldest);
        }
        self.uses += 1;
        let roster = Roster { last_use: self.uses, ..Roster::default() };
        self.by_selector.entry(selector.clone()).insert_entry(roster).into_mut()
    }

    pub fn add(&mut self, labels: &Labels, standing: &Standing, node: NodeId, pods: i64) {
        let matching = self.by_selector.iter_mut().filter(|(selector, _)| selector.matches(labels));
        matching.for_each(|(_, roster)| roster.add(standing, node, pods));
    }
}

impl Roster {
    pub fn add(&mut self, standing: &Standing, node: NodeId, pods: i64) {
        let counts = self.counts.entry(standing.clone()).or_default();
        counts.add(node, pods);
        if counts.is_empty() {
            self.counts.remove(standing);
        }
    }
}
