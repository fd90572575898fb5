//! Users' regular expressions, which are written for PCRE and match bytes.

mod dialect;
mod weight;

use std::{cell::Cell, fmt, ops::Range, sync::OnceLock};

/// Enough for any sane lookaround on an 8 KiB path.
const BACKTRACK_LIMIT: usize = 100_000;
const COMPILED_SIZE_LIMIT: usize = 1 << 20;
const SOURCE_LIMIT: usize = 16 << 10;
/// An expression is large if it compiles to more than this, and `SIZE_PER_BYTE` times its length.
const SMALL_SIZE: usize = 16 << 10;
const SIZE_PER_BYTE: usize = 128;
const LARGE_COUNT_LIMIT: usize = 32;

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

/// How many more of a list's expressions may be large. `.{9000}` unfolds to most of a mebibyte, so
/// a list of such could fill the memory.
pub(crate) struct Allowance(Cell<usize>);

/// The search was given up. It is neither a match nor a miss.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct StepLimit;

/// Where groups 0 to 9 matched.
pub(crate) type Captures = [Range<usize>; 10];

#[derive(Debug, thiserror::Error)]
enum Refusal {
    #[error("it unfolds beyond the size limit of 1 MiB")]
    TooLarge,
    #[error(
        "it unfolds beyond the size limit: only {LARGE_COUNT_LIMIT} of an Ingress's paths or rules may be this large, and no alias"
    )]
    NoAllowance,
    #[error(r"a call of a group, such as `\g<1>`, is not supported; a backreference is `\1`")]
    GroupCall,
    #[error("it unfolds beyond the size limit, or to too many lookarounds")]
    TooHeavy,
    #[error("{0}")]
    Malformed(String),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Case {
    Sensitive,
    Insensitive,
}

impl Pattern {
    pub fn new(source: &str, case: Case) -> Result<Self, String> {
        Self::within(source, case, &Allowance::default())
    }

    pub fn within(source: &str, case: Case, allowance: &Allowance) -> Result<Self, String> {
        if source.len() > SOURCE_LIMIT {
            return Err(format!("it is longer than {SOURCE_LIMIT} bytes"));
        }
        let spelt = dialect::respell(source, "$");
        let small = COMPILED_SIZE_LIMIT.min(SMALL_SIZE + SIZE_PER_BYTE * source.len());
        let engine = Engine::new(&spelt, case, small).or_else(|refusal| match refusal {
            Refusal::TooLarge if allowance.take() => Engine::new(&spelt, case, COMPILED_SIZE_LIMIT),
            Refusal::TooLarge => Err(Refusal::NoAllowance),
            other => Err(other),
        });
        let engine = engine.map_err(|refusal| refusal.to_string())?;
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
        let compile = || Engine::new(&source(), self.case, COMPILED_SIZE_LIMIT).ok().map(Box::new);
        self.for_final_newline.get_or_init(compile).as_deref().ok_or(StepLimit)
    }
}

impl Allowance {
    pub fn none() -> Self {
        Self(Cell::new(0))
    }

    fn take(&self) -> bool {
        self.0.replace(self.0.get().saturating_sub(1)) > 0
    }
}

impl Default for Allowance {
    fn default() -> Self {
        Self(Cell::new(LARGE_COUNT_LIMIT))
    }
}

