//! Users' regular expressions, which are written for PCRE and match bytes.

mod dialect;

use std::{fmt, ops::Range, sync::OnceLock};

/// Enough for any sane lookaround on an 8 KiB path, and about a millisecond of work.
const BACKTRACK_LIMIT: usize = 100_000;
const COMPILED_SIZE_LIMIT: usize = 1 << 20;
const SOURCE_LIMIT: usize = 16 << 10;

#[derive(Clone, Debug)]
pub(crate) struct Pattern {
    source: Box<str>,
    case: Case,
    engine: Engine,
    /// PCRE's `$` also matches before a final newline. That takes a lookahead, which only a text
    /// with such a newline pays for.
    for_final_newline: OnceLock<Option<Box<Engine>>>,
}

#[derive(Clone, Debug)]
enum Engine {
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
        let engine = Engine::new(&dialect::respell(source, "$"), case)?;
        Ok(Self { source: source.into(), case, engine, for_final_newline: OnceLock::new() })
    }

    pub fn is_match(&self, text: &[u8]) -> Result<bool, StepLimit> {
        match self.engine_for(text)? {
            Engine::Plain(regex) => Ok(regex.is_match(text)),
            Engine::Backtracking(regex) => regex.is_match(text).map_err(|_| StepLimit),
        }
    }

    pub fn captures(&self, text: &[u8]) -> Result<Option<Captures>, StepLimit> {
        use std::array::from_fn;
        Ok(match self.engine_for(text)? {
            Engine::Plain(regex) => regex
                .captures(text)
                .map(|found| from_fn(|group| found.get(group).map_or(0..0, |at| at.range()))),
            Engine::Backtracking(regex) => regex
                .captures(text)
                .map_err(|_| StepLimit)?
                .map(|found| from_fn(|group| found.get(group).map_or(0..0, |at| at.range()))),
        })
    }

    /// Each `(?<name>...)`, with its number.
    pub fn named_groups(&self) -> Vec<(usize, &str)> {
        let numbered = |(group, name)| Option::map(name, |name| (group, name));
        match &self.engine {
            Engine::Plain(regex) => {
                regex.capture_names().enumerate().filter_map(numbered).collect()
            }
            Engine::Backtracking(regex) => {
                regex.capture_names().enumerate().filter_map(numbered).collect()
            }
        }
    }

    pub fn is_linear(&self) -> bool {
        matches!(self.engine, Engine::Plain(_))
    }

    pub fn groups(&self) -> usize {
        match &self.engine {
            Engine::Plain(regex) => regex.captures_len() - 1,
            Engine::Backtracking(regex) => regex.captures_len() - 1,
        }
    }

    fn engine_for(&self, text: &[u8]) -> Result<&Engine, StepLimit> {
        if !text.ends_with(b"\n") {
            return Ok(&self.engine);
        }
        let source = || dialect::respell(&self.source, r"(?=\n?\z)");
        let compile = || Engine::new(&source(), self.case).ok().map(Box::new);
        self.for_final_newline.get_or_init(compile).as_deref().ok_or(StepLimit)
    }
}

impl Engine {
    fn new(source: &str, case: Case) -> Result<Self, String> {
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
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.source)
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
    fn what_rust_would_read_otherwise_keeps_its_pcre_meaning() {
        for (source, text, expected) in [
            (r"\.php$", "/a.php\n", true),
            (r"\.php\Z", "/a.php\n", true),
            (r"\.php$", "/a.php\n\n", false),
            (r"\.php$", "/a.php\nb", false),
            (r"\.php\z", "/a.php\n", false),
            (r"^a[$]\$", "a$$\n", true),
            ("^[[a]$", "[", true),
            ("^[]a]$", "]", true),
            ("^[^]]$", "]", false),
            ("^[a&&b]$", "&", true),
            ("^[[:digit:]x]+$", "1x", true),
            (r"^\Qa.$\E$", "a.$", true),
            (r"^\Qa.", "ab", false),
            (r"^\<a\h\>", "<a >", true),
        ] {
            assert_eq!(matches(source, text.as_bytes()), Ok(expected), "{source} on {text:?}");
        }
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
