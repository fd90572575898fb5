//! Parses `service-match` and `service-weight`. They look like YAML but are not, since keys may
//! repeat.

use std::fmt;

use lodesman_objects::Name;
use lodesman_route::{
    condition::{Condition, RequestValue, StickyBy, Test},
    pattern::{Case, Pattern, Room},
    request::header_name,
};

use crate::shared::report::did_you_mean;

const MAX_WEIGHT: u64 = 1_000_000;
const MAX_ENTRIES: usize = 1_000;

/// Line and column in characters, from 1.
pub(crate) type Position = (u32, u32);

/// The entries of one annotation. Parsing goes on after a bad entry, so the good ones still count.
#[derive(Clone, Debug)]
pub(crate) struct Entries<T> {
    pub valid: Vec<Entry<T>>,
    pub broken: Vec<BrokenEntry>,
}

#[derive(Clone, Debug)]
pub(crate) struct Entry<T> {
    pub service: Name,
    pub value: T,
    pub position: Position,
}

/// An entry that does not parse, or that names an unknown Service.
#[derive(Clone, Debug)]
pub(crate) struct BrokenEntry {
    /// The words in the entry that could be the name of its Service.
    pub names: Vec<Name>,
    pub position: Position,
    pub message: String,
    pub meant: Meant,
    /// The weight that it asks for, if only its name is wrong.
    pub asked: Option<u64>,
}

/// Which Service a broken entry was written for. `Rules::held_against` works it out.
#[derive(Clone, Debug)]
pub(crate) enum Meant {
    /// The Services among its `names`.
    AsNamed,
    Member(Name),
    /// One of the Services that share a path with any of these.
    OneOf(Vec<Name>),
    Anybody,
}

impl BrokenEntry {
    pub fn new(names: Vec<Name>, position: Position, message: String) -> Self {
        Self { names, position, message, meant: Meant::AsNamed, asked: None }
    }

    /// Whether it is known to be for this Service.
    pub fn is_for(&self, service: &Name) -> bool {
        self.names.contains(service) || matches!(&self.meant, Meant::Member(it) if it == service)
    }

    /// Whether it may be meant for a Service in this group, though we can't tell which.
    pub fn is_astray_in(&self, group: &[&Name]) -> bool {
        match &self.meant {
            Meant::AsNamed | Meant::Member(_) => false,
            Meant::OneOf(members) => members.iter().any(|member| group.contains(&member)),
            Meant::Anybody => true,
        }
    }
}

impl fmt::Display for BrokenEntry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (line, column) = self.position;
        write!(f, "line {line}, column {column}: {}", self.message)
    }
}

impl<T> Default for Entries<T> {
    fn default() -> Self {
        Self { valid: Vec::new(), broken: Vec::new() }
    }
}

impl<T> Entries<T> {
    pub fn is_empty(&self) -> bool {
        self.valid.is_empty() && self.broken.is_empty()
    }

    /// Whether the Service has an entry, good or broken.
    pub fn mentions(&self, service: &Name) -> bool {
        self.valid.iter().any(|entry| entry.service == *service)
            || self.broken.iter().any(|entry| entry.is_for(service))
    }
}

pub(crate) fn matches(text: &str) -> Entries<Condition> {
    let _room = Room::open();
    entries(text, |line| line.condition())
}

/// Parses `lodesman/canary-match`, whose rules name no Service. It stops at the first error.
pub(crate) fn testers(text: &str) -> Result<Vec<Condition>, (Position, String)> {
    let (_room, mut rules) = (Room::open(), Vec::new());
    for (number, text) in (1..).zip(text.lines()) {
        let mut line = Line { number, text, rest: text.trim_start() };
        while !line.rest.is_empty() && !line.rest.starts_with('#') {
            if rules.len() == MAX_ENTRIES {
                return Err((line.position(), format!("there are more than {MAX_ENTRIES} rules")));
            }
            let rule = line.condition().and_then(|rule| line.end_entry().map(|()| rule));
            rules.push(rule.map_err(|message| (line.position(), message))?);
        }
    }
    Ok(rules)
}

