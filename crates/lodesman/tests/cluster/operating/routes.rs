//! `lodesman release` on an HTTPRoute and a GRPCRoute, whose Gateway shares the Ingresses' ports.

use lodesman_testkit::{Client, Port, Protocol, Request, cluster, eventually};
use serde_json::{Value, json};

use super::{Stage, finish, handover::controller, version};
use crate::support::{assert_mentions, events_of, host_of, visit};

const VERSION: &str = "gateway.networking.k8s.io/v1";
const TERMS: &str = "--steps 10,50 --interval 200ms --min-requests 10 --deadline 10m";

#[test]
fn routes_are_shifted_judged_and_rolled_back() {
    cluster::test(async |cluster| {
        cluster.install_gateway_api().await;
        let stage = Stage::start(cluster).await;
        let (new, bad) = (cluster::echo("new"), version("bad", |_| (500, 0)));
        tokio::join!(stage.deploy(&new), stage.deploy(&bad));
        for object in manifests() {
            cluster.api.apply(&object).await;
        }
        stage.all_answer(&Request::get("/"), "old").await;
        orders(&stage).await;
        page(&stage).await;
        runs(&stage).await;
    });
}

async fn orders(stage: &Stage<'_>) {
    let written = rules(stage, "httproutes").await;
    let rehearsed = stage.release("shift httproute/app new=20 --dry-run").await.success();
    assert_mentions(&rehearsed, "+ old: 80, new: 20");
    assert_eq!(rules(stage, "httproutes").await, written);

    let shifted = stage.release("shift httproute/app new=20").await.success();
    assert_mentions(&shifted, "Applied by 2 replicas");
    assert_eq!(stage.answering(&Request::get("/")).await, ["new", "old"]);
    let mut expected = written.clone();
    let mut copy = written[0]["backendRefs"][0].clone();
    (copy["name"], copy["weight"]) = (json!("new"), json!(20));
    expected[0]["backendRefs"][0]["weight"] = json!(80);
    expected[0]["backendRefs"].as_array_mut().unwrap().push(copy);
    assert_eq!(rules(stage, "httproutes").await, expected);

    // The rule has two matches, and each of the 40 requests must be counted once.
    let release = status(stage).await["releases"][0].take();
    let requests = [0, 1].map(|at| release["versions"][at]["requests"].as_u64().unwrap());
    assert_eq!(
        (&release["ingress"], &release["routes"]),
        (&json!("httproute/app"), &json!(["web"]))
    );
    assert_eq!(requests[0] + requests[1], 40, "{release}");

    stage.release("promote httproute.gateway.networking.k8s.io/app new").await.success();
    assert_eq!(stage.answering(&Request::get("/")).await, ["new"]);
    stage.release("rollback httproute/app").await.success();
    assert_eq!(stage.answering(&Request::get("/")).await, ["old"]);
    let events = events_of(stage.cluster, "app").await;
    let event = events.iter().find(|it| it["reason"] == "ReleasePromoted").unwrap();
    assert_eq!(event["involvedObject"]["kind"], "HTTPRoute");

    let shifted = stage.release("shift grpcroute/app new=30").await.success();
    assert_mentions(&shifted, "Applied by 2 replicas");
    assert_eq!(rules(stage, "grpcroutes").await[0]["backendRefs"][1]["weight"], 30);
    assert_mentions(
        &stage.release("status --window 100ms").await.success(),
        "default/grpcroute/app",
    );
    assert_mentions(&stage.release("status httproute/gone").await.failure(), "no HTTPRoute gone");
    assert_eq!(stage.answering(&visit("old")).await, ["old"]);
}

async fn page(stage: &Stage<'_>) {
    let port = Port::reserve();
    let mut ui = stage.spawn(&format!("ui httproute/app --port {}", port.number()));
    ui.listening_on(port.address()).await;
    let request = Request::get("/api/status").host("localhost");
    eventually("the page has the route's release", async || {
        let mut client = Client::plain(port.address(), Protocol::Http1).await.unwrap();
        let news: Value = serde_json::from_slice(&client.send(&request).await.body).unwrap();
        news["title"] == "HTTPRoute default/app"
            && news["status"]["releases"][0]["rollback"]["what"] == "back to old"
    })
    .await;
}

