//! The compiled form of an expression. `compile` writes it, and `search` runs it.

use fancy_regex::{Assertion, LookAround};

#[derive(Debug)]
pub(super) struct Program {
    pub ops: Box<[Op]>,
    /// Group 0, which is the whole match, is included.
    pub groups: usize,
    /// Each group has three slots, and each loop that could go round on the spot has one.
    pub slots: usize,
    /// How many [`Fork`]s there are.
    pub forks: usize,
    /// A backreference or a condition reads what a group has matched.
    pub reads_groups: bool,
    /// It has no lookaround, atomic group, backreference or condition.
    pub is_linear: bool,
    pub is_anchored: bool,
    /// The bytes that a match can start with. `None` if it can be empty.
    pub first: Option<ByteSet>,
}

/// An index into [`Program::ops`].
pub(super) type Label = u32;

/// The number of an op that has several ways to go on. A search need pass one only once at each
/// position, which is what makes it linear. Inside a lookaround that does not hold, so it is `None`.
pub(super) type Fork = Option<u32>;

#[derive(Debug)]
pub(super) enum Op {
    /// Either of two bytes, which are a letter's two cases or else the same.
    Byte(u8, u8),
    /// Exactly this many bytes of the set.
    Exactly(Box<ByteSet>, u32),
    /// As many bytes of the set as there are, up to a limit. Backtracking gives them back one by
    /// one.
    UpTo(Box<ByteSet>, u32, Fork),
    /// Like `UpTo`, without a limit.
    Star(Box<ByteSet>, Fork),
    /// Tries the first label, and then the second.
    Split(Label, Label, Fork),
    Switch(Box<Switch>, Fork),
    Jump(Label),
    OpenGroup(u32),
    CloseGroup(u32),
    /// Notes the position in a slot.
    Mark(u32),
    /// Leaves a loop if its last round, which began at the slot's position, took nothing.
    LeaveIfStuck(u32, Label),
    Assert(Assertion),
    Backreference {
        group: u32,
        ignores_case: bool,
    },
    /// The body follows, up to a `Match`. The search goes on at the label.
    Look(LookAround, Box<Lengths>, Label),
    /// The body follows, up to a `Match`. The search goes on at `then` if the body matches, and at
    /// `otherwise` if it does not.
    Atomic {
        then: Label,
        otherwise: Option<Label>,
    },
    /// Fails unless the group has matched.
    GroupIsSet(u32),
    Fail,
    Match,
}

/// The least and the most bytes that a part of an expression can take.
pub(super) type Lengths = (usize, usize);

/// A long list of alternatives, sorted by the byte that they can start with.
#[derive(Debug)]
pub(super) struct Switch {
    /// For each byte, and last for the end of the text, the alternatives to try in order.
    pub by_byte: Vec<Box<[Label]>>,
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct ByteSet([u64; 4]);

impl ByteSet {
    pub const ALL: Self = Self([u64::MAX; 4]);

    #[inline]
    pub fn has(&self, byte: u8) -> bool {
        self.0[usize::from(byte >> 6)] >> (byte & 63) & 1 == 1
    }

    pub fn without(mut self, byte: u8) -> Self {
        self.0[usize::from(byte >> 6)] &= !(1 << (byte & 63));
        self
    }

    pub fn union(self, other: Self) -> Self {
        Self(std::array::from_fn(|word| self.0[word] | other.0[word]))
    }
}

impl FromIterator<u8> for ByteSet {
    fn from_iter<Bytes: IntoIterator<Item = u8>>(bytes: Bytes) -> Self {
        let mut set = Self::default();
        bytes.into_iter().for_each(|byte| set.0[usize::from(byte >> 6)] |= 1 << (byte & 63));
        set
    }
}
