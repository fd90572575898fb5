//! Remembers a plugin's result for each node, so that pods with equal requests share the work.
//!
//! Placing one replica changes one node. For the next replica, NodeResourcesFit therefore needs to
//! recompute only that node, and the journal tells it which.

use std::{
    cell::RefCell,
    collections::VecDeque,
    sync::{
        Arc,
        atomic::{AtomicU8, Ordering::Relaxed},
    },
};

use foldhash::HashMap;
use lodesman_objects::Resources;

use super::{Cache, NodeId};

/// How many changes the journal keeps. A memo that has missed more than these is started afresh.
const JOURNAL_LENGTH: usize = 1024;
/// How many different requests are remembered. Users choose the requests, so there must be a limit.
/// Each memo takes one byte per node.
const MEMO_LIMIT: usize = 256;
const UNKNOWN: u8 = u8::MAX;

/// The nodes that have changed most recently, the oldest change first.
pub(super) struct Journal {
    capacity: usize,
    latest: VecDeque<NodeId>,
    /// How many changes there have ever been.
    end: u64,
}

/// The memos of one computation, by the pod's requests, each with the position in the journal up to
/// which it is current. The result must depend only on the requests and the `NodeState`.
#[derive(Default)]
pub(crate) struct Memos(RefCell<HashMap<Resources, (u64, Memo)>>);

/// One result for each node. The cells are atomic only because plugins must be `Send`.
#[derive(Clone)]
pub(crate) struct Memo(Arc<[AtomicU8]>);

impl Default for Journal {
    fn default() -> Self {
        Self::new(JOURNAL_LENGTH)
    }
}

impl Journal {
    pub fn new(capacity: usize) -> Self {
        Self { capacity, latest: VecDeque::new(), end: 0 }
    }

    pub fn note(&mut self, node: NodeId) {
        if self.latest.len() == self.capacity {
            self.latest.pop_front();
        }
        self.latest.push_back(node);
        self.end += 1;
    }

    /// Outdates every memo. This is needed when nodes come or go, since that changes what the ids
    /// mean.
    pub fn note_all(&mut self) {
        self.latest.clear();
        self.end += 1;
    }

    /// The nodes that have changed since `position`, or `None` if the journal no longer goes back
    /// that far.
    fn since(&self, position: u64) -> Option<impl Iterator<Item = &NodeId>> {
        let start = self.latest.len().checked_sub((self.end - position).try_into().ok()?)?;
        Some(self.latest.range(start..))
    }
}

impl Memos {
    /// The memo for these requests, without the results for nodes that have changed.
    pub fn of(&self, cache: &Cache, requests: &Resources) -> Memo {
        let (mut memos, journal) = (self.0.borrow_mut(), &cache.journal);
        if let Some((position, memo)) = memos.get_mut(requests)
            && let Some(changed) = journal.since(*position)
        {
            changed.for_each(|&id| memo.0[id].store(UNKNOWN, Relaxed));
            *position = journal.end;
            return memo.clone();
        }
        if memos.len() >= MEMO_LIMIT {
            memos.clear();
        }
        let memo = Memo(cache.nodes.iter().map(|_| AtomicU8::new(UNKNOWN)).collect());
        memos.insert(requests.clone(), (journal.end, memo.clone()));
        memo
    }
}

impl Memo {
    /// The remembered result, or else that of `work_out`. Only results from 0 to 254 are
    /// remembered.
    #[inline]
    pub fn get(&self, node: NodeId, work_out: impl FnOnce() -> i64) -> i64 {
        match self.0[node].load(Relaxed) {
            UNKNOWN => {
                let figure = work_out();
                self.0[node].store(figure.try_into().unwrap_or(UNKNOWN), Relaxed);
                figure
            }
            figure => figure.into(),
        }
    }
}
