//! A Gateway's Service, from the Gateway's creation to its deletion.

use std::net::SocketAddr;

use lodesman_testkit::cluster::{self, Cluster, Relay, Treatment, path_of};
use lodesman_testkit::{Lodesman, Wire, eventually, eventually_equals};
use serde_json::{Value, json};

use super::{answers, class, gateway, path, prepare, proxy, route, shows};
use crate::support::{assert_mentions, events_of, lodesman, visit};

const SERVICES: &str = "/api/v1/namespaces/edge/services";

#[test]
fn a_gateway_has_a_service_for_as_long_as_it_is_ours() {
    cluster::test(async |cluster| {
        let _app = prepare(cluster).await;
        let relay = Relay::start(cluster);
        let is_creation = |line: &str| line.starts_with("POST") && line.contains("/services");
        relay.treat(
            move |line| if is_creation(line) { Treatment::Refuse(403) } else { Treatment::Pass },
        );
        let mut leader = proxy(cluster).env("KUBECONFIG", relay.kubeconfig()).start().await;
        let mut main = gateway("main");
        main["spec"]["infrastructure"] = json!({
            "labels": {"team": "shop", "lodesman/gateway-of": "forged"},
            "annotations": {"example.com/scheme": "internal"},
        });
        cluster.api.apply(&main).await;
        cluster.api.apply(&route("shop", "main", "app")).await;
        eventually("an Event says why there is no Service", async || {
            events_of(cluster, "main").await.iter().any(|event| event["reason"] == "ServiceFailed")
        })
        .await;
        assert_mentions(&leader.process.stderr(), "its Service cannot be made: refused");

        relay.treat(|_| Treatment::Pass);
        cluster.api.apply(&gateway("second")).await;
        let service = service_of(cluster, "main", |_| true).await;
        let labels = json!({
            "gateway.networking.k8s.io/gateway-name": "main", "lodesman/gateway-namespace": "default",
            "lodesman/gateway-of": "ingress-controller-leader", "team": "shop",
        });
        assert_eq!(service["metadata"]["labels"], labels);
        assert_eq!(service["metadata"]["annotations"]["example.com/scheme"], "internal");
        assert_eq!(service["spec"]["selector"], json!({"app": "proxy"}));
        answers(address(&leader, &service), "shop", "app").await;
        let second = service_of(cluster, "second", |_| true).await;
        answers(address(&leader, &second), "shop", "404").await;
        let balancer = json!({"status": {"loadBalancer": {"ingress": [{"ip": "10.244.9.7"}]}}});
        cluster.api.patch(&format!("{}/status", path_of(&service)), &balancer).await;
        shows(cluster, "gateways/main", "/status/addresses/0/value", json!("10.244.9.7")).await;

        edits_keep_what_is_not_ours(cluster, &service, main).await;

        // A replica that does not watch its own namespace serves the port from its first request.
        let scoped = proxy(cluster).bind([127, 0, 0, 2]).argument("--watch-namespace=default");
        let scoped = scoped.start().await;
        let mut wire = Wire::connect(address(&scoped, &service)).await;
        assert_eq!(wire.exchange(&visit("shop")).await.outcome(), "app");
        drop(scoped);

        // A missing class costs no Gateway its address. One that is deleted meanwhile loses it.
        leader.stop().await;
        cluster.api.delete(&class("lodesman", "")).await;
        cluster.api.delete(&gateway("second")).await;
        let _leader = proxy(cluster).start().await;
        let uids = async || {
            let services = cluster.api.list(SERVICES).await;
            services.iter().map(|it| it["metadata"]["uid"].clone()).collect::<Vec<_>>()
        };
        eventually_equals("the Services", [service["metadata"]["uid"].clone()], uids).await;

        cluster.api.apply(&class("other", "example.com/other")).await;
        cluster
            .api
            .patch(&path("gateways/main"), &json!({"spec": {"gatewayClassName": "other"}}))
            .await;
        eventually("no Service is left", async || uids().await.is_empty()).await;
    });
}

