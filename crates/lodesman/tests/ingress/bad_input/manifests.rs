//! Tests manifests at and past their limits, read by `check` with its memory and CPU time capped.

use std::{fs, process::Command};

use lodesman_testkit::{ConfigMap, Ingress, Manifest};
use serde_json::json;

use crate::BINARY;

const CAPPED: &str = r#"ulimit -v 2097152 && ulimit -t 20 && exec "$@""#;

/// The errors that it prints, if any.
fn check(write: impl FnOnce(&std::path::Path)) -> Option<String> {
    let folder = tempfile::tempdir().unwrap();
    let settings = (ConfigMap::default().set("allow-snippet-annotations", "true"))
        .set("annotations-risk-level", "Critical");
    fs::write(folder.path().join("settings.yaml"), settings.render()).unwrap();
    write(&folder.path().join("input.yaml"));
    let mut command = Command::new("sh");
    command.args(["-c", CAPPED, "sh", BINARY, "check", "--configmap", ConfigMap::REFERENCE, "-f"]);
    let output = command.arg(folder.path()).output().unwrap();
    let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert!(matches!(output.status.code(), Some(0 | 1)), "{}: {text:.500}", output.status);
    (!output.status.success()).then_some(text)
}

/// The text for `size` is accepted, and that for `over` refused with `words`.
#[track_caller]
fn is_bounded(size: usize, over: usize, words: &str, text: impl Fn(usize) -> String) {
    let errors = |size| check(|file| fs::write(file, text(size)).unwrap());
    errors(size).inspect(|errors| panic!("{size} is refused: {errors:.500}"));
    let errors = errors(over).unwrap_or_default();
    assert!(errors.contains(words), "{over} is not refused with {words:?}: {errors:.500}");
}

fn annotated(name: &str, value: &str) -> String {
    Ingress::to("old").prefix("/", "new").annotation(name, value).render()
}

fn times(count: usize, piece: impl Fn(usize) -> String) -> String {
    (0..count).map(piece).collect()
}

#[test]
fn nesting_and_aliases_are_bounded() {
    let object =
        |rest: String| format!("apiVersion: a.test/v1\nkind: A\nmetadata: {{name: a}}\n{rest}");
    let nested = |depth| object(format!("a: {}{}", "[".repeat(depth), "]".repeat(depth)));
    is_bounded(99, 100, "more than 100 deep", nested);
    is_bounded(1, 1 << 20, "recursion limit", nested);
    is_bounded(15, 60, "aliases expand", |levels| {
        let doubling = times(levels, |at| format!("a{0}: &a{0} [*a{at}, *a{at}]\n", at + 1));
        object(format!("a0: &a0 a\n{doubling}"))
    });
}

#[test]
fn release_rules_are_bounded_in_an_annotation_and_over_all_paths() {
    let rules = |count| times(count, |at| format!("new: header(\"a\", \"{at}\")\n"));
    is_bounded(1000, 1001, "more than 1000", |count| annotated("service-match", &rules(count)));
    is_bounded(50, 51, "100000", |paths| {
        let both = |ingress: Ingress, at| {
            ingress.prefix(&format!("/{at}"), "old").prefix(&format!("/{at}"), "new")
        };
        (0..paths)
            .fold(Ingress::new("app"), both)
            .annotation("service-match", &rules(1000))
            .render()
    });
}

#[test]
fn a_regular_expression_is_bounded_in_length_and_in_what_it_unfolds_to() {
    let rule =
        |source: String| annotated("service-match", &format!("new: header(\"a\", /{source}/)"));
    is_bounded(16_384, 16_385, "longer than", |length| rule("a".repeat(length)));
    is_bounded(2000, 1 << 30, "size limit", |count| rule(format!("a.{{1,{count}}}")));
    is_bounded(1, 600, "size limit", |count| {
        rule(times(count, |at| format!("(?=(?:ab|c){{{}}})", 1000 + at)))
    });
    is_bounded(60, 5000, "invalid", |depth| {
        rule(format!("{}a{}", "(".repeat(depth), ")".repeat(depth)))
    });
}

#[test]
fn an_ingresss_expressions_are_bounded_in_sum() {
    // Each of these takes just under a mebibyte.
    const LARGE: &str = "(?:ab){20000}";
    is_bounded(16, 17, "16 MiB in all", |count| {
        annotated("service-match", &times(count, |_| format!("new: header(\"a\", /{LARGE}/)\n")))
    });
    is_bounded(16, 17, "16 MiB in all", |count| {
        let add = |ingress: Ingress, at| {
            ingress.path("ImplementationSpecific", &format!("/{at}/{LARGE}"), "old")
        };
        (0..count).fold(Ingress::new("app"), add).annotation("use-regex", "true").render()
    });
    is_bounded(16, 4000, "16 MiB in all", |count| {
        annotated("server-snippet", &format!("rewrite \"{LARGE}\" /a;\n").repeat(count))
    });
    is_bounded(63, 1500, "size limit", |count| {
        annotated("server-alias", &format!("~^(?:[a-z]-){{{count}}}[.]test$"))
    });
}

#[test]
fn snippets_and_variables_are_bounded() {
    let snippet = |text: String| annotated("server-snippet", &text);
    is_bounded(16, 100_000, "nested 16 deep", |depth| {
        snippet("location /a {".repeat(depth) + &"}".repeat(depth))
    });
    is_bounded(4096, 4097, "4096 directives", |count| snippet("set $a b;\n".repeat(count)));
    is_bounded(9, 10, "over 100000", |paths| {
        let add = |ingress: Ingress, at| ingress.prefix(&format!("/{at}"), "old");
        let locations = times(1000, |at| format!("location ~ /{at}$ {{}}\n"));
        let ingress = (0..paths).fold(Ingress::new("app"), add);
        ingress.annotation("configuration-snippet", &locations).render()
    });
    is_bounded(256, 257, "256 variables", |count| {
        annotated("upstream-vhost", &"$uri".repeat(count))
    });
    is_bounded(128, 129, "over 256", |count| {
        let data: serde_json::Map<_, _> =
            (0..count).map(|at| (format!("x-{at}"), "$uri$uri".into())).collect();
        let map = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "extra"}, "data": data});
        let ingress = Ingress::to("old").annotation("auth-url", "http://auth.invalid/");
        format!("{}\n---\n{map}", ingress.annotation("auth-proxy-set-headers", "extra").render())
    });
}
