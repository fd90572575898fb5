//! The parsed documents of one file. The nodes are stored in flat arrays and point into the file's
//! text, which keeps the tree of a large cluster dump small.

use std::ops::Range;

use super::{Scalar, Text};

/// Parsed documents. Aliases and merge keys are resolved, and share the nodes they refer to.
pub struct Tree {
    pub(super) text: Text,
    pub(super) nodes: Nodes,
}

/// A value in a [`Tree`].
#[derive(Clone, Copy)]
pub struct Node<'t> {
    text: &'t str,
    nodes: &'t Nodes,
    id: NodeId,
}

/// Names a node without borrowing its tree.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct NodeId(pub(super) u32);

impl Tree {
    pub fn text(&self) -> &Text {
        &self.text
    }

    /// The documents that hold more than comments.
    pub fn documents(&self) -> impl Iterator<Item = Node<'_>> {
        self.nodes.roots.iter().map(|id| self.node(*id)).filter(|node| !node.is_null())
    }

    /// Looks up a node by its ID, which must come from this tree.
    pub(crate) fn node(&self, id: NodeId) -> Node<'_> {
        self.nodes.node(self.text.as_str(), id)
    }
}

impl<'t> Node<'t> {
    pub fn id(self) -> NodeId {
        self.id
    }

    /// Where the value is written, in bytes.
    pub fn span(self) -> Range<usize> {
        widen(&self.slot().span)
    }

    pub fn is_mapping(self) -> bool {
        self.slot().shape == Shape::Mapping
    }

    pub fn is_sequence(self) -> bool {
        self.slot().shape == Shape::Sequence
    }

    pub fn is_null(self) -> bool {
        self.scalar() == Some(Scalar::Null)
    }

    /// A scalar's characters, whatever type they spell.
    pub fn text(self) -> Option<&'t str> {
        let slot = self.slot();
        match slot.shape {
            Shape::Scalar { verbatim: true, .. } => self.text.get(widen(&slot.content)),
            Shape::Scalar { .. } => self.nodes.unescaped.get(widen(&slot.content)),
            Shape::Sequence | Shape::Mapping => None,
        }
    }

    pub fn scalar(self) -> Option<Scalar<'t>> {
        match self.slot().shape {
            Shape::Scalar { typed: true, .. } => self.text().map(Scalar::resolve),
            _ => self.text().map(Scalar::Text),
        }
    }

    /// A sequence's items. Any other value has none.
    pub fn items(self) -> impl ExactSizeIterator<Item = Self> {
        self.children(Shape::Sequence).iter().map(move |id| self.to(*id))
    }

    pub fn item(self, index: usize) -> Option<Self> {
        self.children(Shape::Sequence).get(index).map(|id| self.to(*id))
    }

    /// A mapping's keys and values, sorted by key. Any other value has none.
    pub fn entries(self) -> impl ExactSizeIterator<Item = (Self, Self)> {
        self.pairs().iter().map(move |[key, value]| (self.to(*key), self.to(*value)))
    }

    pub fn entry(self, name: &str) -> Option<(Self, Self)> {
        let pairs = self.pairs();
        let found = pairs.binary_search_by_key(&Some(name), |[key, _]| self.to(*key).text());
        let [key, value] = pairs[found.ok()?];
        Some((self.to(key), self.to(value)))
    }

    pub fn get(self, name: &str) -> Option<Self> {
        self.entry(name).map(|(_, value)| value)
    }

    /// Whether this key replaced an equal one earlier in its mapping.
    pub fn is_repeated_key(self) -> bool {
        self.slot().repeated
    }

    /// The value as it stands in the file, with its quotes and escapes.
    pub(super) fn source(self) -> &'t str {
        self.text.get(self.span()).unwrap_or_default()
    }

    pub(super) fn slot(self) -> &'t Slot {
        &self.nodes.slots[self.id.0 as usize]
    }

    fn to(self, id: NodeId) -> Self {
        Self { id, ..self }
    }

    fn pairs(self) -> &'t [[NodeId; 2]] {
        self.children(Shape::Mapping).as_chunks().0
    }

    fn children(self, shape: Shape) -> &'t [NodeId] {
        let slot = self.slot();
        if slot.shape == shape { &self.nodes.children[widen(&slot.content)] } else { &[] }
    }
}

/// The storage of a tree. No node has an allocation of its own.
#[derive(Default)]
pub(super) struct Nodes {
    pub slots: Vec<Slot>,
    /// The items of every sequence, and the alternating keys and values of every mapping.
    pub children: Vec<NodeId>,
    /// The scalars whose characters differ from their source.
    pub unescaped: String,
    pub roots: Vec<NodeId>,
}

impl Nodes {
    pub fn node<'t>(&'t self, text: &'t str, id: NodeId) -> Node<'t> {
        Node { text, nodes: self, id }
    }
}

pub(super) struct Slot {
    pub span: Range<u32>,
    /// A range of the text, of `unescaped` or of `children`, as the shape says.
    pub content: Range<u32>,
    pub shape: Shape,
    pub repeated: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Shape {
    Scalar {
        /// The scalar is unquoted or tagged, so it may stand for a number, a boolean or null.
        typed: bool,
        /// The value is exactly its text in the file. Otherwise it is stored in `unescaped`.
        verbatim: bool,
        quotes: Quotes,
    },
    Sequence,
    Mapping,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Quotes {
    None,
    Single,
    Double,
}

fn widen(range: &Range<u32>) -> Range<usize> {
    range.start as usize..range.end as usize
}