async fn runs(stage: &Stage<'_>) {
    let refused = stage.release(&format!("run httproute/app empty {TERMS}")).await;
    assert_mentions(&refused.failure(), "empty has no ready endpoint");

    // The proxies answer for a Service without endpoints, and those answers count against it.
    let loads = stage.load().await;
    let forced = stage.release(&format!("run httproute/app empty {TERMS} --force -o json")).await;
    let report: Value = serde_json::from_str(&forced.stdout).unwrap();
    let figures = &report["steps"][0]["new"];
    assert_eq!(report["outcome"], "rolled-back", "{forced:?}");
    assert!(figures["errors"] == figures["requests"] && figures["errors"] != 0, "{report}");

    let controller = controller(stage).await;
    let failed = stage.release(&format!("run httproute/app bad {TERMS}")).await;
    assert_eq!(failed.status.code(), Some(1), "{failed:?}");
    for words in ["the release controller carries out", "rolled back to old"] {
        assert_mentions(&failed.stdout, words);
    }
    finish(loads).await;

    let loads = stage.load().await;
    stage.release(&format!("run httproute/app new {TERMS}")).await.success();
    assert!(finish(loads).await.iter().all(|report| report.failures.is_empty()));
    assert_eq!(stage.answering(&Request::get("/")).await, ["new"]);
    assert_mentions(&stage.release("status httproute/app --wait").await.success(), "was promoted");
    eventually("the controller's log", async || {
        controller.stderr().contains("the run of new on HTTPRoute default/app ended")
    })
    .await;
}

async fn status(stage: &Stage<'_>) -> Value {
    let output = stage.release("status httproute/app --window 100ms -o json").await;
    serde_json::from_str(&output.success()).unwrap()
}

async fn rules(stage: &Stage<'_>, plural: &str) -> Value {
    let path = format!("/apis/{VERSION}/namespaces/default/{plural}/app");
    stage.cluster.api.get(&path).await["spec"]["rules"].take()
}

fn manifests() -> [Value; 5] {
    let object = |kind: &str, spec: Value| {
        let metadata = json!({"name": "app", "namespace": "default"});
        json!({"apiVersion": VERSION, "kind": kind, "metadata": metadata, "spec": spec})
    };
    let mut class = object("GatewayClass", json!({"controllerName": "lodesman/gateway"}));
    class["metadata"] = json!({"name": "app"});
    let listener = |name: &str| json!({"name": name, "port": 80, "protocol": "HTTP"});
    let mut calls = listener("calls");
    calls["hostname"] = host_of("calls").into();
    let gateway = json!({
        "gatewayClassName": "app", "addresses": [{"type": "lodesman/ingress"}],
        "listeners": [listener("web"), calls],
    });
    let set = json!({"set": [{"name": "x-tier", "value": "web"}]});
    let filters = json!([{"type": "RequestHeaderModifier", "requestHeaderModifier": set}]);
    let web = json!({"parentRefs": [{"name": "app", "sectionName": "web"}], "rules": [{
        "name": "web", "timeouts": {"request": "1m"},
        "matches": [{"path": {"value": "/"}}, {"path": {"value": "/cart"}}],
        "backendRefs": [{"name": "old", "port": 80, "filters": filters}],
    }]});
    let calls = json!({
        "parentRefs": [{"name": "app", "sectionName": "calls"}],
        "rules": [{"backendRefs": [{"name": "old", "port": 80}]}],
    });
    let empty = json!({
        "apiVersion": "v1", "kind": "Service", "metadata": {"name": "empty", "namespace": "default"},
        "spec": {"ports": [{"port": 80}]},
    });
    [class, empty, object("Gateway", gateway), object("GRPCRoute", calls), object("HTTPRoute", web)]
}
