//! `check` and `explain request` read Gateway API's objects from a cluster where no proxy runs.

use lodesman_testkit::cluster;

use super::{class, gateway, prepare, route};
use crate::support::{answer, assert_mentions};

#[test]
fn check_and_explain_cover_our_gateways_and_only_count_the_others() {
    cluster::test(async |cluster| {
        let app = prepare(cluster).await;
        let mut theirs = gateway("theirs");
        theirs["spec"]["gatewayClassName"] = "other".into();
        let mut twin = route("shop", "inner", "gone");
        twin["metadata"]["name"] = "twin".into();
        let parents =
            [class("other", "example.com/other"), theirs, gateway("main"), gateway("inner")];
        let routes = [route("shop", "main", "app"), route("blog", "theirs", "gone"), twin];
        for object in parents.iter().chain(&routes) {
            cluster.api.apply(object).await;
        }

        let report = answer(cluster, &["check"]).await.stdout;
        assert_mentions(&report, "degraded HTTPRoute default/twin");
        assert_mentions(&report, "Gateway API  4 accepted, 1 degraded, 0 refused, 3 ignored");
        assert!(!report.contains("blog") && !report.contains("Ingress"), "{report}");

        let explain = ["explain", "request", "shop.example.com", "--gateway", "default/main"];
        assert_mentions(
            &answer(cluster, &explain[..3]).await.failure(),
            "default/inner, default/main",
        );
        let explanation = answer(cluster, &explain).await.success();
        assert_mentions(&explanation, "default/main, listener http (any host, port 80)");
        assert_mentions(&explanation, "from HTTPRoute default/shop, rules[0]");
        assert_mentions(&explanation, &app.address().to_string());
    });
}
