//! Tests the limit on the work that regular expressions and snippets do for one request.

use lodesman_testkit::{Backend, Ingress, Request};

use super::budgets::capped;

#[tokio::test]
async fn a_lookaround_that_reads_too_much_gives_500_and_never_the_unguarded_route() {
    let app = Backend::echo("app");
    let guarded =
        (Ingress::new("guarded").path("ImplementationSpecific", "/(?:(?=.*a).)*b", "app"))
            .annotation("use-regex", "true")
            .annotation("allowlist-source-range", "192.0.2.0/24");
    let proxy = capped("true").with(&app).with(&guarded).start().await;
    for (length, end, outcome) in [(1000, "", "app"), (1000, "ba", "403"), (8000, "ba", "500")] {
        let reply = proxy.get(&format!("/{}{end}", "a".repeat(length))).await;
        assert_eq!(reply.outcome(), outcome, "{length} and {end:?}");
    }
}

#[tokio::test]
async fn without_lookaround_the_longest_path_is_searched_even_if_it_ends_in_a_newline() {
    let (app, other) = (Backend::echo("app"), Backend::echo("other"));
    let nested =
        Ingress::new("nested").path("ImplementationSpecific", "/(a+)+(.*)a(.*)b$", "other");
    let builder = capped("true").with(&nested.annotation("use-regex", "true"));
    let proxy = builder.with(&app).with(&other).start().await;
    for (end, outcome) in [("", "app"), ("%0A", "app"), ("b", "other"), ("b%0A", "other")] {
        let reply = proxy.get(&format!("/{}{end}", "a".repeat(8000))).await;
        assert_eq!(reply.outcome(), outcome, "{end:?}");
    }
}

#[tokio::test]
async fn the_searches_and_values_of_a_snippet_are_bounded_in_sum() {
    let app = Backend::echo("app");
    let snippets = [
        ("search", "if ($http_x ~ \"[ab]c\") { return 403; }\n".repeat(200)),
        ("set", "set $copy $http_x;\n".repeat(200)),
        ("request", (0..200).map(|at| format!("proxy_set_header x-{at} $http_x;\n")).collect()),
        (
            "response",
            (0..200).map(|at| format!("more_set_headers \"x-a: {at}$http_x\";\n")).collect(),
        ),
    ];
    let mut builder = capped("true").with(&app).setting("allow-snippet-annotations", "true");
    for (name, snippet) in &snippets {
        let ingress = Ingress::new(name).prefix(&format!("/{name}"), "app");
        builder = builder.with(&ingress.annotation("configuration-snippet", snippet));
    }
    let proxy = builder.setting("annotations-risk-level", "Critical").start().await;
    for (name, _) in snippets {
        let with = |length| Request::get(&format!("/{name}")).header("x", &"a".repeat(length));
        // The backend takes no more than a hundred headers, and says so with a status of its own.
        assert!(proxy.send(&with(500)).await.status < 500, "{name}");
        assert_eq!(proxy.send(&with(8000)).await.status, 500, "{name}");
    }
}
