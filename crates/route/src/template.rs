//! Text with nginx variables in it, such as `$host$request_uri`, parsed ahead of time.
//!
//! Headers, URLs and the access log all use it. `scope` fills it in for a request.

pub(crate) mod escape;
pub(crate) mod variable;

use self::variable::Variable;
use crate::name::Name;

/// Each variable may stand for kilobytes of a request, so without a limit a short text could fill
/// the memory.
pub const VARIABLE_LIMIT: usize = 256;

/// Parsed text: literal parts and variables.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Template(pub(crate) Box<[Part]>);

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Part {
    Text(Box<str>),
    Variable(Variable),
}

impl Template {
    /// `defined` are the variables that snippets set.
    pub fn parse(text: &str, defined: &[Name]) -> Result<Self, String> {
        let template = Self::parse_leniently(text)?;
        let unknown = template.custom_variables().find(|name| !defined.contains(name)).cloned();
        match unknown {
            Some(name) => Err(format!("`${}` is no known variable", name.escape_debug())),
            None => Ok(template),
        }
    }

    /// Like [`Self::parse`], but accepts unknown variables, which some snippet may set.
    pub fn parse_leniently(text: &str) -> Result<Self, String> {
        if text.matches('$').count() > VARIABLE_LIMIT {
            return Err(format!("a text may hold {VARIABLE_LIMIT} variables"));
        }
        let mut parts = Vec::new();
        let mut rest = text;
        while let Some((before, after)) = rest.split_once('$') {
            let (name, after) = split_name(after)?;
            parts.extend([Part::Text(before.into()), Part::Variable(Variable::named(name))]);
            rest = after;
        }
        parts.push(Part::Text(rest.into()));
        parts.retain(|part| !matches!(part, Part::Text(text) if text.is_empty()));
        Ok(Self(parts.into()))
    }

    pub fn literal(text: &str) -> Self {
        Self([Part::Text(text.into())].into())
    }

    /// How many values it reads. A capture may need a whole search, so it counts for very many.
    pub fn breadth(&self) -> usize {
        self.variables().map(|it| if it.capture().is_some() { VARIABLE_LIMIT } else { 1 }).sum()
    }

    /// Whether a variable needs the response's headers to be kept.
    pub fn reads_response(&self) -> bool {
        self.variables().any(Variable::reads_response)
    }

    pub fn highest_capture(&self) -> Option<usize> {
        self.variables().filter_map(Variable::capture).max()
    }

    pub fn custom_variables(&self) -> impl Iterator<Item = &Name> {
        self.variables().filter_map(Variable::custom)
    }

    pub(crate) fn variables(&self) -> impl Iterator<Item = &Variable> {
        self.0.iter().filter_map(|part| match part {
            Part::Variable(variable) => Some(variable),
            Part::Text(_) => None,
        })
    }
}

/// Whether a snippet may give a variable this name.
pub fn is_free_name(name: &str) -> bool {
    split_name(name) == Ok((name, "")) && Variable::named(name).custom().is_some()
}

fn split_name(text: &str) -> Result<(&str, &str), String> {
    if let Some(braced) = text.strip_prefix('{') {
        return braced.split_once('}').ok_or_else(|| "`${` is never closed".into());
    }
    let length = match text.starts_with(|c: char| c.is_ascii_digit()) {
        true => 1,
        false => text.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(text.len()),
    };
    match length {
        0 => Err("`$` must be followed by a variable's name".into()),
        _ => Ok(text.split_at(length)),
    }
}

/// The variables that an expression's `(?<name>...)` set.
pub fn group_names(source: &str) -> impl Iterator<Item = Name> {
    let after_groups = source.split("(?").skip(1);
    let groups = after_groups.filter_map(|rest| rest.trim_start_matches('P').strip_prefix('<'));
    groups.filter_map(|rest| Some(rest.split_once('>')?.0.to_ascii_lowercase().into()))
}
