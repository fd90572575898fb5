//! Work that pods with equal requests share: a figure for each node, kept until the node changes.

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

/// A memo that has missed more changes than this starts afresh.
const JOURNAL_LENGTH: usize = 1024;
/// Users choose the requests, so the memos are bounded. Each takes a byte a node.
const MEMO_LIMIT: usize = 256;
const UNKNOWN: u8 = u8::MAX;

/// The nodes whose state has changed of late.
pub(super) struct Journal {
    capacity: usize,
    latest: VecDeque<NodeId>,
    /// How many changes there have ever been.
    end: u64,
}

/// For one question, and one cache. The answer must follow from the requests and a `NodeState`.
#[derive(Default)]
pub(crate) struct Memos(RefCell<HashMap<Resources, (u64, Memo)>>);

/// Atomic only so that a plugin may move between threads.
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

    /// For when nodes come or go, and ids change their meaning.
    pub fn note_all(&mut self) {
        self.latest.clear();
        self.end += 1;
    }

    /// `None` if it does not reach that far back.
    fn since(&self, position: u64) -> Option<impl Iterator<Item = &NodeId>> {
        let start = self.latest.len().checked_sub((self.end - position).try_into().ok()?)?;
        Some(self.latest.range(start..))
    }
}

impl Memos {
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
    /// A figure that does not fit in a byte is worked out every time.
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
