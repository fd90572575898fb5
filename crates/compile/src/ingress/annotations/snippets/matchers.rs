//! Parses the condition of an `if`, and the path of a `location`.

use lodesman_route::{
    Template,
    pattern::{Case, Pattern},
    policy::script::{IfCondition, IfTest},
    table::Matcher,
    template::Variables,
};

pub(super) fn if_condition(words: &[&str], defined: &Variables) -> Result<IfCondition, String> {
    let words = without_parentheses(words).ok_or("a condition must be in parentheses")?;
    let (subject, test, is_negated) = match words[..] {
        [subject] => (subject, IfTest::IsSet, false),
        [subject, operator, operand] => {
            let test = match operator.strip_prefix('!').unwrap_or(operator) {
                "=" => IfTest::Equals(Template::parse(operand, defined)?),
                "~" => IfTest::Matches(expression(operand, Case::Sensitive)?),
                "~*" => IfTest::Matches(expression(operand, Case::Insensitive)?),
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
    Ok(IfCondition { subject: Template::parse(subject, defined)?, test, is_negated })
}

pub(super) fn expression(source: &str, case: Case) -> Result<Pattern, String> {
    Pattern::new(source, case)
        .map_err(|cause| format!("the regular expression is invalid: {cause}"))
}

/// Removes the parentheses around a condition. Each may be a word of its own, or part of one.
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

pub(super) fn location_matcher(words: &[&str]) -> Result<Matcher, String> {
    let (modifier, text) = match *words {
        [modifier, text] => (modifier, text),
        [text] => (["=", "~*", "~", "^~"].into_iter())
            .find_map(|modifier| Some((modifier, text.strip_prefix(modifier)?)))
            .unwrap_or(("", text)),
        _ => return Err("expected a path, perhaps after =, ^~, ~ or ~*".into()),
    };
    Ok(match modifier {
        "" if text.starts_with('@') => return Err("named locations are not supported".into()),
        "" => Matcher::Prefix(text.into()),
        "=" => Matcher::Exact(text.into()),
        "^~" => Matcher::Decisive(text.into()),
        "~" => Matcher::Regex(expression(text, Case::Sensitive)?, Case::Sensitive),
        "~*" => Matcher::Regex(expression(text, Case::Insensitive)?, Case::Insensitive),
        _ => return Err(format!("{modifier:?} is none of =, ^~, ~ and ~*")),
    })
}
