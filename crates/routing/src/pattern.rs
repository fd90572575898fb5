//! Users' regular expressions, which are written for PCRE and match bytes.

use std::{fmt, ops::Range};

/// Enough for any sane lookaround on an 8 KiB path, and about a millisecond of work.
const BACKTRACK_LIMIT: usize = 100_000;
const COMPILED_SIZE_LIMIT: usize = 1 << 20;
const SOURCE_LIMIT: usize = 16 << 10;

#[derive(Clone, Debug)]
pub(crate) enum Pattern {
    /// Runs in linear time.
    Plain(regex::bytes::Regex),
    /// Has lookaround or backreferences, and so a step limit.
    Backtracking(Box<fancy_regex::Regex>),
}

/// The search was given up. It is neither a match nor a miss.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct StepLimit;

/// Where groups 0 to 9 matched.
pub(crate) type Captures = [Range<usize>; 10];

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Case {
    Sensitive,
    Insensitive,
}

impl Pattern {
    pub fn new(source: &str, case: Case) -> Result<Self, String> {
        if source.len() > SOURCE_LIMIT {
            return Err(format!("it is longer than {SOURCE_LIMIT} bytes"));
        }
        let plain = regex::bytes::RegexBuilder::new(source)
            .unicode(false)
            .case_insensitive(case == Case::Insensitive)
            .size_limit(COMPILED_SIZE_LIMIT)
            .build();
        let refusal = match plain {
            Ok(regex) => return Ok(Self::Plain(regex)),
            Err(refusal @ regex::Error::CompiledTooBig(_)) => return Err(refusal.to_string()),
            Err(refusal) => refusal.to_string(),
        };
        fancy_regex::RegexBuilder::new(source)
            .bytes_mode(fancy_regex::BytesMode::Ascii)
            .case_insensitive(case == Case::Insensitive)
            .backtrack_limit(BACKTRACK_LIMIT)
            .delegate_size_limit(COMPILED_SIZE_LIMIT)
            .build()
            .map(|regex| Self::Backtracking(Box::new(regex)))
            .map_err(|error| match error {
                fancy_regex::Error::ParseError(_, cause) => cause.to_string().to_lowercase(),
                // The last line names the cause; those above it draw the pattern.
                _ => refusal.lines().last().unwrap_or_default().replace("error: ", ""),
            })
    }

    pub fn is_match(&self, text: &[u8]) -> Result<bool, StepLimit> {
        match self {
            Self::Plain(regex) => Ok(regex.is_match(text)),
            Self::Backtracking(regex) => regex.is_match(text).map_err(|_| StepLimit),
        }
    }

    pub fn captures(&self, text: &[u8]) -> Result<Option<Captures>, StepLimit> {
        use std::array::from_fn;
        Ok(match self {
            Self::Plain(regex) => regex
                .captures(text)
                .map(|found| from_fn(|group| found.get(group).map_or(0..0, |at| at.range()))),
            Self::Backtracking(regex) => regex
                .captures(text)
                .map_err(|_| StepLimit)?
                .map(|found| from_fn(|group| found.get(group).map_or(0..0, |at| at.range()))),
        })
    }

    /// Each `(?<name>...)`, with its number.
    pub fn named_groups(&self) -> Vec<(usize, &str)> {
        let numbered = |(group, name)| Option::map(name, |name| (group, name));
        match self {
            Self::Plain(regex) => regex.capture_names().enumerate().filter_map(numbered).collect(),
            Self::Backtracking(regex) => {
                regex.capture_names().enumerate().filter_map(numbered).collect()
            }
        }
    }

    pub fn groups(&self) -> usize {
        match self {
            Self::Plain(regex) => regex.captures_len() - 1,
            Self::Backtracking(regex) => regex.captures_len() - 1,
        }
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Plain(regex) => regex.as_str(),
            Self::Backtracking(regex) => regex.as_str(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn matches(source: &str, text: &[u8]) -> Result<bool, StepLimit> {
        Pattern::new(source, Case::Insensitive).unwrap().is_match(text)
    }

    #[test]
    fn pcre_forms_compile_and_match_bytes() {
        assert_eq!(matches("^/(?!api/).*x$", b"/\xffX"), Ok(true));
        assert_eq!(matches("^/(?!api/)", b"/API/"), Ok(false));
        assert_eq!(matches(r"^/(\w+)/\1$", b"/a/a"), Ok(true));
        assert_eq!(matches(r"^\/users/{id}", b"/users/{id}"), Ok(true));
        assert_eq!(matches("^/café", "/café".as_bytes()), Ok(true));
        assert_eq!(matches("^/(?=c)café", "/café".as_bytes()), Ok(true));
    }

    #[test]
    fn runaway_backtracking_is_given_up() {
        assert_eq!(matches(r"^((?=a)a+)+\1b", &[b'a'; 64]), Err(StepLimit));
    }

    #[test]
    fn a_refusal_is_one_line() {
        for source in ["(a", "[z-a]", "a{99999}{99999}"] {
            let refusal = Pattern::new(source, Case::Sensitive).unwrap_err();
            assert_eq!(refusal.lines().count(), 1, "{refusal}");
        }
    }
}
