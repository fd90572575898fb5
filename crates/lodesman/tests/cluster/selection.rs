//! Which Ingresses are served, and what answers when none matches.

use lodesman_testkit::cluster::{self, Cluster};
use lodesman_testkit::{
    Certificate, ConfigMap, IngressClass, Lodesman, Request, Secret, Service, eventually, presented,
};

use crate::support::{install_app, lodesman, site, visit};

/// Runs a test with Ingresses of several classes, and one each in the namespaces `red` and `blue`.
fn with_sites(body: impl AsyncFnOnce(&Cluster)) {
    cluster::test(async |cluster| {
        let app = install_app(cluster).await;
        cluster.api.apply(&OTHER).await;
        let annotated = |name, class| site(name).class(None).annotation(CLASS_ANNOTATION, class);
        for ingress in [
            site("ours"),
            site("theirs").class(Some("other")),
            site("unknown").class(Some("unknown")),
            site("classless").class(None),
            annotated("legacy", "nginx"),
            annotated("their-legacy", "other"),
        ] {
            cluster.api.apply(&ingress).await;
        }
        for namespace in ["red", "blue"] {
            cluster.api.create_namespace(namespace).await;
            let service = Service::new("app").namespace(namespace).endpoint(app.address());
            cluster.api.apply(&service).await;
            cluster.api.apply(&site(namespace).namespace(namespace)).await;
        }
        body(cluster).await;
    });
}

const OTHER: IngressClass = IngressClass { name: "other", controller: "example.com/other" };

#[test]
fn class_flags_choose_ingresses() {
    with_sites(async |cluster| {
        let sites = ["ours", "theirs", "unknown", "classless", "legacy", "their-legacy"];
        let choices: [(&[&str], &[&str]); 7] = [
            (&[], &["ours", "legacy"]),
            (&["--watch-ingress-without-class"], &["ours", "classless", "legacy"]),
            (&["--watch-ingress-without-class=true"], &["ours", "classless", "legacy"]),
            (&["--watch-ingress-without-class=false"], &["ours", "legacy"]),
            (&["--controller-class", "example.com/other"], &["theirs", "legacy"]),
            (&["--ingress-class=other"], &["ours", "their-legacy"]),
            (
                &["--ingress-class=other", "--ingress-class-by-name"],
                &["ours", "theirs", "their-legacy"],
            ),
        ];
        for (flags, expected) in choices {
            let proxy = lodesman(cluster).arguments(flags).start().await;
            assert_eq!(served(&proxy, &sites).await, expected, "{flags:?}");
        }
    });
}

const CLASS_ANNOTATION: &str = "kubernetes.io/ingress.class";

#[test]
fn an_ingress_follows_its_class() {
    with_sites(async |cluster| {
        let proxy = lodesman(cluster).start().await;
        let class = IngressClass { name: "unknown", ..IngressClass::NGINX };
        cluster.api.apply(&class).await;
        proxy.eventually_answers(&visit("unknown"), "app").await;
        cluster.api.delete(&class).await;
        proxy.eventually_answers(&visit("unknown"), "404").await;

        for (class, outcome) in [("nginx", "app"), ("other", "404")] {
            cluster.api.apply(&site("theirs").class(Some(class))).await;
            proxy.eventually_answers(&visit("theirs"), outcome).await;
        }
    });
}

#[test]
fn a_namespace_selector_follows_labels() {
    with_sites(async |cluster| {
        cluster.kubectl(&["label", "namespace/red", "edge=public"]).await;
        let flag = "--watch-namespace-selector=edge in (public, both)";
        let proxy = lodesman(cluster).argument(flag).start().await;
        assert_eq!(served(&proxy, &["ours", "red", "blue"]).await, ["red"]);
        cluster.kubectl(&["label", "namespace/blue", "edge=both"]).await;
        proxy.eventually_answers(&visit("blue"), "app").await;
        cluster.kubectl(&["label", "namespace/red", "edge-"]).await;
        proxy.eventually_answers(&visit("red"), "404").await;
    });
}

#[test]
fn the_defaults_may_lie_outside_the_watched_namespace() {
    with_sites(async |cluster| {
        let [first, renewed] = [(); 2].map(|()| Certificate::covering(&["*.example.com"]));
        let fallback = cluster::echo("fallback");
        cluster.api.apply(&fallback).await;
        cluster.api.apply(&Secret::tls("wildcard", &first)).await;
        cluster.api.apply(&ConfigMap::default().set("proxy-body-size", "1k")).await;
        let proxy = lodesman(cluster)
            .arguments(["--watch-namespace=red", "--configmap", ConfigMap::REFERENCE])
            .argument("--default-ssl-certificate=default/wildcard")
            .argument("--default-backend-service=default/fallback")
            .start()
            .await;
        for (name, outcome) in [("red", "app"), ("blue", "fallback"), ("ours", "fallback")] {
            assert_eq!(proxy.send(&visit(name)).await.outcome(), outcome, "{name}");
        }
        assert_eq!(proxy.send(&upload("red")).await.status, 413);
        assert_eq!(presented(proxy.https_address(), "example.org").await, first.der());

        cluster.api.apply(&Secret::tls("wildcard", &renewed)).await;
        let rotated =
            async || presented(proxy.https_address(), "example.org").await == renewed.der();
        eventually("the renewed default certificate", rotated).await;
        let moved = cluster::echo("moved");
        cluster.api.apply(&Service::new("fallback").endpoint(moved.address())).await;
        proxy.eventually_answers(&visit("nobody"), "moved").await;
    });
}

#[test]
fn the_annotation_prefix_can_be_changed() {
    with_sites(async |cluster| {
        cluster.api.apply(&site("custom").annotation("example.com/proxy-body-size", "1k")).await;
        cluster.api.apply(&site("usual").annotation("proxy-body-size", "1k")).await;
        let proxy = lodesman(cluster).argument("--annotations-prefix=example.com").start().await;
        assert_eq!(proxy.send(&upload("custom")).await.status, 413);
        assert_eq!(proxy.send(&upload("usual")).await.outcome(), "app");
    });
}

fn upload(site: &str) -> Request {
    visit(site).body(vec![b'x'; 2048])
}

async fn served<'a>(proxy: &Lodesman, sites: &[&'a str]) -> Vec<&'a str> {
    let mut served = Vec::new();
    for &name in sites {
        match proxy.send(&visit(name)).await.outcome().as_str() {
            "app" => served.push(name),
            outcome => assert_eq!(outcome, "404", "{name}"),
        }
    }
    served
}