#[test]
fn a_new_service_is_as_private_as_that_of_the_ingresses() {
    const INTERNAL: &str = "service.beta.kubernetes.io/azure-load-balancer-internal";
    const NAME: &str = "external-dns.alpha.kubernetes.io/hostname";
    cluster::test(async |cluster| {
        let _app = prepare(cluster).await;
        let published = json!({
            "apiVersion": "v1", "kind": "Service",
            "metadata": {"name": "ingress", "namespace": "edge", "annotations": {INTERNAL: "true", NAME: "a.test"}},
            "spec": {
                "type": "LoadBalancer", "selector": {"app": "edge"}, "ports": [{"port": 80}],
                "externalTrafficPolicy": "Local", "loadBalancerSourceRanges": ["10.244.0.0/16"],
            },
        });
        cluster.api.apply(&published).await;
        let proxy = lodesman(cluster).env("POD_NAMESPACE", "edge");
        let _proxy = proxy.argument("--publish-service=edge/ingress").start().await;
        cluster.api.apply(&gateway("main")).await;
        let service = service_of(cluster, "main", |_| true).await;
        for field in ["selector", "externalTrafficPolicy", "loadBalancerSourceRanges"] {
            assert_eq!(service["spec"][field], published["spec"][field], "{field}");
        }
        let annotations = &service["metadata"]["annotations"];
        assert_eq!(json!([annotations[INTERNAL], annotations[NAME]]), json!(["true", null]));
    });
}

async fn edits_keep_what_is_not_ours(cluster: &Cluster, before: &Value, mut gateway: Value) {
    let theirs = json!({"cloud.example.com/id": "7"});
    let edit = json!({
        "metadata": {"labels": theirs, "annotations": theirs},
        "spec": {"selector": {"wrong": "pods"}},
    });
    cluster.api.patch(&path_of(before), &edit).await;
    service_of(cluster, "main", |it| it["spec"]["selector"] == json!({"app": "proxy"})).await;

    gateway["spec"]["infrastructure"] = json!({"labels": {"cost": "low"}});
    gateway["spec"]["addresses"] = json!([{"type": "IPAddress", "value": "10.244.9.7"}]);
    let dns =
        ["TCP", "UDP"].map(|it| json!({"name": it.to_lowercase(), "protocol": it, "port": 53}));
    gateway["spec"]["listeners"].as_array_mut().unwrap().extend(dns);
    cluster.api.apply(&gateway).await;
    let after = service_of(cluster, "main", |it| it["spec"]["ports"][2].is_object()).await;
    let ports = after["spec"]["ports"].as_array().unwrap();
    assert_eq!(
        Value::from_iter(ports.iter().map(|it| it["name"].clone())),
        json!(["tcp-53", "tcp-80", "udp-53"])
    );
    assert_eq!(ports[1], before["spec"]["ports"][0]);
    assert_eq!(after["spec"]["loadBalancerIP"], "10.244.9.7");
    let (labels, annotations) = (&after["metadata"]["labels"], &after["metadata"]["annotations"]);
    assert_eq!(
        json!([labels["team"], labels["cost"], labels["cloud.example.com/id"]]),
        json!([null, "low", "7"])
    );
    assert_eq!(
        json!([annotations["example.com/scheme"], annotations["cloud.example.com/id"]]),
        json!([null, "7"])
    );
}

/// Waits until the Gateway has a Service that meets the condition.
async fn service_of(cluster: &Cluster, gateway: &str, is_ready: impl Fn(&Value) -> bool) -> Value {
    let path =
        format!("{SERVICES}?labelSelector=gateway.networking.k8s.io/gateway-name%3D{gateway}");
    let mut found = None;
    eventually(&format!("the Service of {gateway}"), async || {
        found = cluster.api.list(&path).await.pop().filter(&is_ready);
        found.is_some()
    })
    .await;
    let mut service = found.unwrap();
    (service["apiVersion"], service["kind"]) = ("v1".into(), "Service".into());
    service
}

/// Where the Service's first port leads on this proxy.
fn address(proxy: &Lodesman, service: &Value) -> SocketAddr {
    let port = service["spec"]["ports"][0]["targetPort"].as_u64().unwrap();
    (proxy.http_address().ip(), port.try_into().unwrap()).into()
}
