//! Tests of parsing, decoding and positions, with property tests against a JSON parser.

use std::collections::BTreeMap;

use proptest::{prelude::*, test_runner::RngSeed};
use serde_json::{Value, json};

use super::*;
use crate::FieldPath;

fn values(bytes: impl AsRef<[u8]>) -> Vec<Value> {
    let tree = Tree::parse(bytes.as_ref()).unwrap();
    tree.documents().map(|document| decode(document).value.unwrap()).collect()
}

fn failure(bytes: impl AsRef<[u8]>) -> (String, usize, usize) {
    let error = Tree::parse(bytes.as_ref()).err().expect("a syntax error");
    let Position { line, column } = error.text.position(error.offset);
    (error.message, line, column)
}

fn place(text: &str, field: &FieldPath, within: Option<(u32, u32)>) -> (usize, usize) {
    let tree = Tree::parse(text.as_bytes()).unwrap();
    let span = tree.documents().next().unwrap().locate(field, within);
    let Position { line, column } = tree.text().position(span.start);
    (line, column)
}

#[test]
fn every_encoding_gives_the_same_documents() {
    let text = "# 灰度 🐦\r\na: |\r\n  é\r\n  b\r\n---\r\nc: 1\r\n";
    let expected = [json!({"a": "é\nb\n"}), json!({"c": 1})];
    let marked = format!("\u{FEFF}{text}");
    assert_eq!(values(text), expected);
    assert_eq!(values(&marked), expected);
    for order in [u16::to_le_bytes, u16::to_be_bytes] {
        assert_eq!(values(marked.encode_utf16().flat_map(order).collect::<Vec<_>>()), expected);
    }
    assert_eq!(values("a: 1\n\u{FEFF}---\n\u{FEFF}b: 2"), [json!({"a": 1}), json!({"b": 2})]);
}

#[test]
fn undecodable_bytes_are_an_error_that_names_the_cause() {
    let invalid = |encoding| format!("the file has bytes that are not valid {encoding}");
    assert_eq!(failure(b"# caf\xE9\na: 1"), (invalid("UTF-8"), 1, 6));
    assert_eq!(failure(b"a: 1\nb: caf\xE9"), (invalid("UTF-8"), 2, 7));
    assert_eq!(failure(b"\xFF\xFEa\0:"), (invalid("UTF-16LE"), 1, 2));
    for order in [u16::to_le_bytes, u16::to_be_bytes] {
        let unmarked: Vec<_> = "a: é".encode_utf16().flat_map(order).collect();
        assert!(failure(unmarked).0.contains("UTF-16 without a byte order mark"));
    }
    assert_eq!(failure("a: 1\n\0b: 2").1, 2);
}

#[test]
fn words_mean_what_yaml_1_1_says() {
    assert_eq!(
        values(
            "[yes, Off, n, 010, 0x1F, 1_000, -0b11, 1.5, 80.0, ~, 'no', !!str 1, 1.2.3, 1:30, +]"
        ),
        [json!([
            true, false, false, 8, 31, 1000, -3, 1.5, 80, null, "no", "1", "1.2.3", "1:30", "+"
        ])]
    );
}

#[test]
fn own_keys_beat_merged_ones_and_earlier_merges_beat_later() {
    let text = "- &a {p: 1, q: 1}\n- &b {q: 2, r: 2}\n- {p: 3, <<: [*a, *b]}\n- {'<<': *b}";
    let list = &values(text)[0];
    assert_eq!(list[2], json!({"p": 3, "q": 1, "r": 2}));
    assert_eq!(list[3], json!({"<<": {"q": 2, "r": 2}}));
    let tree = Tree::parse(text.as_bytes()).unwrap();
    assert_eq!(decode::<Value>(tree.documents().next().unwrap()).warnings, []);
}

#[test]
fn a_repeated_key_is_reported_and_its_last_value_counts() {
    let tree = Tree::parse(b"a: x\nb: z\na: w\n").unwrap();
    let decoded = decode::<BTreeMap<String, String>>(tree.documents().next().unwrap());
    assert_eq!(decoded.value.unwrap()["a"], "w");
    let fields: Vec<_> = decoded.warnings.into_iter().map(|warning| warning.field).collect();
    assert_eq!(fields, [FieldPath::root("a")]);
    assert_eq!(place("a: x\nb: z\na: w\n", &fields[0], None), (3, 1));
}

#[test]
fn json_may_have_tabs_and_follow_other_json() {
    let text = "{\n\t\"a\":\t[\n\t\t1\n\t]\n}{\"b\":\"\\ud83d\\udc26\\/\"}\n\t{\"c\":{}}\n";
    assert_eq!(values(text), [json!({"a": [1]}), json!({"b": "🐦/"}), json!({"c": {}})]);
    assert_eq!(failure("{\"a\":1}\n{\"b\":[1}").1, 2);
    assert_eq!(values("{\"a\":1}\n---\n{b: 2}"), [json!({"a": 1}), json!({"b": 2})]);
}