pub(crate) fn weights(text: &str) -> Entries<u64> {
    let mut entries = entries(text, |line| line.weight());
    let mut kept: Vec<Entry<u64>> = Vec::new();
    for entry in std::mem::take(&mut entries.valid) {
        match kept.iter().find(|earlier| earlier.service == entry.service) {
            None => kept.push(entry),
            Some(earlier) if earlier.value == entry.value => {}
            Some(earlier) => {
                let message =
                    format!("`{}` already has the weight {}", entry.service, earlier.value);
                entries.broken.push(BrokenEntry::new(vec![entry.service], entry.position, message));
            }
        }
    }
    Entries { valid: kept, ..entries }
}

pub(crate) fn sticky_by(text: &str) -> Result<StickyBy, String> {
    if text == "client-ip" {
        return Ok(StickyBy::ClientIp);
    }
    let mut line = Line { number: 1, text, rest: text };
    let source = line.source("`header`, `cookie`, `query` or `client-ip`")?;
    line.punctuation(')')?;
    line.rest.is_empty().then_some(StickyBy::Value(source)).ok_or_else(|| line.expected("no more"))
}

fn entries<T>(text: &str, value: impl Fn(&mut Line) -> Result<T, String>) -> Entries<T> {
    let mut entries = Entries::default();
    for (number, text) in (1..).zip(text.lines()) {
        let mut line = Line { number, text, rest: text.trim_start() };
        while !line.rest.is_empty() && !line.rest.starts_with('#') {
            let (start, position) = (line.rest, line.position());
            if entries.valid.len() + entries.broken.len() == MAX_ENTRIES {
                let message = format!("there are more than {MAX_ENTRIES} entries");
                entries.broken.push(BrokenEntry::new(Vec::new(), position, message));
                return entries;
            }
            match line.entry(&value) {
                Ok((service, value)) => entries.valid.push(Entry { service, value, position }),
                Err(message) => {
                    let position = line.position();
                    line.skip_to_next_entry();
                    let names = names_in(&start[..start.len() - line.rest.len()]);
                    entries.broken.push(BrokenEntry::new(names, position, message));
                }
            }
        }
    }
    entries
}

fn is_name_part(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '-' | '_' | '.')
}

/// The first word of a broken entry, and each word that a colon follows.
fn names_in(entry: &str) -> Vec<Name> {
    fn words(text: &str) -> impl DoubleEndedIterator<Item = &str> {
        text.split(|c| !is_name_part(c)).filter(|word| !word.is_empty())
    }
    let before_colons = entry.rsplit(':').skip(1).filter_map(|part| words(part).next_back());
    words(entry).take(1).chain(before_colons).map(Name::from).collect()
}

/// A parser for one line. After an error, `rest` starts at the place of the error.
struct Line<'t> {
    number: u32,
    text: &'t str,
    rest: &'t str,
}

impl<'t> Line<'t> {
    fn entry<T>(
        &mut self,
        value: impl Fn(&mut Self) -> Result<T, String>,
    ) -> Result<(Name, T), String> {
        let service = self.word();
        if service.is_empty() {
            return Err(self.expected("a Service's name"));
        }
        self.advance(service.len());
        self.punctuation(':')?;
        let value = value(self)?;
        self.end_entry()?;
        Ok((service.into(), value))
    }

    fn end_entry(&mut self) -> Result<(), String> {
        if !self.rest.is_empty() {
            self.punctuation(',').map_err(|_| self.expected("`,` or the end of the line"))?;
        }
        Ok(())
    }

    fn weight(&mut self) -> Result<u64, String> {
        let word = self.word();
        let weight = word.parse().ok().filter(|weight| *weight <= MAX_WEIGHT);
        let weight =
            weight.ok_or_else(|| self.expected(&format!("a weight from 0 to {MAX_WEIGHT}")))?;
        self.advance(word.len());
        Ok(weight)
    }

    fn condition(&mut self) -> Result<Condition, String> {
        let source = self.source("`header`, `cookie` or `query`")?;
        self.punctuation(',')?;
        let test = match self.rest.starts_with('/') {
            true => Test::Contains(self.regex()?.into()),
            false => Test::Equals(self.string("a \"value\" or a /regex/")?.into_bytes().into()),
        };
        self.punctuation(')')?;
        Ok(Condition { source, test, missing_is_empty: true })
    }

