//! Runs a [`Program`] on a text, and counts every step against the thread's budget.
//!
//! It backtracks, so it finds the match that PCRE would. A search that goes on for long starts to
//! remember where it has been, and never tries a fork twice at one position. That makes it linear.

use fancy_regex::{Assertion, LookAround};
use smallvec::{SmallVec, smallvec};

use super::program::{ByteSet, Fork, Label, Lengths, Op, Program};
use crate::budget::{self, Budget, StepLimit};

/// Reading so many bytes in a row takes about as long as one op.
const BYTES_PER_STEP: usize = 4;
/// What it costs to start a search.
const OPENING_STEPS: usize = 8;
const UNSET: u32 = u32::MAX;

/// For each group: where it last began, where it ended, and where it was opened most recently.
pub(super) type Slots = SmallVec<[u32; 32]>;

/// An op's label, and a position in the text.
type Place = (Label, usize);

struct Search<'a> {
    program: &'a Program,
    text: &'a [u8],
    tracks_groups: bool,
    slots: Slots,
    stack: SmallVec<[Undo; 16]>,
    /// A bit for each fork at each position. It is empty until the search has proved to be long.
    visited: Vec<u64>,
    steps: usize,
    /// The count of steps at which `visited` is made, and later that at which the search ends.
    next_review: usize,
    step_limit: usize,
}

/// What to do when the way that is being tried fails.
#[derive(Clone, Copy)]
enum Undo {
    /// Go on at the label from each of these positions, the last one first.
    Resume {
        label: Label,
        first: u32,
        last: u32,
    },
    /// Try the alternative with this index, of the switch at the label.
    Alternative {
        label: Label,
        at: u32,
        index: u32,
    },
    Restore {
        slot: u32,
        value: u32,
    },
}

/// The slots of the leftmost match. They are filled only if the caller `wants_groups`.
pub(super) fn search(
    program: &Program,
    text: &[u8],
    wants_groups: bool,
) -> Result<Option<Slots>, StepLimit> {
    let _budget = Budget::open();
    budget::spend(OPENING_STEPS + program.slots / BYTES_PER_STEP)?;
    u32::try_from(text.len() + 1).map_err(|_| StepLimit)?;
    let step_limit = budget::steps_left();
    let mut search = Search {
        program,
        text,
        tracks_groups: wants_groups || program.reads_groups,
        slots: smallvec![UNSET; program.slots],
        stack: SmallVec::new(),
        visited: Vec::new(),
        steps: 0,
        next_review: step_limit.min(256 + text.len()),
        step_limit,
    };
    let found = search.leftmost();
    budget::spend(search.steps)?;
    Ok(found?.then_some(search.slots))
}

