//! Findings as people and scripts see them, with their place in a file.

use std::{borrow::Cow, fmt, ops::Range};

use annotate_snippets::{AnnotationKind, Group, Level, Origin, Renderer, Snippet};
use foldhash::HashMap;
use serde::{Serialize, Serializer, ser::SerializeStruct};

use crate::{
    Diagnostic, FieldPath, Name, ObjectRef, Severity,
    yaml::{Position, Text},
};

/// How many bytes of a line are quoted. A place further along, as in minified JSON, is only named.
const EXCERPT_LENGTH: usize = 400;

/// Up to this many alike warnings are each shown. More are folded into one.
const UNFOLDED_REPEATS: usize = 3;

/// A [`Diagnostic`] with its place, or a finding about a file as a whole.
///
/// `Display` gives one line for logs, [`Report::render`] a compiler's layout, `Serialize` JSON.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Report {
    pub severity: Severity,
    pub message: String,
    pub help: Option<String>,
    pub object: Option<ObjectRef>,
    pub field: FieldPath,
    pub file: Option<Name>,
    pub position: Option<Position>,
    excerpt: Option<Excerpt>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Excerpt {
    line: String,
    marked: Range<usize>,
}

impl Report {
    /// A finding about no file and no object, such as one about a flag.
    pub fn new(severity: Severity, message: impl Into<String>) -> Self {
        Self {
            severity,
            message: message.into(),
            help: None,
            object: None,
            field: FieldPath::default(),
            file: None,
            position: None,
            excerpt: None,
        }
    }

    pub fn about_file(severity: Severity, file: Name, message: impl Into<String>) -> Self {
        Self { file: Some(file), ..Self::new(severity, message) }
    }

    #[must_use]
    pub fn with_help(self, help: impl Into<String>) -> Self {
        Self { help: Some(help.into()), ..self }
    }

    /// Points at `span` of `text`, and quotes its first line.
    #[must_use]
    pub fn at(self, text: &Text, span: Range<usize>) -> Self {
        let content = text.as_str();
        let start = content.floor_char_boundary(span.start);
        let line = text.line_around(start);
        let cut = content.floor_char_boundary(line.start + EXCERPT_LENGTH).min(line.end);
        let excerpt = (start <= cut).then(|| {
            let end = content.floor_char_boundary(span.end).clamp(start, cut);
            let marked = start - line.start..end - line.start;
            Excerpt { line: content[line.start..cut].to_owned(), marked }
        });
        Self { position: Some(text.position(start)), excerpt, ..self }
    }

    /// Keeps the position, but quotes nothing from the file.
    #[must_use]
    pub fn without_excerpt(self) -> Self {
        Self { excerpt: None, ..self }
    }

