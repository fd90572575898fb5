//! Builds a [`Tree`] from the YAML parser's events, and resolves aliases and merge keys.
//!
//! Size, depth and the expansion of aliases are limited, so that no file can exhaust the memory or
//! the stack.

use std::{collections::HashMap, ops::Range};

use granit_parser::{Event, Marker, Options, Parser, ScalarStyle, ScanError, Tag};
use serde::de::IgnoredAny;

use super::{
    SyntaxError, Text, Tree, hint,
    tree::{Node, NodeId, Nodes, Quotes, Shape, Slot},
};

/// The largest file that is read. It keeps every offset within 32 bits.
pub const MAX_BYTES: usize = 1 << 30;
/// Code that reads the tree is recursive, so deeper nesting could overflow the stack.
const MAX_DEPTH: usize = 100;
/// Aliases may expand a file by this many bytes, plus `ALIAS_FACTOR` times the file's size.
const ALIAS_ALLOWANCE: usize = 32 << 20;
const ALIAS_FACTOR: usize = 32;
/// The bytes that each node counts for in that limit, on top of its text.
const NODE_COST: usize = 16;

impl Tree {
    /// Decodes a file's bytes as text, and parses all its YAML or JSON documents.
    pub fn parse(bytes: &[u8]) -> Result<Self, SyntaxError> {
        let text = Text::decode(bytes);
        match build(&text) {
            Ok(nodes) => Ok(Self { text, nodes }),
            Err(BuildError { message, help, offset }) => {
                Err(SyntaxError { message, help, text: Box::new(text), offset })
            }
        }
    }
}

/// A [`SyntaxError`] that does not own the file's text yet.
struct BuildError {
    message: String,
    help: Option<&'static str>,
    offset: usize,
}

fn build(text: &Text) -> Result<Nodes, BuildError> {
    let content = text.as_str();
    if content.len() > MAX_BYTES {
        return Err(error_at(
            0,
            "the file is larger than 1 GiB",
            Some("split it into several files"),
        ));
    }
    // The parser would take a NUL for the end of the file, and silently drop the rest.
    if let Some(offset) = content.find('\0') {
        let message =
            "a NUL character: the file is binary, UTF-32, or UTF-16 without a byte order mark";
        return Err(error_at(offset, message, Some(SAVE_AS_UTF8)));
    }
    if let Some(encoding) = text.violated_encoding {
        let offset = content.find(char::REPLACEMENT_CHARACTER).unwrap_or(0);
        let message = format!("the file has bytes that are not valid {encoding}");
        return Err(error_at(offset, &message, Some(SAVE_AS_UTF8)));
    }
    let mut builder = Builder {
        text: content,
        nodes: Nodes::default(),
        open: Vec::new(),
        pending: Vec::new(),
        anchors: HashMap::new(),
        alias_budget: ALIAS_ALLOWANCE.saturating_add(content.len().saturating_mul(ALIAS_FACTOR)),
    };
    for stream in streams(content) {
        builder.read(stream)?;
    }
    builder.nodes.slots.shrink_to_fit();
    builder.nodes.children.shrink_to_fit();
    Ok(builder.nodes)
}

const SAVE_AS_UTF8: &str = "save the file as UTF-8";

/// Splits the text into parts to parse separately. JSON objects may follow one another with no
/// `---` between them, which the YAML parser would refuse.
fn streams(text: &str) -> Vec<Range<usize>> {
    let mut streams = Vec::new();
    let mut start = 0;
    let is_object = |offset: usize| text[offset..].trim_start().starts_with('{');
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>();
    while is_object(start) && matches!(values.next(), Some(Ok(_))) {
        let end = values.byte_offset();
        if !is_object(end) {
            break;
        }
        streams.push(start..end);
        start = end;
    }
    streams.push(start..text.len());
    streams
}

struct Builder<'t> {
    text: &'t str,
    nodes: Nodes,
    open: Vec<Collection>,
    /// The children of all open collections.
    pending: Vec<NodeId>,
    anchors: HashMap<usize, Built>,
    alias_budget: usize,
}