#[test]
fn what_pasting_leaves_behind_is_named() {
    for (text, expected) in [
        ("```yaml\na: 1\n```", "Markdown"),
        ("a:\u{A0}1\nb: 2", "no-break"),
        ("// note\n{\n\"a\": 1}", "no comments"),
        ("a: {{ .Values.a }}", "helm template"),
        ("a:\n\tb: 1", "spaces"),
    ] {
        let help = Tree::parse(text.as_bytes()).err().and_then(|error| error.help);
        assert!(help.is_some_and(|help| help.contains(expected)), "{text}: {help:?}");
    }
}

#[test]
fn empty_documents_are_no_documents() {
    assert_eq!(values("# only\n---\n---\n# comments\n...\n"), [] as [Value; 0]);
}

#[test]
fn nesting_and_aliases_are_bounded() {
    assert!(failure("[".repeat(101) + &"]".repeat(101)).0.contains("nest"));
    assert!(Tree::parse("[".repeat(100_000).as_bytes()).is_err());
    assert!(Tree::parse("- ".repeat(100_000).as_bytes()).is_err());
    assert!(failure("&a [*a]").0.contains("contains it"));
    let chain = |width: usize, levels: usize| {
        let level = |n: usize| format!("- &a{n} [{}]\n", format!("*a{}, ", n - 1).repeat(width));
        "- &a0 x\n".to_owned() + &(1..levels).map(level).collect::<String>()
    };
    assert!(failure(chain(10, 12)).0.contains("aliases expand"));
    assert!(failure(chain(1, 200)).0.contains("nest"));
}

#[test]
fn a_field_is_found_or_else_its_nearest_ancestor() {
    let text = "é: 1\nspec:\n  rules:\n  - {}\n  - {é: 1, host: a}\n";
    let rule = FieldPath::root("spec").field("rules").index(1);
    assert_eq!(place(text, &rule.clone().field("host"), None), (5, 12));
    assert_eq!(place(text, &rule.field("http").index(3), Some((1, 1))), (5, 5));
}

#[test]
fn a_place_inside_a_scalar_is_found_in_every_style() {
    for (text, within, expected) in [
        ("a: |\n    one\n\n    t wo\n", (3, 3), (4, 7)),
        ("a: |- # note\n  one\n", (1, 1), (2, 3)),
        ("a: >\n  one\n  two\n", (1, 5), (3, 3)),
        ("a: one\n  two", (1, 6), (2, 4)),
        ("a: 'it''s x'", (1, 6), (1, 11)),
        (r#"a: "\"\u00e9\n x""#, (2, 2), (1, 16)),
        ("a: &x !!str one", (1, 4), (1, 16)),
    ] {
        assert_eq!(place(text, &FieldPath::root("a"), Some(within)), expected, "{text:?}");
    }
}

fn any_json() -> impl Strategy<Value = Value> {
    let text = || prop::collection::vec(any::<char>(), 0..8).prop_map(String::from_iter);
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        any::<i32>().prop_map(Value::from),
        text().prop_map(Value::from),
    ];
    leaf.prop_recursive(4, 32, 4, move |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from),
            prop::collection::vec((text(), inner), 0..4).prop_map(Value::from_iter),
        ]
    })
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(2),
        failure_persistence: None,
        cases: 1024,
        ..ProptestConfig::default()
    })]

    #[test]
    fn json_reads_as_a_json_parser_reads_it(value in any_json()) {
        let value = json!({ "value": value });
        prop_assert_eq!(values(format!("{value}{value:#}")), [value.clone(), value]);
    }

    #[test]
    fn any_input_gives_a_tree_or_a_place_in_the_text(
        text in r#"(a|é|: |- |\n| |\t|\[|\]|\{|\}|,|"|'|\\|\||>|&a |\*a|<<|#|---|\?|!|%){0,24}"#,
        noise in prop::collection::vec(any::<u8>(), 0..3),
        within in (0..4u32, 0..6u32),
    ) {
        match Tree::parse(&[text.as_bytes(), &noise].concat()) {
            Ok(tree) => for document in tree.documents() {
                prop_assert!(decode::<Value>(document).value.is_ok());
                let span = document.locate(&FieldPath::root("a"), Some(within));
                prop_assert!(tree.text().as_str().get(span).is_some());
            },
            Err(error) => prop_assert!(error.text.as_str().is_char_boundary(error.offset)),
        }
    }
}