impl Search<'_> {
    fn leftmost(&mut self) -> Result<bool, StepLimit> {
        if self.program.is_anchored {
            return Ok(self.run((0, 0), None)?.is_some());
        }
        let mut start = 0;
        while start <= self.text.len() {
            if let Some(first) = &self.program.first {
                let skipped =
                    self.text[start..].iter().take_while(|byte| !first.has(**byte)).count();
                self.steps += skipped / BYTES_PER_STEP;
                start += skipped;
            }
            if self.run((0, start), None)?.is_some() {
                return Ok(true);
            }
            start += 1;
        }
        Ok(false)
    }

    /// Returns where the match ends, which must be at `end` if that is given. A match leaves on the
    /// stack the ways that were not tried, and a miss leaves nothing.
    fn run(&mut self, mut place: Place, end: Option<usize>) -> Result<Option<usize>, StepLimit> {
        let base = self.stack.len();
        loop {
            self.steps += 1;
            if self.steps > self.next_review {
                self.review()?;
            }
            let next = match &self.program.ops[place.0 as usize] {
                Op::Match if end.is_none_or(|end| end == place.1) => return Ok(Some(place.1)),
                op => self.step(op, place)?,
            };
            let Some(next) = next.or_else(|| self.backtrack(base)) else { return Ok(None) };
            place = next;
        }
    }

    /// Returns where the search goes on, or `None` if this way fails.
    #[inline]
    fn step(&mut self, op: &Op, (label, at): Place) -> Result<Option<Place>, StepLimit> {
        let (text, next) = (self.text, label + 1);
        Ok(match op {
            Op::Byte(one, other) => {
                text.get(at).filter(|byte| *byte == one || *byte == other).map(|_| (next, at + 1))
            }
            Op::Exactly(set, count) => {
                let count = *count as usize;
                (self.scan(set, at, count) == count).then_some((next, at + count))
            }
            Op::UpTo(.., fork) | Op::Star(_, fork) | Op::Split(.., fork) | Op::Switch(_, fork)
                if !self.visit(*fork, at) =>
            {
                None
            }
            Op::UpTo(set, limit, _) => {
                let length = self.scan(set, at, *limit as usize);
                Some(self.take_longest(next, at, length))
            }
            Op::Star(set, fork) => {
                let length = self.scan_unvisited(set, at, *fork);
                Some(self.take_longest(next, at, length))
            }
            Op::Split(first, second, _) => {
                self.stack.push(Undo::Resume { label: *second, first: at as u32, last: at as u32 });
                Some((*first, at))
            }
            Op::Switch(..) => self.alternative(label, at, 0),
            Op::Jump(target) => Some((*target, at)),
            Op::OpenGroup(_) | Op::CloseGroup(_) if !self.tracks_groups => Some((next, at)),
            Op::OpenGroup(group) => {
                self.set(3 * group + 2, at as u32);
                Some((next, at))
            }
            Op::CloseGroup(group) => {
                self.set(3 * group, self.slots[3 * *group as usize + 2]);
                self.set(3 * group + 1, at as u32);
                Some((next, at))
            }
            Op::Mark(slot) => {
                self.set(*slot, at as u32);
                Some((next, at))
            }
            Op::LeaveIfStuck(slot, exit) => {
                Some((if self.slots[*slot as usize] as usize == at { *exit } else { next }, at))
            }
            Op::Assert(assertion) => holds(*assertion, text, at).then_some((next, at)),
            Op::Backreference { group, ignores_case } => {
                self.repeat_group(*group, *ignores_case, at).map(|end| (next, end))
            }
            Op::GroupIsSet(group) => group_in(&self.slots, *group as usize).map(|_| (next, at)),
            Op::Look(kind, lengths, then) => {
                self.look(*kind, **lengths, (next, at))?.then_some((*then, at))
            }
            Op::Atomic { then, otherwise } => match self.run_once((next, at), None)? {
                Some(end) => Some((*then, end)),
                None => otherwise.map(|label| (label, at)),
            },
            Op::Fail | Op::Match => None,
        })
    }

    /// Undoes the stack down to the next way that is left to try, but not below `base`.
    fn backtrack(&mut self, base: usize) -> Option<Place> {
        while self.stack.len() > base {
            self.steps += 1;
            let place = match self.stack.pop()? {
                Undo::Resume { label, first, last } => self.resume(label, first, last),
                Undo::Alternative { label, at, index } => {
                    self.alternative(label, at as usize, index)
                }
                Undo::Restore { slot, value } => {
                    self.slots[slot as usize] = value;
                    None
                }
            };
            if place.is_some() {
                return place;
            }
        }
        None
    }

    fn resume(&mut self, label: Label, first: u32, mut last: u32) -> Option<Place> {
        // As in `(.*)/`, a certain byte often has to follow, so other positions are passed over.
        if first < last
            && let [Op::Byte(one, other), ..] | [Op::CloseGroup(_), Op::Byte(one, other), ..] =
                &self.program.ops[label as usize..]
        {
            let candidates = &self.text[first as usize..=last as usize];
            let found = candidates.iter().rposition(|byte| byte == one || byte == other);
            self.steps += (candidates.len() - found.unwrap_or(0)) / BYTES_PER_STEP;
            last = first + found? as u32;
        }
        if first < last {
            self.stack.push(Undo::Resume { label, first, last: last - 1 });
        }
        Some((label, last as usize))
    }

    fn alternative(&mut self, label: Label, at: usize, index: u32) -> Option<Place> {
        let Op::Switch(switch, _) = &self.program.ops[label as usize] else { return None };
        let labels = &switch.by_byte[self.text.get(at).map_or(256, |byte| usize::from(*byte))];
        if index as usize + 1 < labels.len() {
            self.stack.push(Undo::Alternative { label, at: at as u32, index: index + 1 });
        }
        Some((*labels.get(index as usize)?, at))
    }

    fn take_longest(&mut self, label: Label, at: usize, length: usize) -> Place {
        if length > 0 {
            let (first, last) = (at as u32, (at + length - 1) as u32);
            self.stack.push(Undo::Resume { label, first, last });
        }
        (label, at + length)
    }

    /// How many bytes of the set follow, up to `limit`.
    fn scan(&mut self, set: &ByteSet, at: usize, limit: usize) -> usize {
        let length = self.text[at..].iter().take(limit).take_while(|byte| set.has(**byte)).count();
        self.steps += length / BYTES_PER_STEP;
        length
    }

    /// Like [`Self::scan`], but stops before a position from which this fork has already been
    /// tried.
    fn scan_unvisited(&mut self, set: &ByteSet, at: usize, fork: Fork) -> usize {
        if self.visited.is_empty() || fork.is_none() {
            return self.scan(set, at, usize::MAX);
        }
        let mut end = at;
        while self.text.get(end).is_some_and(|byte| set.has(*byte)) && self.visit(fork, end + 1) {
            end += 1;
        }
        self.steps += end - at;
        end - at
    }

    /// `false` if the search has been here before.
    #[inline]
    fn visit(&mut self, fork: Fork, at: usize) -> bool {
        let Some(fork) = fork.filter(|_| !self.visited.is_empty()) else { return true };
        let bit = fork as usize * (self.text.len() + 1) + at;
        let (word, mask) = (&mut self.visited[bit / 64], 1 << (bit % 64));
        let is_new = *word & mask == 0;
        *word |= mask;
        is_new
    }

    #[cold]
    fn review(&mut self) -> Result<(), StepLimit> {
        let left = self.step_limit.checked_sub(self.steps).ok_or(StepLimit)?;
        self.next_review = self.step_limit;
        // With a backreference, what follows from a place depends on the way that led to it.
        let words = (self.program.forks * (self.text.len() + 1)).div_ceil(64);
        if !self.program.reads_groups && words <= left / 2 {
            self.visited = vec![0; words];
            self.steps += words;
        }
        Ok(())
    }

    fn set(&mut self, slot: u32, value: u32) {
        let value = std::mem::replace(&mut self.slots[slot as usize], value);
        self.stack.push(Undo::Restore { slot, value });
    }

    /// Returns where the group's text ends, if it stands at `at` again.
    fn repeat_group(&mut self, group: u32, ignores_case: bool, at: usize) -> Option<usize> {
        let earlier = self.text.get(group_in(&self.slots, group as usize)?)?;
        let here = self.text.get(at..at + earlier.len())?;
        self.steps += earlier.len() / BYTES_PER_STEP;
        let is_same =
            if ignores_case { here.eq_ignore_ascii_case(earlier) } else { here == earlier };
        is_same.then_some(at + earlier.len())
    }

    fn look(&mut self, kind: LookAround, lengths: Lengths, body: Place) -> Result<bool, StepLimit> {
        let (label, at) = body;
        let mut is_found = false;
        if matches!(kind, LookAround::LookAhead | LookAround::LookAheadNeg) {
            is_found = self.run_once(body, None)?.is_some();
        } else {
            for length in lengths.0..=lengths.1.min(at) {
                is_found = self.run_once((label, at - length), Some(at))?.is_some();
                if is_found {
                    break;
                }
            }
        }
        Ok(is_found == matches!(kind, LookAround::LookAhead | LookAround::LookBehind))
    }

    /// [`Self::run`], which keeps the groups of its match but forgets its other ways.
    fn run_once(&mut self, place: Place, end: Option<usize>) -> Result<Option<usize>, StepLimit> {
        let base = self.stack.len();
        let found = self.run(place, end)?;
        self.steps += self.stack.len() - base;
        let mut kept = base;
        for index in base..self.stack.len() {
            if matches!(self.stack[index], Undo::Restore { .. }) {
                self.stack.swap(kept, index);
                kept += 1;
            }
        }
        self.stack.truncate(kept);
        Ok(found)
    }
}