impl Engine {
    fn new(source: &str, case: Case, size_limit: usize) -> Result<Self, Refusal> {
        let plain = regex::bytes::RegexBuilder::new(source)
            .unicode(false)
            .case_insensitive(case == Case::Insensitive)
            .size_limit(size_limit)
            .build();
        let refusal = match plain {
            Ok(regex) => return Ok(Self::Plain(regex)),
            Err(regex::Error::CompiledTooBig(_)) => return Err(Refusal::TooLarge),
            Err(refusal) => refusal.to_string(),
        };
        let explain = |error| match error {
            fancy_regex::Error::ParseError(_, cause) => {
                Refusal::Malformed(cause.to_string().to_lowercase())
            }
            fancy_regex::Error::CompileError(cause) if is_over_size(&cause) => Refusal::TooLarge,
            // The last line names the cause; those above it draw the pattern.
            _ => Refusal::Malformed(
                refusal.lines().last().unwrap_or_default().replace("error: ", ""),
            ),
        };
        let tree = fancy_regex::Expr::parse_tree(source).map_err(explain)?;
        // Each call compiles to a copy of its group, so a few can unfold past every limit.
        if tree.contains_subroutines {
            return Err(Refusal::GroupCall);
        }
        if weight::of(&tree.expr) > weight::LIMIT {
            return Err(Refusal::TooHeavy);
        }
        // The limit holds for each piece between lookarounds, so those that can unfold share it.
        let count = |mark| source.matches(mark).count();
        let pieces = 1 + count("{") + count("(?") - count("(?:");
        fancy_regex::RegexBuilder::new(source)
            .bytes_mode(fancy_regex::BytesMode::Ascii)
            .case_insensitive(case == Case::Insensitive)
            .backtrack_limit(BACKTRACK_LIMIT)
            .delegate_size_limit((size_limit / pieces).max(SMALL_SIZE / 2))
            .build()
            .map(|regex| Self::Backtracking(Box::new(regex)))
            .map_err(explain)
    }
}

fn is_over_size(error: &fancy_regex::CompileError) -> bool {
    matches!(error, fancy_regex::CompileError::InnerError(inner) if inner.size_limit().is_some())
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
            (r"^[\w-.]+$", "a-1.b", true),
            (r"^(?!b)[.-\d]+$", "1-.", true),
            (r"^[.-\d]$", "/", false),
            ("^[[:digit:]-z]$", "a", false),
            ("^[a-c-z]$", "m", false),
            ("^[+--]+$", "+,-", true),
            ("^[--/]+$", "-./", true),
            ("^[a-z--]+$", "a-", true),
            ("^[a-zé]+$", "café", true),
            ("^(?!a)[一-龥]+$", "中文", true),
        ] {
            assert_eq!(matches(source, text.as_bytes()), Ok(expected), "{source} on {text:?}");
        }
    }

    #[test]
    fn a_long_list_fits_in_a_lookahead() {
        let files: Vec<_> = (0..300).map(|number| format!(r"(f{number}x)\.js")).collect();
        assert_eq!(matches(&format!("^/(?!{})", files.join("|")), b"/f299x.js"), Ok(false));
    }

    #[test]
    fn runaway_backtracking_is_given_up() {
        assert_eq!(matches(r"^((?=a)a+)+\1b", &[b'a'; 64]), Err(StepLimit));
    }

    #[test]
    fn a_call_of_a_group_is_refused_in_every_spelling() {
        for source in [r"a|b\g0\g0", r"(a)\g1", r"(a)\g<1>", r"(a)\g'-1'", "(?P<n>a)(?P>n)"] {
            let refusal = Pattern::new(source, Case::Sensitive).unwrap_err();
            assert!(refusal.starts_with("a call of a group"), "{source}: {refusal}");
        }
        assert_eq!(matches(r"(?=.)\\g1", br"\g1"), Ok(true));
    }

    #[test]
    fn work_that_the_step_limit_would_miss_is_refused() {
        let doubles: String = (1..80).map(|group| format!(r"(\k<{group}>\k<{group}>)")).collect();
        for source in [
            &format!("(a){doubles}"),
            "(((?=a)){9999}){9999}",
            "(?=a)(a{200}){200}",
            "((?=a)){500}",
            "(?:(?=.*a).){17}",
            &"(?=.*a)".repeat(17),
        ] {
            let refusal = Pattern::new(source, Case::Sensitive).unwrap_err();
            assert!(refusal.contains("too many lookarounds"), "{source}: {refusal}");
        }
        assert_eq!(matches(r"^(a{2}){3}(\1\1)\2$", &[b'a'; 14]), Ok(true));
        assert_eq!(matches(&"(?=.*a)".repeat(16), b"ba"), Ok(true));
        assert_eq!(matches(&"(?!admin)".repeat(400), b"a"), Ok(true));
    }

    #[test]
    fn a_refusal_is_one_line() {
        for source in ["(a", "[z-a]", "a{99999}{99999}"] {
            let refusal = Pattern::new(source, Case::Sensitive).unwrap_err();
            assert_eq!(refusal.lines().count(), 1, "{refusal}");
        }
    }
}
