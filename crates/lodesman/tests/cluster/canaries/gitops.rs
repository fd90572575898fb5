//! Tools that apply the same manifests again and again have nothing to undo, and Helm understands
//! the verdict.

use std::fs;

use lodesman_testkit::Manifest;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::app::{App, Manifests};
use super::stage::Stage;

#[test]
fn applying_again_changes_nothing_and_helm_waits_for_the_verdict() {
    Stage::test(async |stage| {
        tokio::join!(
            with_kubectl(stage, "client-side", "apply"),
            with_kubectl(stage, "server-side", "apply --server-side"),
            with_helm(stage),
            helm_waits_for_a_good_image(stage),
            helm_undoes_a_bad_image(stage),
        );
    });
}

async fn with_kubectl(stage: &Stage<'_>, name: &str, verb: &str) {
    let manifests = Manifests::new(name, 2).manual();
    let apply = async |tag: &str| {
        let file = stage.cluster.file(name, &manifests.clone().tag(tag).render());
        stage.kubectl(&format!("{verb} -f {file}")).await;
    };
    applies_again(stage, &manifests, apply).await;
}

async fn with_helm(stage: &Stage<'_>) {
    let manifests = Manifests::new("helm", 2).manual();
    let chart = chart_of(&manifests);
    let apply = async |tag: &str| {
        stage.helm(&upgrade("helm", &chart, tag)).await.success();
    };
    applies_again(stage, &manifests, apply).await;
}

async fn applies_again(stage: &Stage<'_>, manifests: &Manifests, apply: impl AsyncFn(&str)) {
    apply("1").await;
    let app = manifests.deployed(stage).await;
    apply("2").await;
    let changes_nothing = async |serving: &[&str]| {
        let before = snapshot(stage, &app).await;
        apply("2").await;
        app.carries_load().await;
        app.is_served_by(serving).await;
        assert_eq!(snapshot(stage, &app).await, before);
    };
    app.reaches("2", "awaiting").await;
    changes_nothing(&["1", "2"]).await;
    stage.release(&format!("promote deploy/{}", app.name)).await.success();
    app.rolls_out("2").await;
    app.reaches("2", "passed").await;
    changes_nothing(&["2"]).await;
    app.lost_nothing().await;
}

async fn helm_waits_for_a_good_image(stage: &Stage<'_>) {
    let manifests = Manifests::new("good", 2);
    let chart = chart_of(&manifests);
    stage.helm(&upgrade("good", &chart, "1")).await.success();
    let app = manifests.deployed(stage).await;
    stage.helm(&format!("{} --wait", upgrade("good", &chart, "2"))).await.success();
    assert_eq!(app.attempt("2").await["phase"], "passed");
    app.rolls_out("2").await;
    app.lost_nothing().await;
}

async fn helm_undoes_a_bad_image(stage: &Stage<'_>) {
    let manifests = Manifests::new("bad", 2);
    let chart = chart_of(&manifests);
    stage.helm(&upgrade("bad", &chart, "1")).await.success();
    let app = manifests.deployed(stage).await;
    let is_helm_3 = stage.helm("version --short").await.success().starts_with("v3.");
    let flag = if is_helm_3 { "--atomic" } else { "--rollback-on-failure" };
    stage
        .helm(&format!("{} {flag} --timeout=15s", upgrade("bad", &chart, "fails")))
        .await
        .failure();
    app.rolls_out("1").await;
    app.is_served_by(&["1"]).await;
    app.event("CanaryWithdrawn").await;
    // On a very slow machine, Helm gives up before there is a verdict.
    let attempt = app.attempt("fails").await;
    assert!(attempt["phase"] == "failed" || attempt["phase"] == "withdrawn", "{attempt}");
    app.lost_only_to_the_bad_version().await;
}

/// All that a second apply could disturb.
async fn snapshot(stage: &Stage<'_>, app: &App) -> Value {
    let read = async |path: &str| {
        let object = stage.cluster.api.get(&format!("{path}/{}", app.name)).await;
        json!([object["spec"], object["metadata"]["annotations"], object["metadata"]["generation"]])
    };
    let attempt = app.attempt("2").await;
    let pods = app.pods().await;
    json!({
        "deployment": read("/apis/apps/v1/namespaces/default/deployments").await,
        "service": read("/api/v1/namespaces/default/services").await,
        "ingress": read("/apis/networking.k8s.io/v1/namespaces/default/ingresses").await,
        "pods": pods.iter().map(|pod| &pod["metadata"]["name"]).collect::<Vec<_>>(),
        "release": [attempt["phase"], attempt["share"], attempt["marks"]],
    })
}

fn chart_of(manifests: &Manifests) -> TempDir {
    let folder = TempDir::new().unwrap();
    fs::write(folder.path().join("Chart.yaml"), "{apiVersion: v2, name: app, version: 1.0.0}")
        .unwrap();
    fs::create_dir(folder.path().join("templates")).unwrap();
    for (index, object) in manifests.clone().tag("{{ .Values.tag }}").objects().iter().enumerate() {
        let file = folder.path().join(format!("templates/{index}.yaml"));
        fs::write(file, format!("{object:#}")).unwrap();
    }
    folder
}

fn upgrade(name: &str, chart: &TempDir, tag: &str) -> String {
    format!("upgrade --install {name} {} --set-string=tag={tag}", chart.path().display())
}