    /// Replaces each large group of alike warnings with its first, which says how many there are.
    /// A dump of a cluster can have the same one for every pod. Errors are all kept.
    pub fn fold<'r>(reports: impl IntoIterator<Item = &'r Self>) -> Vec<Cow<'r, Self>> {
        let likeness = |report: &'r Self| {
            let kind = report.object.as_ref().map(|object| object.kind);
            (report.severity, kind, report.field.without_indexes(), &report.message)
        };
        let reports = Vec::from_iter(reports);
        let mut counts = HashMap::<_, usize>::default();
        reports.iter().for_each(|report| *counts.entry(likeness(report)).or_default() += 1);
        let shown = |report: &'r Self| {
            let count = counts.get_mut(&likeness(report))?;
            if report.severity == Severity::Error || (1..=UNFOLDED_REPEATS).contains(count) {
                return Some(Cow::Borrowed(report));
            }
            let others = std::mem::take(count).checked_sub(1)?;
            let message = format!("{} (here and in {others} more places)", report.message);
            Some(Cow::Owned(Self { message, ..report.clone() }))
        };
        reports.into_iter().filter_map(shown).collect()
    }

    /// Lays the report out as a compiler would, with ANSI colours if `styled`.
    pub fn render(&self, styled: bool) -> String {
        let level = match self.severity {
            Severity::Error => Level::ERROR,
            Severity::Warning => Level::WARNING,
            Severity::Note => Level::NOTE,
        };
        let mut group = Group::with_title(level.primary_title(printable(&self.message)));
        let file = self.file.as_deref().map(printable);
        match (file, self.position, &self.excerpt) {
            (Some(file), Some(position), Some(Excerpt { line, marked, .. })) => {
                let [before, inside, after] =
                    [&line[..marked.start], &line[marked.clone()], &line[marked.end..]].map(masked);
                let mark = AnnotationKind::Primary.span(before.len()..before.len() + inside.len());
                let snippet = Snippet::source(before + &inside + &after + "\n");
                group =
                    group.element(snippet.path(file).line_start(position.line).annotation(mark));
            }
            (Some(file), Some(Position { line, column }), None) => {
                group = group.element(Origin::path(file).line(line).char_column(column));
            }
            (Some(file), None, _) => group = group.element(Origin::path(file)),
            (None, ..) => {}
        }
        if let Some(subject) = self.subject() {
            group = group.element(Level::NOTE.message(format!("in {}", printable(&subject))));
        }
        if let Some(help) = &self.help {
            group = group.element(Level::HELP.message(printable(help)));
        }
        let renderer = if styled { Renderer::styled() } else { Renderer::plain() };
        renderer.render(&[group])
    }

    fn subject(&self) -> Option<String> {
        let object = self.object.as_ref()?;
        Some(match self.field.segments() {
            [] => object.to_string(),
            _ => format!("{object}, {}", self.field),
        })
    }
}

/// For an object that came from no file.
impl From<Diagnostic> for Report {
    fn from(diagnostic: Diagnostic) -> Self {
        let Diagnostic { object, field, severity, message, help, within, .. } = diagnostic;
        let message = match within {
            Some((line, column)) => format!("line {line}, column {column}: {message}"),
            None => message,
        };
        let object = Some(object);
        Self { severity, message, help, object, field, file: None, position: None, excerpt: None }
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let place = self.file.as_ref().map(|file| match self.position {
            Some(Position { line, column }) => format!("{file}:{line}:{column}"),
            None => file.to_string(),
        });
        for prefix in [place, self.subject()].iter().flatten() {
            write!(f, "{}: ", printable(prefix))?;
        }
        f.write_str(&printable(&self.message))?;
        self.help.iter().try_for_each(|help| write!(f, " ({})", printable(help)))
    }
}

/// Every key is always there, null where it does not apply.
impl Serialize for Report {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let key = self.object.as_ref().map(|object| &object.key);
        let namespace = key.map(|key| &key.namespace).filter(|namespace| !namespace.is_empty());
        let field = (!self.field.segments().is_empty()).then(|| self.field.to_string());
        let mut report = serializer.serialize_struct("Report", 10)?;
        report.serialize_field("severity", &self.severity)?;
        report.serialize_field("message", &self.message)?;
        report.serialize_field("help", &self.help)?;
        report.serialize_field("kind", &self.object.as_ref().map(|object| object.kind))?;
        report.serialize_field("namespace", &namespace)?;
        report.serialize_field("name", &key.map(|key| &key.name))?;
        report.serialize_field("field", &field)?;
        report.serialize_field("file", &self.file)?;
        report.serialize_field("line", &self.position.map(|position| position.line))?;
        report.serialize_field("column", &self.position.map(|position| position.column))?;
        report.end()
    }
}

/// Escapes what would let a user's text forge a log line or steer a terminal.
pub fn printable(text: &str) -> Cow<'_, str> {
    if !text.contains(steers) {
        return text.into();
    }
    let escape = |c: char| if steers(c) { c.escape_default().to_string() } else { c.to_string() };
    text.chars().map(escape).collect()
}

/// Like [`printable`], but one character for one, so that columns hold.
fn masked(text: &str) -> String {
    let mask = |c: char| if steers(c) && c != '\t' { char::REPLACEMENT_CHARACTER } else { c };
    text.chars().map(mask).collect()
}

fn steers(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202E}' | '\u{2066}'..='\u{2069}')
}