struct Collection {
    start: usize,
    anchor: usize,
    first_child: usize,
    cost: usize,
    depth: usize,
}

/// A finished node, and how big and deep it is with its aliases written out.
#[derive(Clone, Copy)]
struct Built {
    id: NodeId,
    cost: usize,
    depth: usize,
}

impl Builder<'_> {
    fn read(&mut self, stream: Range<usize>) -> Result<(), BuildError> {
        let mut options = Options::default();
        options.emit_comments = false;
        options.block_scalar_eof_without_line_feed = true;
        let text = self.text;
        let offset = |marker: &Marker| {
            text.floor_char_boundary(stream.start + marker.byte_offset().unwrap_or(marker.index()))
        };
        for event in Parser::new_from_str_with_options(&text[stream.clone()], options) {
            let (event, span) =
                event.map_err(|error| self.explain(&error, offset(error.marker())))?;
            let span = offset(&span.start)..offset(&span.end);
            match event {
                Event::Scalar { value, style, anchor_id, tag, .. } => {
                    let built = self.scalar(&value, style, tag.as_deref(), span);
                    self.attach(built, anchor_id);
                }
                Event::SequenceStart { anchor_id, .. } | Event::MappingStart { anchor_id, .. } => {
                    self.check_depth(1, span.start)?;
                    self.open.push(Collection {
                        start: span.start,
                        anchor: anchor_id,
                        first_child: self.pending.len(),
                        cost: NODE_COST,
                        depth: 1,
                    });
                }
                Event::SequenceEnd { .. } => self.close(Shape::Sequence, span.end)?,
                Event::MappingEnd { .. } => self.close(Shape::Mapping, span.end)?,
                Event::Alias { anchor_id, .. } => self.alias(anchor_id, span.start)?,
                _ => {}
            }
        }
        Ok(())
    }

    fn scalar(
        &mut self,
        value: &str,
        style: ScalarStyle,
        tag: Option<&Tag>,
        span: Range<usize>,
    ) -> Built {
        // The parser spells an omitted value as `~`.
        let value = if span.is_empty() && value == "~" { "" } else { value };
        let typed = match tag {
            Some(tag) => matches!(tag.core_suffix(), Some("int" | "float" | "bool" | "null")),
            None => matches!(style, ScalarStyle::Plain { .. }),
        };
        let quotes = match style {
            ScalarStyle::SingleQuoted { .. } => Quotes::Single,
            ScalarStyle::DoubleQuoted { .. } => Quotes::Double,
            _ => Quotes::None,
        };
        let start = span.start + usize::from(quotes != Quotes::None);
        let mut content = start..start + value.len();
        let verbatim = self.text.get(content.clone()) == Some(value);
        if !verbatim {
            content = self.nodes.unescaped.len()..self.nodes.unescaped.len() + value.len();
            self.nodes.unescaped.push_str(value);
        }
        let id = self.push(Shape::Scalar { typed, verbatim, quotes }, span, content);
        Built { id, cost: NODE_COST + value.len(), depth: 0 }
    }

    fn alias(&mut self, anchor: usize, offset: usize) -> Result<(), BuildError> {
        let Some(&built) = self.anchors.get(&anchor) else {
            return Err(error_at(offset, "this alias refers to a value that contains it", None));
        };
        self.check_depth(built.depth, offset)?;
        self.alias_budget = (self.alias_budget.checked_sub(built.cost)).ok_or_else(|| {
            error_at(offset, "aliases expand to far more than the file's size", None)
        })?;
        self.attach(built, 0);
        Ok(())
    }

    fn close(&mut self, shape: Shape, end: usize) -> Result<(), BuildError> {
        let Some(Collection { start, anchor, first_child, cost, depth }) = self.open.pop() else {
            return Ok(());
        };
        let mut children = self.pending.split_off(first_child);
        if shape == Shape::Mapping {
            children = self.resolve_keys(children.as_chunks().0)?.into_flattened();
        }
        let content = self.nodes.children.len()..self.nodes.children.len() + children.len();
        self.nodes.children.extend(children);
        let id = self.push(shape, start..end, content);
        self.attach(Built { id, cost, depth }, anchor);
        Ok(())
    }

    /// Sorts a mapping's entries, applies its merge keys and leaves one entry for each key.
    fn resolve_keys(&mut self, written: &[[NodeId; 2]]) -> Result<Vec<[NodeId; 2]>, BuildError> {
        // Both lists are in order of precedence. Among the mapping's own entries the last wins, and
        // among merged entries the first wins. Own entries win over merged ones.
        let mut own = Vec::with_capacity(written.len());
        let mut merged = Vec::new();
        for &[key, value] in written.iter().rev() {
            let (key, value) = (self.node(key), self.node(value));
            match key.text() {
                None => {
                    let offset = key.span().start;
                    return Err(error_at(
                        offset,
                        "a key must be text",
                        hint::for_place(self.text, offset),
                    ));
                }
                Some("<<") if key.source() == "<<" => merge(value, &mut merged)?,
                Some(name) => own.push((name, [key.id(), value.id()], true)),
            }
        }
        own.extend(merged.into_iter().map(|(name, entry)| (name, entry, false)));
        own.sort_by_key(|(name, ..)| *name);
        let mut repeated = Vec::new();
        own.dedup_by(|(name, _, is_own), (kept_name, [kept_key, _], _)| {
            if name == kept_name && *is_own {
                repeated.push(*kept_key);
            }
            name == kept_name
        });
        let entries = own.into_iter().map(|(_, entry, _)| entry).collect();
        for NodeId(key) in repeated {
            self.nodes.slots[key as usize].repeated = true;
        }
        Ok(entries)
    }

    fn attach(&mut self, built: Built, anchor: usize) {
        if anchor != 0 {
            self.anchors.insert(anchor, built);
        }
        let Some(parent) = self.open.last_mut() else {
            self.nodes.roots.push(built.id);
            self.anchors = HashMap::new();
            return;
        };
        parent.cost = parent.cost.saturating_add(built.cost);
        parent.depth = parent.depth.max(built.depth + 1);
        self.pending.push(built.id);
    }

    fn push(&mut self, shape: Shape, span: Range<usize>, content: Range<usize>) -> NodeId {
        let narrow = |range: Range<usize>| range.start as u32..range.end.max(range.start) as u32;
        let (span, content) = (narrow(span), narrow(content));
        self.nodes.slots.push(Slot { span, content, shape, repeated: false });
        NodeId(self.nodes.slots.len() as u32 - 1)
    }

    fn node(&self, id: NodeId) -> Node<'_> {
        self.nodes.node(self.text, id)
    }

    fn check_depth(&self, added: usize, offset: usize) -> Result<(), BuildError> {
        if self.open.len() + added > MAX_DEPTH {
            return Err(error_at(offset, &format!("values nest more than {MAX_DEPTH} deep"), None));
        }
        Ok(())
    }

    fn explain(&self, error: &ScanError, offset: usize) -> BuildError {
        let help = hint::for_place(self.text, offset).or(hint::for_error(error.kind()));
        error_at(offset, &error.info(), help)
    }
}

fn merge<'t>(value: Node<'t>, into: &mut Vec<(&'t str, [NodeId; 2])>) -> Result<(), BuildError> {
    let sources = if value.is_sequence() { value.items().collect() } else { vec![value] };
    for source in sources {
        if !source.is_mapping() {
            return Err(error_at(source.span().start, "`<<` can only merge mappings", None));
        }
        let entries = source.entries();
        into.extend(entries.filter_map(|(key, value)| Some((key.text()?, [key.id(), value.id()]))));
    }
    Ok(())
}

fn error_at(offset: usize, message: &str, help: Option<&'static str>) -> BuildError {
    BuildError { message: message.to_owned(), help, offset }
}
