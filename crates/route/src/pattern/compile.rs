//! Turns the syntax tree of an expression into a [`Program`].

use fancy_regex::{Assertion, BacktrackingControlVerb, Expr};

use super::{
    program::{ByteSet, Fork, Label, Op, Program, Switch},
    shape::{self, Classes},
};

/// With this many alternatives, a table is quicker than trying each.
const LONG_LIST: usize = 8;
/// The parser's `hi` for a repetition without a limit.
const ENDLESS: usize = usize::MAX;

#[derive(Default)]
struct Compiler<'e> {
    ops: Vec<Op>,
    classes: Classes<'e>,
    groups: usize,
    last_group: usize,
    slots: usize,
    forks: u32,
    /// How many lookarounds and atomic groups are open.
    depth: usize,
    reads_groups: bool,
    has_inner_search: bool,
    /// In bytes.
    size: usize,
    size_limit: usize,
}

/// Also returns the memory that compiling used, in bytes, even if it failed.
pub(super) fn compile(tree: &Expr, size_limit: usize) -> (Result<Program, String>, usize) {
    let groups = 1 + shape::count_groups(tree);
    let mut compiler = Compiler { groups, slots: 3 * groups, size_limit, ..Compiler::default() };
    (compiler.whole(tree), compiler.size)
}

impl<'e> Compiler<'e> {
    fn whole(&mut self, tree: &'e Expr) -> Result<Program, String> {
        self.push(Op::OpenGroup(0))?;
        self.part(tree)?;
        self.push(Op::CloseGroup(0))?;
        self.push(Op::Match)?;
        let (first, can_be_empty) = self.classes.first(tree)?;
        Ok(Program {
            ops: std::mem::take(&mut self.ops).into(),
            groups: self.groups,
            slots: self.slots,
            forks: self.forks as usize,
            reads_groups: self.reads_groups,
            is_linear: !self.reads_groups && !self.has_inner_search,
            is_anchored: shape::is_anchored(tree),
            first: (!can_be_empty).then_some(first),
        })
    }

    fn part(&mut self, part: &'e Expr) -> Result<(), String> {
        // Even a part that makes no op counts, or repeating it could take for ever.
        self.grow(1)?;
        if let Some((bytes, ignores_case)) = shape::literal(part) {
            let mut pairs = bytes.iter().map(|byte| shape::cases(*byte, ignores_case));
            return pairs.try_for_each(|[one, other]| self.push(Op::Byte(one, other)));
        }
        if let Some(set) = self.classes.single(part)? {
            return self.push(Op::Exactly(set.into(), 1));
        }
        match part {
            Expr::Empty | Expr::KeepOut => Ok(()),
            Expr::Assertion(assertion) => self.push(Op::Assert(*assertion)),
            Expr::ContinueFromPreviousMatchEnd => self.push(Op::Assert(Assertion::StartText)),
            Expr::Concat(children) => children.iter().try_for_each(|child| self.part(child)),
            Expr::Alt(children) if children.len() >= LONG_LIST => self.switch(children),
            Expr::Alt(children) => self.alternatives(children),
            Expr::Group(child) => {
                self.last_group += 1;
                let group = self.last_group as u32;
                self.push(Op::OpenGroup(group))?;
                self.part(child)?;
                self.push(Op::CloseGroup(group))
            }
            Expr::Repeat { child, lo, hi, greedy } => self.repeat(child, *lo, *hi, *greedy),
            Expr::LookAround(child, kind) => {
                let head = self.inner_search(|this| this.part(child))?;
                self.ops[head] = Op::Look(*kind, shape::lengths(child).into(), self.here());
                Ok(())
            }
            Expr::AtomicGroup(child) => self.atomic(|this| this.part(child)),
            Expr::GeneralNewline { .. } => self.atomic(Self::line_break),
            Expr::Conditional { condition, true_branch, false_branch } => {
                let head = self.inner_search(|this| this.part(condition))?;
                let then = self.here();
                self.part(true_branch)?;
                let jump = self.reserve()?;
                self.ops[head] = Op::Atomic { then, otherwise: Some(self.here()) };
                self.part(false_branch)?;
                self.ops[jump] = Op::Jump(self.here());
                Ok(())
            }
            Expr::Backref { group, casei } => {
                let group = self.read_group(*group)?;
                self.push(Op::Backreference { group, ignores_case: *casei })
            }
            Expr::BackrefExistsCondition { group, relative_recursion_level: None } => {
                let group = self.read_group(*group)?;
                self.push(Op::GroupIsSet(group))
            }
            Expr::BacktrackingControlVerb(BacktrackingControlVerb::Fail) => self.push(Op::Fail),
            _ => Err("it names a group that it lacks, or has a form that is not supported".into()),
        }
    }

    fn alternatives(&mut self, children: &'e [Expr]) -> Result<(), String> {
        let Some((last, others)) = children.split_last() else { return Ok(()) };
        let mut jumps = Vec::new();
        for child in others {
            let split = self.reserve()?;
            self.part(child)?;
            jumps.push(self.reserve()?);
            self.ops[split] = self.split(split as Label + 1, self.here(), true);
        }
        self.part(last)?;
        self.land(jumps);
        Ok(())
    }

    fn switch(&mut self, children: &'e [Expr]) -> Result<(), String> {
        let (head, mut jumps) = (self.reserve()?, Vec::new());
        let mut by_byte = vec![Vec::new(); 257];
        self.grow(by_byte.len() * size_of::<Box<[Label]>>())?;
        for child in children {
            let (set, can_be_empty) = self.classes.first(child)?;
            for (index, labels) in by_byte.iter_mut().enumerate() {
                if can_be_empty || u8::try_from(index).is_ok_and(|byte| set.has(byte)) {
                    labels.push(self.here());
                    self.grow(size_of::<Label>())?;
                }
            }
            self.part(child)?;
            jumps.push(self.reserve()?);
        }
        let by_byte = by_byte.into_iter().map(Vec::into_boxed_slice).collect();
        self.ops[head] = Op::Switch(Box::new(Switch { by_byte }), self.fork());
        self.land(jumps);
        Ok(())
    }

