//! The chart with `gateway.enabled`. It is scoped here, which leaves it the fewest rights.

use lodesman_testkit::cluster::{self, Api};
use lodesman_testkit::{Client, HOST, Protocol, Request, Service, eventually, eventually_equals};
use serde_json::{Value, json};

use super::container::Container;
use super::release::{self, Release};

#[test]
fn it_waits_for_the_crds_and_then_serves_a_gateway_with_the_rights_that_it_grants() {
    cluster::test(async |cluster| {
        let release = Release::prepare(cluster, "controller").await;
        let api = &release.cluster.api;
        api.create_namespace("shop").await;
        let values = [
            "--set=gateway.enabled=true,controller.shutdownGracePeriod=0",
            "--set=controller.scope.enabled=true,controller.scope.namespace=shop",
        ];
        let notes = release.helm("install", &values).await;
        assert!(notes.contains("GatewayClass lodesman was NOT created"), "{notes}");
        release.cluster.install_gateway_api().await;
        // Helm reads the list of APIs, which the API server updates a moment after it serves one.
        eventually("an upgrade creates the class", async || {
            release.helm("upgrade", &values).await.contains("the Gateways of class lodesman")
        })
        .await;

        let backend = cluster::echo("web");
        api.apply(&Service::new("web").namespace("shop").endpoint(backend.address())).await;
        create_gateway_and_route(api).await;
        let pod = release.admitted_pod(2).await;
        let container = Container::start(release.cluster, &pod).await;
        let service = gateway_s_service(api).await;
        assert_eq!(service["spec"]["type"], "LoadBalancer");
        let ingresses = api.get(&format!("{SERVICES}/lodesman-controller")).await;
        assert_eq!(service["spec"]["selector"], ingresses["spec"]["selector"]);

        let status = format!("{SERVICES}/{}/status", service["metadata"]["name"].as_str().unwrap());
        api.patch(&status, &release::load_balancer("192.0.2.2")).await;
        let accepted = json!("True");
        for (object, pointer, expected) in [
            ("gatewayclasses/lodesman", "/status/conditions/0/status", &accepted),
            ("namespaces/shop/gateways/edge", "/status/addresses/0/value", &json!("192.0.2.2")),
            ("namespaces/shop/httproutes/web", "/status/parents/0/conditions/0/status", &accepted),
        ] {
            let path = format!("/apis/{VERSION}/{object}");
            let shown = async || api.get(&path).await.pointer(pointer).cloned();
            eventually_equals(object, Some(expected.clone()), shown).await;
        }

        let mut address = container.port("http");
        let pod_port = service["spec"]["ports"][0]["targetPort"].as_u64().unwrap();
        address.set_port(pod_port.try_into().unwrap());
        eventually_equals("the route", Some("web".to_owned()), async || {
            let mut client = Client::plain(address, Protocol::Http1).await.ok()?;
            Some(client.send(&Request::get("/")).await.outcome())
        })
        .await;
        container.stop().await;
        release
            .may_not(&[
                "create services -n shop",
                "patch httproutes -n shop",
                "patch gateways -n shop",
                "patch gatewayclasses",
                "list httproutes -n default",
            ])
            .await;
    });
}

const VERSION: &str = "gateway.networking.k8s.io/v1";
const SERVICES: &str = "/api/v1/namespaces/lodesman/services";

async fn create_gateway_and_route(api: &Api) {
    let listener = json!({"name": "http", "protocol": "HTTP", "port": 80});
    api.create(&json!({
        "apiVersion": VERSION, "kind": "Gateway", "metadata": {"name": "edge", "namespace": "shop"},
        "spec": {"gatewayClassName": "lodesman", "listeners": [listener]},
    }))
    .await;
    api.create(&json!({
        "apiVersion": VERSION, "kind": "HTTPRoute", "metadata": {"name": "web", "namespace": "shop"},
        "spec": {
            "parentRefs": [{"name": "edge"}], "hostnames": [HOST],
            "rules": [{"backendRefs": [{"name": "web", "port": 80}]}],
        },
    }))
    .await;
}

async fn gateway_s_service(api: &Api) -> Value {
    let path = format!("{SERVICES}?labelSelector=gateway.networking.k8s.io/gateway-name%3Dedge");
    eventually_equals("the Gateway's Services", 1, async || api.list(&path).await.len()).await;
    api.list(&path).await.remove(0)
}
