//! The `regex` and `fancy-regex` crates are the judges of what a search must find.

use proptest::{prelude::*, test_runner::RngSeed};

use super::*;
use crate::Budget;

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
fn what_a_lookaround_reads_is_counted() {
    assert_eq!(matches("(?:(?=.*a).)*b", &[b'a'; 8000]), Err(StepLimit));
    assert_eq!(matches("(?:(?=.*a).)*b", &[b'a'; 40]), Ok(false));
    assert_eq!(matches(&"(?=.*a)".repeat(16), b"ba"), Ok(true));
    assert_eq!(matches(&"(?!admin)".repeat(400), b"a"), Ok(true));
}

#[test]
fn without_lookaround_twice_the_text_takes_twice_the_steps_also_before_a_final_newline() {
    for source in ["^(a+)+b$", "(.*)a(.*)a(.*)b$", "^(a|aa)*b$", "(a*)*b$", "a.*?a.*?b$"] {
        for end in ["", "\n"] {
            let steps = |length| {
                let (text, before) = ("a".repeat(length) + end, Budget::steps_taken());
                assert_eq!(matches(source, text.as_bytes()), Ok(false), "{source}");
                Budget::steps_taken() - before
            };
            assert!(steps(8000) <= steps(4000) * 21 / 10, "{source} before {end:?}");
        }
    }
}

#[test]
fn rarer_forms_keep_their_meaning() {
    for (source, text, expected) in [
        ("^a++a", "aaa", false),
        ("^(?>a|ab)c", "abc", false),
        ("^(<)?a(?(1)>|!)$", "<a>", true),
        ("^(<)?a(?(1)>|!)$", "a>", false),
        ("(?<=ab|c)d", "abd", true),
        ("(?<!a+)d", "aad", false),
        (r"^(?<x>a)\k<x>$", "aA", true),
        (r"^a\Rb$", "a\r\nb", true),
        ("(?m)^b$", "a\nb\nc", true),
        (r"(?m)b\Z", "b\nc", false),
        ("(?-i)a", "A", false),
        ("x|a", "A", true),
        (r"^\xFF?a{2,}?$", "aaa", true),
    ] {
        assert_eq!(matches(source, text.as_bytes()), Ok(expected), "{source} on {text:?}");
    }
}

/// No repetition in it can take nothing, as engines differ on the groups of one that does.
fn expression(with_lookaround: bool) -> impl Strategy<Value = String> {
    let leaf = r"(a|b|B|/|\.|\[ab\]|\[\^a\]|\\w)(\*|\+|\?|\*\?|\+\?|\{2\}|\{0,2\}|\{1,2\}\?|||)|\^|\\b|\\z";
    leaf.prop_recursive(4, 24, 9, move |inner| {
        let look = if with_lookaround { r"\?(=|!|>|<=a|<!b)" } else { r"\?:" };
        let list = |most| prop::collection::vec(inner.clone(), 1..most);
        prop_oneof![
            list(4).prop_map(|parts| parts.concat()),
            list(10).prop_map(|parts| format!("({})", parts.join("|"))),
            (inner.clone(), r"\*|\+|\?|\*\?|\{2\}|\{0\}|\{0,2\}|\{2,\}")
                .prop_map(|(part, count)| format!("({part}[ab]){count}")),
            (look, inner.clone()).prop_map(|(kind, part)| match kind.contains('<') {
                true => format!("({kind}){part}"),
                false => format!("({kind}{part})"),
            }),
        ]
    })
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 1000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn groups_are_those_of_the_regex_crate(
        source in expression(false),
        texts in prop::collection::vec("[abAB/\n]{0,8}|[ab]{100,300}/?", 6),
    ) {
        let mut builder = regex::bytes::RegexBuilder::new(&source);
        let judge = builder.unicode(false).case_insensitive(true).build().unwrap();
        let pattern = Pattern::new(&source, Case::Insensitive).unwrap();
        for text in texts.iter().map(String::as_bytes) {
            let expected: Option<Captures> = judge.captures(text).map(|found| {
                std::array::from_fn(|group| found.get(group).map_or(0..0, |at| at.range()))
            });
            prop_assert_eq!(pattern.is_match(text), Ok(expected.is_some()));
            prop_assert_eq!(pattern.captures(text), Ok(expected));
        }
    }

    #[test]
    fn lookarounds_match_as_in_fancy_regex(
        source in expression(true),
        texts in prop::collection::vec("[abB/]{0,8}", 6),
    ) {
        let judge = fancy_regex::Regex::new(&source.replace(r"\w", "[abB]")).unwrap();
        let pattern = Pattern::new(&source, Case::Sensitive).unwrap();
        for text in &texts {
            let expected = judge.is_match(text.as_str()).unwrap();
            prop_assert_eq!(pattern.is_match(text.as_bytes()), Ok(expected), "{}", text);
        }
    }
}

#[test]
fn a_refusal_is_one_line() {
    for source in ["(a", "[z-a]", "a{99999}{99999}"] {
        let refusal = Pattern::new(source, Case::Sensitive).unwrap_err();
        assert_eq!(refusal.lines().count(), 1, "{refusal}");
    }
}
