use proptest::{prelude::*, test_runner::RngSeed};

use super::{Entries, matches, weights};

fn printed<T: std::fmt::Display>(entries: &Entries<T>) -> Vec<String> {
    entries.valid.iter().map(|entry| format!("{}: {}", entry.service, entry.value)).collect()
}

#[test]
fn commas_slashes_and_parentheses_may_stand_inside_a_rule() {
    let text = r#"a: header("x", /^(a,b)/(c\/)?/ ), b : query ( "q" , "1,\")\\" ),"#;
    let entries = matches(text);
    assert!(entries.broken.is_empty(), "{:?}", entries.broken);
    assert_eq!(
        printed(&entries),
        [r#"a: header("x", /^(a,b)/(c\/)?/)"#, r#"b: query("q", "1,\")\\")"#]
    );
}

#[test]
fn a_fault_has_its_line_and_column_and_spares_its_neighbours() {
    let entries = matches(
        "# 注释\n  new: heder(\"x\", \"é\"), old: cookie(\"é\" \"1\"), b: query(\"q\", \"\")",
    );
    let faults: Vec<_> =
        entries.broken.iter().map(|each| (&*each.names[0], each.position)).collect();
    assert_eq!(faults, [("new", (2, 8)), ("old", (2, 41))]);
    assert!(entries.broken[0].message.contains("did you mean `header`?"));
    assert_eq!(printed(&entries), [r#"b: query("q", "")"#]);
}

#[test]
fn a_weight_is_a_whole_number_up_to_a_million_given_once() {
    for text in ["a: -1", "a: 1000001", "a: 2.5", "a: 20%", "a:", "a 20", "a: 1, a: 2", ",a: 1"] {
        assert_eq!(weights(text).broken.len(), 1, "{text}");
    }
    assert_eq!(printed(&weights("a:0,b: 1000000,\r\n\r\na: 0")), ["a: 0", "b: 1000000"]);
}

#[test]
fn a_missing_comma_breaks_both_weights() {
    let names = &weights("new: 20 old: 80").broken[0].names;
    assert!(names.contains(&"new".into()) && names.contains(&"old".into()));
}

fn rule() -> impl Strategy<Value = String> {
    let value =
        prop_oneof![r#""([a-z,:#()/ é]|\\"|\\\\){0,8}""#, r"/\^?([a-z,:#]|\\/|\(a\|b\)){1,6}/"];
    ("[a-z][a-z0-9-]{0,6}", "header|cookie|query", "[a-z-]{1,6}", value)
        .prop_map(|(service, kind, name, value)| format!("{service}: {kind}(\"{name}\", {value})"))
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn rules_read_back_as_written_however_they_are_separated(
        rules in prop::collection::vec((rule(), ",|, |\n|,\r\n|\n\n  # a: note\n"), 0..6),
    ) {
        let text: String = rules.iter().map(|(rule, separator)| format!("{rule}{separator}")).collect();
        let entries = matches(&text);
        prop_assert!(entries.broken.is_empty(), "{:?}", entries.broken);
        prop_assert_eq!(printed(&entries), rules.into_iter().map(|(rule, _)| rule).collect::<Vec<_>>());
    }

    #[test]
    fn a_rule_cut_short_is_broken_and_still_names_its_service(rule in rule(), cut: prop::sample::Index) {
        let colon = rule.find(':').unwrap();
        let kept: String = rule.chars().take(colon + cut.index(rule.chars().count() - colon)).collect();
        let entries = matches(&kept);
        prop_assert_eq!(&*entries.broken[0].names[0], &rule[..colon]);
    }

    #[test]
    fn every_fault_in_any_text_lies_inside_it(
        text in r#"(new|header|query|[:,()"/\\#\n 7é\u{a0}]){0,30}"#,
    ) {
        for broken in matches(&text).broken.iter().chain(&weights(&text).broken) {
            let line = text.lines().nth(broken.position.0 as usize - 1).unwrap();
            prop_assert!(broken.position.1 as usize <= line.chars().count() + 1);
        }
    }
}
