//! The test of an `if`.

use lodesman_objects::Name;

use crate::{
    Template,
    pattern::{Case, Pattern},
};

#[derive(Clone, Debug)]
pub(crate) struct Condition {
    pub subject: Template,
    pub test: Test,
    pub is_negated: bool,
}

#[derive(Clone, Debug)]
pub(crate) enum Test {
    /// Neither empty nor `0`.
    IsSet,
    Equals(Template),
    Matches(Pattern),
}

impl Condition {
    pub fn parse(words: &[&str], defined: &[Name]) -> Result<Self, String> {
        let words = without_parentheses(words).ok_or("a condition stands in parentheses")?;
        let (subject, test, is_negated) = match words[..] {
            [subject] => (subject, Test::IsSet, false),
            [subject, operator, operand] => {
                let test = match operator.strip_prefix('!').unwrap_or(operator) {
                    "=" => Test::Equals(Template::parse(operand, defined)?),
                    "~" => Test::Matches(pattern(operand, Case::Sensitive)?),
                    "~*" => Test::Matches(pattern(operand, Case::Insensitive)?),
                    _ => return Err(format!("{operator:?} is none of = != ~ ~* !~ !~*")),
                };
                (subject, test, operator.starts_with('!'))
            }
            [test, _] if test.starts_with(['-', '!']) => {
                return Err("there are no files to test".into());
            }
            _ => return Err("expected a variable, and perhaps an operator and a value".into()),
        };
        if !subject.starts_with('$') {
            return Err(format!("a condition starts with a variable, not with {subject:?}"));
        }
        Ok(Self { subject: Template::parse(subject, defined)?, test, is_negated })
    }
}

pub(super) fn pattern(source: &str, case: Case) -> Result<Pattern, String> {
    Pattern::new(source, case)
        .map_err(|cause| format!("the regular expression is invalid: {cause}"))
}

/// Each parenthesis is a word by itself, or touches one.
fn without_parentheses<'w>(words: &[&'w str]) -> Option<Vec<&'w str>> {
    let mut words = words.to_vec();
    match words.first()?.strip_prefix('(')? {
        "" => drop(words.remove(0)),
        rest => words[0] = rest,
    }
    let rest = words.pop()?.strip_suffix(')')?;
    words.extend((!rest.is_empty()).then_some(rest));
    Some(words)
}