/// Where a group has matched, if it has.
pub(super) fn group_in(slots: &[u32], group: usize) -> Option<std::ops::Range<usize>> {
    match *slots.get(3 * group..3 * group + 2)? {
        [start, end] if end != UNSET => Some(start as usize..end as usize),
        _ => None,
    }
}

fn holds(assertion: Assertion, text: &[u8], at: usize) -> bool {
    let (before, after) = (text[..at].last(), text.get(at));
    let is_word =
        |byte: Option<&u8>| byte.is_some_and(|it| it.is_ascii_alphanumeric() || *it == b'_');
    match assertion {
        Assertion::StartText => before.is_none(),
        // `dialect` sees to it that these two are PCRE's `$` and `\z`.
        Assertion::EndText => matches!(text[at..], [] | [b'\n']),
        Assertion::EndTextIgnoreTrailingNewlines { .. } => after.is_none(),
        Assertion::StartLine { .. } | Assertion::StartLineOniguruma { .. } => {
            before.is_none_or(|byte| *byte == b'\n')
        }
        Assertion::EndLine { .. } => after.is_none_or(|byte| *byte == b'\n'),
        Assertion::WordBoundary => is_word(before) != is_word(after),
        Assertion::NotWordBoundary => is_word(before) == is_word(after),
        Assertion::LeftWordBoundary => !is_word(before) && is_word(after),
        Assertion::RightWordBoundary => is_word(before) && !is_word(after),
        Assertion::LeftWordHalfBoundary => !is_word(before),
        Assertion::RightWordHalfBoundary => !is_word(after),
    }
}