    fn repeat(
        &mut self,
        child: &'e Expr,
        lo: usize,
        hi: usize,
        is_greedy: bool,
    ) -> Result<(), String> {
        if lo > hi {
            return Err("a repetition's minimum is above its maximum".into());
        }
        if let Some(set) = self.classes.single(child)?.filter(|_| is_greedy || lo == hi) {
            return self.repeat_set(set, lo, hi);
        }
        // Every copy of a group has the same number, and a group that is left out keeps its own.
        let before = self.last_group;
        let copy = |this: &mut Self| {
            this.last_group = before;
            this.part(child)
        };
        let (required, optional) = match hi {
            ENDLESS => (lo.saturating_sub(1), usize::from(lo == 0)),
            _ => (lo, hi - lo),
        };
        (0..required).try_for_each(|_| copy(self))?;
        let mut splits = Vec::new();
        for _ in 0..optional {
            splits.push(self.reserve()?);
            if hi != ENDLESS {
                copy(self)?;
            }
        }
        if hi == ENDLESS {
            self.last_group = before;
            self.once_or_more(child, is_greedy)?;
        }
        for split in splits {
            self.ops[split] = self.split(split as Label + 1, self.here(), is_greedy);
        }
        self.last_group = before + shape::count_groups(child);
        Ok(())
    }

    fn repeat_set(&mut self, set: ByteSet, lo: usize, hi: usize) -> Result<(), String> {
        let count = |count: usize| match u16::try_from(count) {
            Ok(count) => Ok(u32::from(count)),
            Err(_) => Err("a count is beyond the size limit of 65,535".to_owned()),
        };
        if lo > 0 {
            self.push(Op::Exactly(set.into(), count(lo)?))?;
        }
        let rest = match hi {
            ENDLESS => Op::Star(set.into(), self.fork()),
            _ if hi > lo => Op::UpTo(set.into(), count(hi - lo)?, self.fork()),
            _ => return Ok(()),
        };
        self.push(rest)
    }

    fn once_or_more(&mut self, child: &'e Expr, is_greedy: bool) -> Result<(), String> {
        let start = self.here();
        if self.classes.first(child)?.1 {
            let slot = self.slots as u32;
            self.slots += 1;
            self.push(Op::Mark(slot))?;
            self.part(child)?;
            self.push(Op::LeaveIfStuck(slot, self.here() + 2))?;
        } else {
            self.part(child)?;
        }
        let again = self.split(start, self.here() + 1, is_greedy);
        self.push(again)
    }

    /// Compiles `\R`, which matches any line break.
    fn line_break(&mut self) -> Result<(), String> {
        let start = self.here();
        self.push(Op::Split(start + 1, start + 4, None))?;
        self.push(Op::Byte(b'\r', b'\r'))?;
        self.push(Op::Byte(b'\n', b'\n'))?;
        self.push(Op::Jump(start + 5))?;
        self.push(Op::Exactly(Box::new((b'\n'..=b'\r').collect()), 1))
    }

    fn atomic(&mut self, body: impl FnOnce(&mut Self) -> Result<(), String>) -> Result<(), String> {
        let head = self.inner_search(body)?;
        self.ops[head] = Op::Atomic { then: self.here(), otherwise: None };
        Ok(())
    }

    /// Returns the place that is kept for the op that starts the search.
    fn inner_search(
        &mut self,
        body: impl FnOnce(&mut Self) -> Result<(), String>,
    ) -> Result<usize, String> {
        let head = self.reserve()?;
        (self.has_inner_search, self.depth) = (true, self.depth + 1);
        body(self)?;
        self.depth -= 1;
        self.push(Op::Match).map(|()| head)
    }

    fn read_group(&mut self, group: usize) -> Result<u32, String> {
        self.reads_groups = true;
        match (1..self.groups).contains(&group) {
            true => Ok(group as u32),
            false => Err(format!("it has no group {group}")),
        }
    }

    fn split(&mut self, more: Label, onward: Label, is_greedy: bool) -> Op {
        let (first, second) = if is_greedy { (more, onward) } else { (onward, more) };
        Op::Split(first, second, self.fork())
    }

    fn fork(&mut self) -> Fork {
        (self.depth == 0).then(|| {
            self.forks += 1;
            self.forks - 1
        })
    }

    /// Makes the reserved places jump to the next op.
    fn land(&mut self, jumps: Vec<usize>) {
        let here = self.here();
        jumps.into_iter().for_each(|jump| self.ops[jump] = Op::Jump(here));
    }

    /// Keeps a place for an op whose labels are not known yet.
    fn reserve(&mut self) -> Result<usize, String> {
        self.push(Op::Fail).map(|()| self.ops.len() - 1)
    }

    fn here(&self) -> Label {
        self.ops.len() as Label
    }

    fn push(&mut self, op: Op) -> Result<(), String> {
        let has_set = matches!(op, Op::Exactly(..) | Op::UpTo(..) | Op::Star(..));
        self.ops.push(op);
        self.grow(size_of::<Op>() + if has_set { size_of::<ByteSet>() } else { 0 })
    }

    fn grow(&mut self, bytes: usize) -> Result<(), String> {
        self.size += bytes;
        match self.size <= self.size_limit {
            true => Ok(()),
            false => Err(format!(
                "its compiled form is over the size limit of {} KiB",
                self.size_limit >> 10
            )),
        }
    }
}
