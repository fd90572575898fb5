//! Tests the metrics that say what is wrong with the objects, and whether replicas agree on them.

use lodesman_testkit::{
    Backend, Certificate, ConfigMap, HOST, Ingress, Lodesman, Manifest, Port, Secret, Service,
    eventually, eventually_equals, pem_secret,
};
use serde_json::{Value, json};

use super::metrics::eventually_sums;
use crate::{lodesman, release};

async fn hash(proxy: &Lodesman) -> f64 {
    proxy.metrics().await.sum("nginx_ingress_controller_config_hash", &[])
}

/// Applies `edit`, and waits for a hash that the proxy has not had before.
async fn assert_changes(proxy: &Lodesman, seen: &mut Vec<f64>, edit: &impl Manifest) {
    proxy.apply(edit);
    let what = format!("a new hash for {}", edit.render());
    eventually(&what, async || !seen.contains(&hash(proxy).await)).await;
    seen.push(hash(proxy).await);
}

#[tokio::test]
async fn faults_in_objects_have_series_for_as_long_as_they_last() {
    let app = Backend::echo("app");
    let closed = Ingress::new("admin").prefix("/admin", "app").prefix("/root", "app");
    let split = release("old: 1, new: 0").host("split.test");
    let proxy = (lodesman().with(&app).with(&Service::new("old")).with(&Service::new("new")))
        .with(&closed.clone().annotation("allowlist-source-range", "nonsense"))
        .with(&split)
        .with(&Ingress::to("absent").host("absent.test"))
        .start()
        .await;
    let metrics = proxy.metrics().await;
    let named = |name, label: &str| -> Vec<_> {
        metrics.series(name).iter().map(|labels| labels[label].clone()).collect()
    };
    assert_eq!(named("lodesman_invalid_objects", "name"), ["admin"]);
    assert_eq!(named("lodesman_closed_routes", "ingress"), ["admin"]);
    assert_eq!(metrics.sum("lodesman_closed_routes", &[]), 2.0);
    // `new` has no share, so it needs no pods.
    assert_eq!(named("lodesman_services_without_endpoints", "service"), ["absent", "old"]);
    let orphans = "nginx_ingress_controller_orphan_ingress";
    assert_eq!(metrics.sum(orphans, &[("ingress", "absent"), ("type", "no-service")]), 1.0);
    assert_eq!(metrics.sum(orphans, &[("ingress", "app"), ("type", "no-endpoint")]), 1.0);
    assert_eq!(metrics.sum(orphans, &[]), 2.0);

    proxy.apply(&closed);
    for name in ["old", "absent"] {
        proxy.apply(&Service::new(name).endpoint(app.address()));
    }
    for name in ["invalid_objects", "closed_routes", "services_without_endpoints"] {
        eventually_sums(&proxy, &format!("lodesman_{name}"), &[], 0.0).await;
    }
    eventually_sums(&proxy, orphans, &[], 0.0).await;
}

#[tokio::test]
async fn the_hash_follows_all_that_is_served_by_and_nothing_else() {
    let app = Backend::echo("app");
    let ingress = Ingress::to("app").tls("tls").annotation("auth-type", "basic");
    let ingress = ingress.annotation("auth-secret", "users");
    let users = |file| pem_secret("users", &[("auth", file)]);
    let gateway = |kind: &str, spec: Value| {
        let metadata = json!({"name": "edge", "namespace": "default"});
        json!({"apiVersion": "gateway.networking.k8s.io/v1", "kind": kind, "metadata": metadata, "spec": spec})
    };
    let route = |timeout: &str| {
        let rule =
            json!({"backendRefs": [{"name": "app", "port": 80}], "timeouts": {"request": timeout}});
        gateway("HTTPRoute", json!({"parentRefs": [{"name": "edge"}], "rules": [rule]}))
    };
    let port = Port::reserve();
    let listener = json!({"name": "http", "protocol": "HTTP", "port": port.number()});
    let edge = gateway("Gateway", json!({"gatewayClassName": "lodesman", "listeners": [listener]}));
    let replica = |last_byte: u8| {
        let builder = lodesman().bind([127, 0, 0, last_byte]).with(&app).with(&ingress);
        builder.with(&users("ann:{PLAIN}one")).with(&edge).with(&route("1s"))
    };
    let proxy = replica(1).start().await;
    let other =
        (replica(2).with(&Service::new("unused")).with(&pem_secret("unused", &[("a", "b")])))
            .with(&Ingress::to("foreign").class(Some("other")))
            .start()
            .await;
    let seen = &mut vec![hash(&proxy).await];
    assert_eq!(seen[0], hash(&other).await);

    assert_changes(&proxy, seen, &ingress.clone().annotation("proxy-body-size", "2m")).await;
    assert_changes(&proxy, seen, &users("ann:{PLAIN}two")).await;
    assert_changes(&proxy, seen, &Secret::tls("tls", &Certificate::covering(&[HOST]))).await;
    assert_changes(&proxy, seen, &ConfigMap::default().set("keep-alive", "5")).await;
    assert_changes(&proxy, seen, &Service::new("app").endpoint(other.http_address())).await;
    assert_changes(&proxy, seen, &route("2s")).await;
}

#[tokio::test]
async fn a_replica_that_keeps_a_last_good_value_differs_from_one_that_never_had_it() {
    let (old, new) = (Backend::echo("old"), Backend::echo("new"));
    let good = release("old: 9, new: 1").annotation("proxy-body-size", "2m");
    let start = async |ingress| lodesman().with(&old).with(&new).with(ingress).start().await;
    let edits = [("service-weight", "old 9"), ("proxy-body-size", "2 megabytes")];
    let edits = edits.map(|(name, value)| good.clone().annotation(name, value));
    for broken in &edits {
        let (veteran, newcomer) = (start(&good).await, start(broken).await);
        let before = hash(&veteran).await;
        assert_changes(&veteran, &mut vec![before], broken).await;
        assert_ne!(hash(&veteran).await, hash(&newcomer).await);
        newcomer.apply(&good);
        eventually_equals("the mended replica's hash", before, async || hash(&newcomer).await)
            .await;
    }
}
