//! Text with nginx variables in it, such as `$host$request_uri`, parsed ahead of time.
//!
//! Headers, URLs and the access log all use it. `scope` fills it in for a request.

mod defined;
pub(crate) mod escape;
pub mod map;
pub(crate) mod variable;

pub use self::defined::Variables;
use self::{map::Map, variable::Variable};
use crate::name::Name;

/// Each variable may stand for kilobytes of a request, so without a limit a short text could fill
/// the memory.
pub const VARIABLE_LIMIT: usize = 256;

/// On a wildcard host, this variable is the label that the `*` matched. Snippets may set it too.
pub(crate) const SUBDOMAIN: &str = "subdomain";

/// Parsed text: literal parts and variables.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Template(pub(crate) Box<[Part]>);

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Part {
    Text(Box<str>),
    Variable(Variable),
}

impl Template {
    /// `defined` are the variables that snippets set, and those of maps.
    pub fn parse(text: &str, defined: &Variables) -> Result<Self, String> {
        let template = Self::parse_leniently(text, defined)?;
        defined.check(&template)?;
        Ok(template)
    }

    /// Like [`Self::parse`], but accepts unknown variables, which some snippet may set.
    pub fn parse_leniently(text: &str, defined: &Variables) -> Result<Self, String> {
        Self::parse_with(text, |name| Ok(defined.resolve(name)))
    }

    /// Parses the value of one of a map's expressions, which has these named `groups`.
    pub fn parse_with_groups(
        text: &str,
        defined: &Variables,
        groups: &[(usize, &str)],
    ) -> Result<Self, String> {
        Self::parse_with(text, |name| {
            match groups.iter().find(|(_, each)| each.eq_ignore_ascii_case(name)) {
                Some(&(group @ ..=9, _)) => Ok(Variable::Capture(group)),
                Some(_) => Err(format!("`${name}` is not among the first nine groups")),
                None => Ok(defined.resolve(name)),
            }
        })
    }

    pub fn literal(text: &str) -> Self {
        Self([Part::Text(text.into())].into())
    }

    /// How many values it reads. A capture or a map may need a whole search, so it counts for very
    /// many.
    pub fn breadth(&self) -> usize {
        let searches = |it: &Variable| it.capture().is_some() || it.map().is_some();
        self.variables().map(|it| if searches(it) { VARIABLE_LIMIT } else { 1 }).sum()
    }

    /// Whether a variable needs the response's headers to be kept.
    pub fn reads_response(&self) -> bool {
        self.variables().any(Variable::reads_response)
    }

    pub fn highest_capture(&self) -> Option<usize> {
        self.variables().filter_map(Variable::capture).max()
    }

    /// The variables that only a snippet can give a value to, including those that its maps read.
    pub fn custom_variables(&self) -> impl Iterator<Item = &Name> {
        self.variables().flat_map(Variable::needs)
    }

    pub(crate) fn variables(&self) -> impl Iterator<Item = &Variable> {
        self.0.iter().filter_map(|part| match part {
            Part::Variable(variable) => Some(variable),
            Part::Text(_) => None,
        })
    }

    fn maps(&self) -> impl Iterator<Item = &Map> {
        self.variables().filter_map(Variable::map)
    }

    fn parse_with(
        text: &str,
        resolve: impl Fn(&str) -> Result<Variable, String>,
    ) -> Result<Self, String> {
        if text.matches('$').count() > VARIABLE_LIMIT {
            return Err(format!("a text may hold {VARIABLE_LIMIT} variables"));
        }
        let mut parts = Vec::new();
        let mut rest = text;
        while let Some((before, after)) = rest.split_once('$') {
            let (name, after) = split_name(after)?;
            parts.extend([Part::Text(before.into()), Part::Variable(resolve(name)?)]);
            rest = after;
        }
        parts.push(Part::Text(rest.into()));
        parts.retain(|part| !matches!(part, Part::Text(text) if text.is_empty()));
        Ok(Self(parts.into()))
    }
}

/// Whether a snippet may give a variable this name.
pub fn is_free_name(name: &str) -> bool {
    split_name(name) == Ok((name, "")) && Variable::named(name).custom().is_some()
}

/// The names of the variables in a text, in lower case.
pub fn variable_names(text: &str) -> impl Iterator<Item = Name> {
    let names = text.split('$').skip(1).filter_map(|rest| split_name(rest).ok());
    names.map(|(name, _)| name.to_ascii_lowercase().into())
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
