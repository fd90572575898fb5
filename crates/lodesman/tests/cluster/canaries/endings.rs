//! What becomes of held pods when their Deployment, its annotation or the controller is taken away.

use serde_json::Value;

use super::app::Manifests;
use super::faults::turn_off;
use super::stage::Stage;
use super::wait::until;
use crate::chart::release::CHART;

#[test]
fn held_pods_outlast_their_deployment_but_not_its_annotation_or_the_controller() {
    Stage::test(async |stage| {
        let (orphaned, kept) = (Manifests::new("orphaned", 2), Manifests::new("kept", 2).manual());
        let (app, other) = tokio::join!(orphaned.deploy(stage), kept.deploy(stage));
        tokio::join!(app.release("fails", "failed"), other.release("2", "awaiting"));

        stage.kubectl("delete deployment/orphaned --cascade=orphan").await;
        until("the state to go", async || app.state().await, Value::is_null).await;
        assert_eq!(app.census().await, "2 ready of 1, 1 held of fails");
        stage.cluster.api.apply(&orphaned.tag("fails")).await;
        app.reaches("fails", "failed").await;
        assert_eq!(app.census().await, "2 ready of 1, 1 held of fails");

        app.annotate("canary", "false").await;
        app.rolls_out("fails").await;
        until("the state to go", async || app.state().await, Value::is_null).await;

        assert_eq!(other.census().await, "2 ready of 1, 1 held of 2");
        let upgrade = "--reuse-values --set=releases.enabled=false";
        turn_off(stage, &format!("upgrade lodesman {CHART} -n lodesman {upgrade}")).await;
        other.rolls_out("2").await;
    });
}
