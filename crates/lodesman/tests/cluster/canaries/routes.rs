//! Who reaches the held pods, and which Deployments are held at all.

use std::collections::BTreeSet;

use lodesman_testkit::{Client, Ingress, Protocol, Request, grpc};
use serde_json::json;

use super::app::{App, Manifests, revision_of, sample};
use super::stage::{Stage, items};
use super::wait::until;
use crate::support::{assert_mentions, host_of, visit};

#[test]
fn every_route_follows_a_release_and_only_what_can_be_judged_is_held() {
    Stage::test(async |stage| {
        tokio::join!(
            blue_green(stage),
            other_routes(stage),
            bad_annotation(stage),
            annotation_and_image_at_once(stage),
            recreate(stage),
            no_route(stage),
        );
    });
}

async fn blue_green(stage: &Stage<'_>) {
    let manifests = Manifests::new("blue", 3).surge("100%").manual().annotation("canary", "0");
    let app = manifests.annotation("canary-match", r#"header("x-preview", "yes")"#);
    let app = app.deploy(stage).await;
    // With the old pods still ready, only the proxies can have moved the traffic.
    app.keep_old_pods(true).await;
    app.release("2", "awaiting").await;
    app.has_pods("3 ready of 1, 3 held of 2").await;
    let (blue, green) = (app.revisions(&["1"]).await, app.revisions(&["2"]).await);
    app.answers(&visit("blue").header("x-preview", "yes"), Protocol::Http1, &green).await;
    for &proxy in &app.proxies {
        assert_eq!(sample(proxy, &visit("blue"), Protocol::Http1).await, blue);
    }

    let moves_at_once = async |proxy| {
        let mut client = Client::plain(proxy, Protocol::Http1).await.unwrap();
        let next = async || revision_of(&client.send(&visit("blue")).await);
        until("the first answer from green", next, |it| green.contains(it)).await;
        assert_eq!(sample(proxy, &visit("blue"), Protocol::Http1).await, green);
    };
    let promote = async { stage.release("promote deploy/blue").await.success() };
    tokio::join!(promote, moves_at_once(app.proxies[0]), moves_at_once(app.proxies[1]));
    app.has_pods("3 ready of 1, 3 ready of 2").await;
    app.is_served_by(&["2"]).await;
    app.keep_old_pods(false).await;
    app.rolls_out("2").await;
    app.reaches("2", "passed").await;
    app.lost_nothing().await;
}

async fn other_routes(stage: &Stage<'_>) {
    let (api, manifests) = (&stage.cluster.api, Manifests::new("shared", 2).manual());
    api.apply(&Ingress::new("second").host(&host_of("second")).prefix("/", "shared")).await;
    api.apply(&manifests.service("calls", "grpc")).await;
    let calls = Ingress::to("calls").host(&host_of("calls"));
    api.apply(&calls.annotation("backend-protocol", "GRPC")).await;
    let app = manifests.deploy(stage).await;
    let call = grpc::call("/echo.Echo/Say").host(&host_of("calls")).body(grpc::message(b"hello"));
    let all_are_served_by = async |tags: &[&str]| {
        let revisions = app.revisions(tags).await;
        app.is_served_by(tags).await;
        app.answers(&visit("second"), Protocol::Http1, &revisions).await;
        app.answers(&call, Protocol::Http2, &revisions).await;
    };
    all_are_served_by(&["1"]).await;
    app.release("2", "awaiting").await;
    all_are_served_by(&["1", "2"]).await;
    assert_eq!(through_the_service(stage, &app).await, app.revisions(&["1"]).await);
    stage.release("rollback deploy/shared").await.success();
    all_are_served_by(&["1"]).await;
    stage.release("promote deploy/shared").await.success();
    app.rolls_out("2").await;
    all_are_served_by(&["2"]).await;
    app.lost_nothing().await;
}

/// The revisions that answer on the endpoints which kube-proxy would use.
async fn through_the_service(stage: &Stage<'_>, app: &App) -> BTreeSet<String> {
    let slices = "/apis/discovery.k8s.io/v1/namespaces/default/endpointslices";
    let slices = format!("{slices}?labelSelector=kubernetes.io/service-name%3D{}", app.name);
    let mut revisions = BTreeSet::new();
    for slice in stage.cluster.api.list(&slices).await {
        for endpoint in items(&slice["endpoints"]) {
            let conditions = &endpoint["conditions"];
            if conditions["ready"] != false || conditions["serving"] != false {
                let ip = endpoint["addresses"][0].as_str().unwrap();
                let address = format!("{ip}:{}", slice["ports"][0]["port"]).parse().unwrap();
                revisions.extend(sample(address, &Request::get("/"), Protocol::Http1).await);
            }
        }
    }
    revisions
}

async fn bad_annotation(stage: &Stage<'_>) {
    let app = Manifests::new("typo", 2).annotation("canary-interval", "soon").deploy(stage).await;
    let event = app.event("CanaryInvalid").await;
    for words in ["Warning", "lodesman/canary-interval", "expected a time"] {
        assert_mentions(&event, words);
    }
    app.release("2", "blocked").await;
    app.has_pods("2 ready of 1, 1 held of 2").await;
    app.carries_load().await;
    let stable = app.revisions(&["1"]).await;
    assert_eq!(sample(app.proxies[0], &visit("typo"), Protocol::Http1).await, stable);
    app.annotate("canary-interval", "1s").await;
    app.reaches("2", "passed").await;
    app.rolls_out("2").await;
    app.lost_nothing().await;
}

/// The webhook hears of the first new pod before any watch has shown it the annotation.
async fn annotation_and_image_at_once(stage: &Stage<'_>) {
    let annotated = Manifests::new("sudden", 4);
    let mut plain = annotated.clone();
    plain.deployment["metadata"].as_object_mut().unwrap().remove("annotations");
    let app = plain.deploy(stage).await;
    assert!(app.state().await.is_null(), "a Deployment without the annotation has a state");
    stage.cluster.api.apply(&annotated.tag("fails")).await;
    app.reaches("fails", "failed").await;
    app.has_pods("3 ready of 1, 2 held of fails").await;
    app.is_served_by(&["1"]).await;

    stage.kubectl("delete deployment/sudden").await;
    until("the state to go", async || app.state().await, serde_json::Value::is_null).await;
}

async fn recreate(stage: &Stage<'_>) {
    let manifests = Manifests::new("recreated", 2).strategy(json!({"type": "Recreate"}));
    is_skipped(stage, manifests.deploy(stage).await, "Recreate").await;
}

async fn no_route(stage: &Stage<'_>) {
    let manifests = Manifests { is_routed: false, ..Manifests::new("worker", 2) };
    is_skipped(stage, manifests.deploy(stage).await, "no route").await;
}

async fn is_skipped(stage: &Stage<'_>, app: App, cause: &str) {
    let wait = format!("status deploy/{} --wait", app.name);
    assert_mentions(&stage.release(&wait).await.success(), "needs no canary");
    app.set_image("2").await;
    app.rolls_out("2").await;
    assert_mentions(&app.event("CanarySkipped").await, cause);
    let unjudged = stage.release(&wait).await;
    assert_eq!(unjudged.status.code(), Some(3), "{unjudged:?}");
    assert_mentions(&unjudged.stdout, cause);
}
