//! Regular expressions, in the syntax that Kubernetes takes (RE2's), and charged by their size.

use cel::{
    Env, ExecutionError,
    common::{
        types::{CelInt, CelString, INT_TYPE, STRING_TYPE},
        value::{CowVal, Val},
    },
};
use regex::{Regex, RegexBuilder};

use super::{
    budget::charge,
    functions::{Answer, Arguments, Declared, argument, boolean, function, list, method, text},
};

/// Stands in for the `cel` crate's `matches`, which has no cost and reads `\w` as Unicode.
pub const MATCHES: &str = "@matches";

/// The `regex` crate tells a program's size only by refusing it, so these are tried in turn.
const PROGRAM_BYTES: [usize; 4] = [8 << 10, 64 << 10, 512 << 10, 4 << 20];

pub fn declare(env: &mut Env) -> Declared {
    let string = &STRING_TYPE;
    function(env, MATCHES, &[string, string], |call| {
        boolean(compile("matches", &call, 1)?.is_match(text(&call, 0)?))
    })?;
    method(env, string, "find", &[string], |call| {
        let found = compile("find", &call, 1)?.find(text(&call, 0)?);
        Ok(CowVal::owned(CelString::from(found.map_or("", |it| it.as_str()).to_owned())))
    })?;
    method(env, string, "findAll", &[string], find_all)?;
    method(env, string, "findAll", &[string, &INT_TYPE], find_all)
}

fn find_all<'b, 'v>(call: Arguments<'b, 'v>) -> Answer<'b, 'v> {
    let most = argument::<CelInt>(&call, 2).ok().and_then(|most| (*most.inner()).try_into().ok());
    let subject = text(&call, 0)?;
    // The search for each match may read all the rest of the text.
    let regex = compile("findAll", &call, 1 + subject.len() as u64 / 64)?;
    let found = regex.find_iter(subject).take(most.unwrap_or(usize::MAX));
    let boxed = |text: &str| Box::new(CelString::from(text.to_owned())) as Box<dyn Val>;
    Ok(CowVal::owned(list(found.map(|it| boxed(it.as_str())))))
}

/// Compiles the second argument, and charges for that many searches of the first.
fn compile(name: &str, call: &[CowVal], searches: u64) -> Result<Regex, ExecutionError> {
    let (subject, written) = (text(call, 0)?, text(call, 1)?);
    let pattern = from_re2(written);
    for bytes in PROGRAM_BYTES {
        charge(parsing_cost(&pattern) + bytes as u64 / 32)?;
        match RegexBuilder::new(&pattern).size_limit(bytes).dfa_size_limit(bytes).build() {
            Ok(regex) => {
                charge(searches.saturating_mul(subject.len() as u64 * (bytes as u64 / 2048)))?;
                return Ok(regex);
            }
            Err(regex::Error::CompiledTooBig(_)) => {}
            Err(error) => {
                let error = error.to_string();
                let cause = error.rsplit("error: ").next().unwrap_or_default();
                return Err(ExecutionError::function_error(
                    name,
                    format!("{cause} in {written:?}"),
                ));
            }
        }
    }
    Err(ExecutionError::function_error(name, "the regular expression is too large"))
}

/// Classes are expanded before the size limit applies. To ignore case, each of a class's
/// characters is visited, and a class may have a million.
fn parsing_cost(pattern: &str) -> u64 {
    let sets_case =
        |flags: &str| flags.chars().take_while(char::is_ascii_alphabetic).any(|it| it == 'i');
    let ignores_case = pattern.split("(?").skip(1).any(sets_case);
    let marks = [r"\p", r"\P", r"\x", r"\u", r"\U", ":^", "[[^"];
    let wide_classes = marks.iter().map(|mark| pattern.matches(mark).count()).sum::<usize>()
        + pattern.chars().filter(|it| ignores_case && !it.is_ascii()).count();
    (pattern.len() * 4) as u64 + wide_classes as u64 * if ignores_case { 50_000 } else { 500 }
}

/// Respells what means something else to the `regex` crate: RE2's `\d`, `\w`, `\s` and `\b` are
/// ASCII, it quotes with `\Q`, and its classes have neither nesting nor operators.
fn from_re2(pattern: &str) -> String {
    let (mut result, mut rest, mut is_in_class) = (String::new(), pattern, false);
    while let Some(first) = rest.chars().next() {
        let second = rest.chars().nth(1).filter(|_| first == '\\');
        let mut length = first.len_utf8() + second.map_or(0, char::len_utf8);
        let respelt = match (first, second) {
            (_, Some('d')) => "[[:digit:]]",
            (_, Some('D')) => "[[:^digit:]]",
            (_, Some('w')) => "[[:word:]]",
            (_, Some('W')) => "[[:^word:]]",
            (_, Some('s')) => r"[\t\n\f\r ]",
            (_, Some('S')) => r"[[^\t\n\f\r ]]",
            (_, Some('b')) => r"(?-u:\b)",
            (_, Some('B')) => r"(?-u:\B)",
            (_, Some('<')) => "<",
            (_, Some('>')) => ">",
            (_, Some('Q')) => {
                let (quoted, after) = rest[2..].split_once(r"\E").unwrap_or((&rest[2..], ""));
                length = rest.len() - after.len();
                &regex::escape(quoted)
            }
            ('[', _) if is_in_class => match named_class(rest) {
                Some(name) => {
                    length = name.len();
                    name
                }
                None => r"\[",
            },
            ('[', _) => {
                // A `]` that comes first is a member.
                let opening = ["[^]", "[]"].into_iter().find(|it| rest.starts_with(it));
                (is_in_class, length) = (true, opening.map_or(1, str::len));
                &rest[..length]
            }
            ('&', _) => r"\&",
            ('~', _) => r"\~",
            _ => {
                is_in_class &= first != ']';
                &rest[..length]
            }
        };
        result.push_str(respelt);
        rest = &rest[length..];
    }
    result
}

/// The likes of `[:alpha:]`, if the text starts with one.
fn named_class(text: &str) -> Option<&str> {
    let name = text.strip_prefix("[:")?;
    let after = name.trim_start_matches(|it: char| it == '^' || it.is_ascii_lowercase());
    text.strip_suffix(after.strip_prefix(":]")?)
}
