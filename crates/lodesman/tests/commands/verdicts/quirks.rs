//! What a running ingress-nginx does with some combinations, and Lodesman does not copy.

use lodesman_testkit::Ingress;

use super::{check, judged, site, with_snippets};

/// Each Ingress comes with a part of the reason why it differs, or with "" if it is the same.
fn assert_reasons(cases: Vec<(&str, Ingress, &str)>) {
    let ingresses = cases.iter().map(|(_, ingress, _)| ingress.clone());
    let outcome = check(&with_snippets(), ingresses, &[]);
    for (name, _, reason) in cases {
        let found = judged(&outcome, name);
        let verdict = if reason.is_empty() { "same" } else { "differs" };
        assert_eq!(found["verdict"], verdict, "{found:#}");
        assert!(found["reasons"].to_string().contains(reason), "{found:#}");
    }
}

#[test]
fn a_canary_that_ingress_nginx_may_pass_over_differs() {
    let canary = |name, host, service| {
        let ingress = Ingress::new(name).host(host).prefix("/", service);
        ingress.annotation("canary", "true").annotation("canary-weight", "10")
    };
    let (ignored, several) = ("ignore the canary default/next", "ingress-nginx uses one");
    assert_reasons(vec![
        ("shop", site("shop").prefix("/", "shop"), ignored),
        ("next", canary("next", "shop.test", "next"), ignored),
        ("preview", site("preview").prefix("/", "next"), "the canary of shop.test/"),
        ("wiki", site("wiki").prefix("/", "wiki"), several),
        ("red", canary("red", "wiki.test", "red"), several),
        ("blue", canary("blue", "wiki.test", "blue"), several),
        ("blog", site("blog").prefix("/", "blog").prefix("/old", "old"), ""),
        ("copy", canary("copy", "blog.test", "copy").prefix("/old", "old"), ""),
    ]);
}

#[test]
fn affinity_differs_where_a_canarys_rule_or_a_weight_of_zero_beats_the_cookie() {
    let (rule, zero) = ("rule beats the affinity cookie", "weight 0 loses the clients");
    let cases = [
        ("cookie", ("canary-by-header", "x-canary"), rule),
        ("cookie", ("canary-by-cookie", "canary"), rule),
        ("cookie", ("canary-weight", "0"), zero),
        ("cookie", ("canary-weight", "100"), zero),
        ("cookie", ("canary-weight", "10"), ""),
        ("cookie", ("affinity-canary-behavior", "legacy"), ""),
        ("", ("canary-by-header", "x-canary"), ""),
    ];
    for (affinity, (name, value), reason) in cases {
        let primary = site("shop").prefix("/", "shop").annotation("affinity", affinity);
        let canary = Ingress::new("next").host("shop.test").prefix("/", "next");
        let canary = canary.annotation("canary", "true").annotation(name, value);
        assert_reasons(vec![("shop", primary, reason), ("next", canary, "")]);
    }
}

#[test]
fn a_rewrite_target_that_equals_its_path_differs_except_at_the_root() {
    let own = |name, path| site(name).prefix(path, "app").annotation("rewrite-target", path);
    assert_reasons(vec![
        ("below", own("below", "/a"), "http://below.test/a/x"),
        ("root", own("root", "/"), ""),
        ("regex", own("regex", "/a").annotation("use-regex", "true"), ""),
    ]);
}

#[test]
fn cors_beside_a_snippets_condition_differs() {
    let with = |name, cors, snippet| {
        let ingress = site(name).prefix("/", "app").annotation("enable-cors", cors);
        ingress.annotation("configuration-snippet", snippet)
    };
    let condition = "if ($arg_a) { add_header X-A 1; }";
    assert_reasons(vec![
        ("both", with("both", "true", condition), "leaves them out"),
        ("off", with("off", "false", condition), ""),
        ("plain", with("plain", "true", "add_header X-A 1;"), ""),
    ]);
}
