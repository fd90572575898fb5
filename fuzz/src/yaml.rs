//! The YAML builder, which turns a file's bytes into a tree. The input is the file.
//!
//! Any input must give either an error at a place in the text, or a tree that keeps the builder's
//! promises: bounded depth, sorted and unique keys, and positions inside the text. Each document must
//! also read the same after it is written out as JSON.

use lodesman_objects::{
    FieldPath,
    yaml::{Node, Text, Tree, decode},
};
use serde_json::{Value, json};

const MAX_DEPTH: usize = 100;

pub fn check(input: &[u8]) {
    let tree = match Tree::parse(input) {
        Ok(tree) => tree,
        Err(error) => {
            assert!(!error.message.is_empty());
            return check_offset(&error.text, error.offset);
        }
    };
    for document in tree.documents() {
        let depth = check_node(tree.text(), document);
        assert!(depth <= MAX_DEPTH, "values nest {depth} deep");
        let value = decode::<Value>(document).value.expect("every tree is some JSON value");
        // The object that is put round the value adds one level.
        if depth < MAX_DEPTH {
            check_round_trip(&json!({ "value": value }));
        }
    }
}

/// Returns how deep the node nests.
fn check_node(text: &Text, node: Node<'_>) -> usize {
    for span in [node.span(), node.locate(&FieldPath::default(), Some((2, 2)))] {
        assert!(span.start <= span.end);
        check_offset(text, span.start);
    }
    assert!(text.as_str().get(node.span()).is_some(), "a span is outside the text");
    if !node.is_mapping() && !node.is_sequence() {
        assert!(node.text().is_some(), "a scalar has no text");
        return 0;
    }
    let keys: Vec<_> = node.entries().map(|(key, _)| key.text().expect("a key is text")).collect();
    assert!(keys.is_sorted_by(|one, other| one < other), "{keys:?}");
    for (key, (_, value)) in keys.iter().zip(node.entries()) {
        assert_eq!(node.get(key).map(Node::id), Some(value.id()));
    }
    let children = node.items().chain(node.entries().map(|(_, value)| value));
    1 + children.map(|child| check_node(text, child)).max().unwrap_or(0)
}

/// Compares the line and column of `offset` with a plain count of the characters before it.
fn check_offset(text: &Text, offset: usize) {
    let before = text.as_str().get(..offset).expect("an offset is on a character of the text");
    let line = before.matches('\n').count() + 1;
    let column = before.chars().rev().take_while(|c| *c != '\n').count() + 1;
    let position = text.position(offset);
    assert_eq!((position.line, position.column), (line, column));
}

fn check_round_trip(value: &Value) {
    let tree = Tree::parse(value.to_string().as_bytes()).expect("JSON is accepted");
    let values: Vec<_> = tree.documents().map(|it| decode::<Value>(it).value.unwrap()).collect();
    assert_eq!(values, std::slice::from_ref(value));
}

#[cfg(test)]
mod tests {
    use std::{fs, path::Path};

    use proptest::{prelude::*, sample::Index, test_runner::RngSeed};

    const TOKENS: &str =
        r#"(a|é|1|~|: |- |\n| |\t|\[|\]|\{|\}|,|"|'|\\|\||>|&a |\*a|<<|#|---|\? |!!str ){0,6}"#;

    fn seeds() -> Vec<Vec<u8>> {
        let folder = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("seeds/yaml"));
        let mut seeds: Vec<_> =
            folder.unwrap().map(|seed| fs::read(seed.unwrap().path()).unwrap()).collect();
        seeds.sort();
        seeds
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            cases: 2048,
            ..ProptestConfig::default()
        })]

        #[test]
        fn mutated_seeds_pass(
            mut input in prop::sample::select(seeds()),
            edits in prop::collection::vec((any::<Index>(), 0..8_usize, TOKENS), 1..3),
        ) {
            for (start, length, replacement) in edits {
                let start = start.index(input.len() + 1);
                input.splice(start..input.len().min(start + length), replacement.bytes());
            }
            super::check(&input);
        }
    }
}