    /// Parses up to the end of the name, as in `header("name"`.
    fn source(&mut self, choices: &str) -> Result<RequestValue, String> {
        const KINDS: [&str; 3] = ["header", "cookie", "query"];
        let kind = self.word();
        if !KINDS.contains(&kind) {
            let hint = did_you_mean(kind, KINDS).map(|hint| format!("; {hint}"));
            return Err(self.expected(choices) + &hint.unwrap_or_default());
        }
        self.advance(kind.len());
        self.punctuation('(')?;
        let at_name = self.rest;
        let name = self.string("a name in double quotes")?;
        let source = match kind {
            _ if name.is_empty() => None,
            "header" => header_name(&name).map(RequestValue::Header),
            "cookie" => Some(RequestValue::Cookie(name.as_str().into())),
            _ => Some(RequestValue::Query(name.as_str().into())),
        };
        let Some(source) = source else {
            self.rest = at_name;
            return Err(format!("{name:?} is not a valid {kind} name"));
        };
        Ok(source)
    }

    fn string(&mut self, what: &str) -> Result<String, String> {
        let inside = self.rest.strip_prefix('"').ok_or_else(|| self.expected(what))?;
        let mut value = String::new();
        let mut characters = inside.char_indices();
        while let Some((offset, c)) = characters.next() {
            match c {
                '"' => {
                    self.advance(offset + 2);
                    return Ok(value);
                }
                '\\' => match characters.next() {
                    Some((_, escaped @ ('"' | '\\'))) => value.push(escaped),
                    _ => {
                        self.rest = &inside[offset..];
                        return Err(r#"a string's only escapes are \" and \\"#.into());
                    }
                },
                _ => value.push(c),
            }
        }
        Err("this string is never closed".into())
    }

    fn regex(&mut self) -> Result<Pattern, String> {
        let inside = &self.rest[1..];
        let mut characters = inside.char_indices();
        while let Some((offset, c)) = characters.next() {
            if c == '\\' {
                characters.next();
            } else if c == '/' && inside[offset + 1..].trim_start().starts_with(')') {
                let pattern = Pattern::new(&inside[..offset], Case::Sensitive)
                    .map_err(|cause| format!("this regular expression is invalid: {cause}"))?;
                self.advance(offset + 2);
                return Ok(pattern);
            }
        }
        Err("this regular expression never ends in `/)`".into())
    }

    fn punctuation(&mut self, wanted: char) -> Result<(), String> {
        let after = self.rest.strip_prefix(wanted);
        self.rest = after.ok_or_else(|| self.expected(&format!("`{wanted}`")))?.trim_start();
        Ok(())
    }

    /// Quotes and parentheses may be unbalanced after an error, so this looks for the next `,
    /// name:`.
    fn skip_to_next_entry(&mut self) {
        let mut after_commas =
            self.rest.match_indices(',').map(|(at, _)| self.rest[at + 1..].trim_start());
        let next = after_commas.find(|text| {
            let after_name = text.trim_start_matches(is_name_part);
            after_name.len() < text.len() && after_name.trim_start().starts_with(':')
        });
        self.rest = next.unwrap_or_default();
    }

    fn word(&self) -> &'t str {
        &self.rest[..self.rest.len() - self.rest.trim_start_matches(is_name_part).len()]
    }

    fn advance(&mut self, bytes: usize) {
        self.rest = self.rest[bytes..].trim_start();
    }

    fn position(&self) -> Position {
        let before = &self.text[..self.text.len() - self.rest.len()];
        (self.number, before.chars().count() as u32 + 1)
    }

    fn expected(&self, what: &str) -> String {
        match (self.word(), self.rest.chars().next()) {
            (_, None) => format!("expected {what}, found the end of the line"),
            ("", Some(c)) => format!("expected {what}, found {c:?}"),
            (word, _) => format!("expected {what}, found `{word}`"),
        }
    }
}

#[cfg(test)]
mod tests;
