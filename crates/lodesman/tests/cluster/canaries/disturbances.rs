//! What people and Kubernetes do to a Deployment in mid-release.

use serde_json::json;

use super::app::{App, Manifests, tag_of};
use super::stage::Stage;
use super::wait::until;
use crate::support::assert_mentions;

#[test]
fn a_release_survives_undo_a_third_image_scaling_eviction_and_a_drain() {
    Stage::test(async |stage| {
        tokio::join!(
            undo(stage),
            third_image(stage),
            scaling(stage),
            eviction(stage),
            drain(stage),
            rollback_and_retry(stage),
        );
    });
}

async fn awaiting(stage: &Stage<'_>, manifests: Manifests) -> App {
    let app = manifests.manual().deploy(stage).await;
    app.release("2", "awaiting").await;
    app
}

/// The release must still be under way, and must end well.
async fn goes_on(stage: &Stage<'_>, app: App, tag: &str) {
    app.is_served_by(&["1", tag]).await;
    assert_eq!(app.attempt(tag).await["phase"], "awaiting", "{}", app.name);
    stage.release(&format!("promote deploy/{}", app.name)).await.success();
    app.rolls_out(tag).await;
    app.lost_nothing().await;
}

async fn undo(stage: &Stage<'_>) {
    let app = awaiting(stage, Manifests::new("undone", 4)).await;
    stage.kubectl("rollout undo deployment/undone").await;
    app.rolls_out("1").await;
    app.is_served_by(&["1"]).await;
    assert_mentions(&app.event("CanaryWithdrawn").await, "reverted");
    let state = app.state().await;
    assert!(state["current"].is_null(), "{state}");
    app.lost_nothing().await;
}

async fn third_image(stage: &Stage<'_>) {
    let app = awaiting(stage, Manifests::new("third", 4)).await;
    app.release("3", "awaiting").await;
    app.has_pods("3 ready of 1, 2 held of 3").await;
    assert_eq!(app.attempt("2").await["phase"], "withdrawn");
    goes_on(stage, app, "3").await;
}

async fn scaling(stage: &Stage<'_>) {
    let app = awaiting(stage, Manifests::new("scaled", 4).surge("50%")).await;
    app.has_pods("4 ready of 1, 2 held of 2").await;
    stage.kubectl("scale deployment/scaled --replicas=8").await;
    app.has_pods("8 ready of 1, 4 held of 2").await;
    app.is_served_by(&["1", "2"]).await;
    stage.kubectl("scale deployment/scaled --replicas=2").await;
    app.has_pods("2 ready of 1, 1 held of 2").await;
    goes_on(stage, app, "2").await;
}

async fn eviction(stage: &Stage<'_>) {
    let app = awaiting(stage, Manifests::new("evicted", 2)).await;
    let pods = app.pods().await;
    let name = &pods.iter().find(|pod| tag_of(pod) == "1").unwrap()["metadata"]["name"];
    let path = format!("/api/v1/namespaces/default/pods/{}/eviction", name.as_str().unwrap());
    let eviction =
        json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}});
    stage.cluster.api.post(&path, &eviction).await;
    app.has_pods("2 ready of 1, 1 held of 2").await;
    for pod in app.pods().await.iter().filter(|pod| tag_of(pod) == "1") {
        assert!(pod["spec"]["readinessGates"].is_null(), "a stable pod has a gate: {pod}");
    }
    goes_on(stage, app, "2").await;
}

async fn drain(stage: &Stage<'_>) {
    let mut manifests = Manifests::new("drained", 2);
    let term = json!({"key": "kubernetes.io/hostname", "operator": "In", "values": ["node-1"]});
    manifests.deployment["spec"]["template"]["spec"]["affinity"] = json!({"nodeAffinity": {
        "preferredDuringSchedulingIgnoredDuringExecution":
            [{"weight": 100, "preference": {"matchExpressions": [term]}}],
    }});
    let app = awaiting(stage, manifests).await;
    stage.kubectl("create pdb drained --selector=app=drained --max-unavailable=1").await;
    let budget = "/apis/policy/v1/namespaces/default/poddisruptionbudgets/drained";
    let status = async || stage.cluster.api.get(budget).await["status"].take();
    until("the budget", status, |status| status["disruptionsAllowed"] == 1).await;
    let on_the_node = async || {
        let pods = app.pods().await;
        pods.iter().filter(|pod| pod["spec"]["nodeName"] == "node-1").count()
    };
    assert!(on_the_node().await >= 2);
    // The selector spares the other Deployments of this test.
    stage.kubectl("drain node-1 --pod-selector=app=drained").await;
    app.has_pods("2 ready of 1, 1 held of 2").await;
    assert_eq!(on_the_node().await, 0);
    goes_on(stage, app, "2").await;
}

async fn rollback_and_retry(stage: &Stage<'_>) {
    let app = awaiting(stage, Manifests::new("retried", 2)).await;
    stage.release("rollback deploy/retried").await.success();
    app.reaches("2", "failed").await;
    app.is_served_by(&["1"]).await;
    assert_eq!(app.census().await, "2 ready of 1, 1 held of 2");
    stage.release("retry deploy/retried").await.success();
    app.event("CanaryRetried").await;
    app.reaches("2", "awaiting").await;
    goes_on(stage, app, "2").await;
}
