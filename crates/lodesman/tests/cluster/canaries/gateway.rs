//! A Deployment that only routes of Gateway API lead to, one of them from another namespace.

use std::time::Duration;

use lodesman_testkit::{Load, Protocol, grpc};
use serde_json::{Value, json};

use super::app::Manifests;
use super::stage::Stage;
use crate::support::{assert_mentions, host_of, visit};

const GROUP: &str = "gateway.networking.k8s.io";
const WEBHOOKS: &str = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations";

#[test]
fn canaries_hold_on_routes_even_when_a_call_of_the_webhook_fails() {
    Stage::test_with_gateway_api(async |stage| {
        let api = &stage.cluster.api;
        let manifests = Manifests { is_routed: false, ..Manifests::new("shop", 2) };
        api.create_namespace("edge").await;
        for object in gateway().iter().chain([&route("HTTPRoute", "edge", "shop")]) {
            api.apply(object).await;
        }
        // The first call goes where nobody answers, as it may just after a replica has crashed.
        let mut configuration = api.list(WEBHOOKS).await.remove(0);
        configuration["webhooks"][0]["clientConfig"]["service"]["name"] = json!("crashed");
        let path = format!("{WEBHOOKS}/{}", configuration["metadata"]["name"].as_str().unwrap());
        api.patch(&path, &json!({"webhooks": configuration["webhooks"]})).await;

        let app = manifests.deploy(stage).await;
        app.is_served_by(&["1"]).await;
        let load = |proxy: &_| Load::paced(*proxy, &visit("shop"), 1, Duration::from_millis(20));
        let _loads: Vec<_> = app.proxies.iter().map(load).collect();
        app.release("fails", "failed").await;
        let verdict = stage.release("status deploy/shop --wait").await;
        assert_eq!(verdict.status.code(), Some(1), "{verdict:?}");
        assert_mentions(&verdict.stdout, "edge/httproute/shop rules[0]");
        app.is_served_by(&["1"]).await;
        assert_eq!(app.census().await, "2 ready of 1, 1 held of fails");

        api.apply(&manifests.service("calls", "grpc")).await;
        api.apply(&route("GRPCRoute", "default", "calls")).await;
        app.annotate("canary-promote", "manual").await;
        app.release("2", "awaiting").await;
        let call = grpc::call("/echo.Echo/Say").host(&host_of("calls")).body(grpc::message(b"hi"));
        app.answers(&call, Protocol::Http2, &app.revisions(&["1", "2"]).await).await;
        app.is_served_by(&["1", "2"]).await;
        stage.release("promote deploy/shop").await.success();
        app.rolls_out("2").await;
    });
}

fn gateway() -> [Value; 3] {
    let gateway = json!({
        "gatewayClassName": "ours", "addresses": [{"type": "lodesman/ingress"}],
        "listeners": [{
            "name": "http", "port": 80, "protocol": "HTTP",
            "allowedRoutes": {"namespaces": {"from": "All"}},
        }],
    });
    let grant = json!({
        "from": [{"group": GROUP, "kind": "HTTPRoute", "namespace": "edge"}],
        "to": [{"group": "", "kind": "Service"}],
    });
    let class = json!({"controllerName": "lodesman/gateway"});
    [
        object("GatewayClass", json!({"name": "ours"}), class),
        object("Gateway", json!({"name": "door", "namespace": "edge"}), gateway),
        object("ReferenceGrant", json!({"name": "edge", "namespace": "default"}), grant),
    ]
}

/// A route to a Service of the namespace `default`, with the Service's name as its own.
fn route(kind: &str, namespace: &str, service: &str) -> Value {
    let spec = json!({
        "parentRefs": [{"name": "door", "namespace": "edge"}], "hostnames": [host_of(service)],
        "rules": [{"backendRefs": [{"name": service, "namespace": "default", "port": 80}]}],
    });
    object(kind, json!({"name": service, "namespace": namespace}), spec)
}

fn object(kind: &str, metadata: Value, spec: Value) -> Value {
    json!({"apiVersion": format!("{GROUP}/v1"), "kind": kind, "metadata": metadata, "spec": spec})
}
