//! A good image rolls out and a bad one is stopped, whatever the number of replicas.

use futures_util::future::join_all;

use super::app::Manifests;
use super::stage::Stage;
use crate::support::assert_mentions;

#[test]
fn a_good_image_rolls_out_and_a_bad_one_stops_in_its_first_step() {
    Stage::test(async |stage| {
        let sizes = [
            (1, "1 ready of 1, 1 held of fails"),
            (4, "3 ready of 1, 2 held of fails"),
            (10, "8 ready of 1, 5 held of fails"),
        ];
        tokio::join!(
            join_all(sizes.map(|(replicas, _)| good(stage, replicas))),
            join_all(sizes.map(|(replicas, held)| bad(stage, replicas, held))),
        );
        let metrics = stage.leader_metrics().await;
        for outcome in ["passed", "failed"] {
            let count = metrics.sum("lodesman_canary_releases_total", &[("outcome", outcome)]);
            assert_eq!(count, 3.0, "{outcome}");
        }
        let labels = [("deployment", "bad-4"), ("phase", "failed")];
        assert_eq!(metrics.sum("lodesman_canary_phase", &labels), 1.0);
        assert_eq!(metrics.sum("lodesman_canary_share", &[]), 0.0);
    });
}

async fn good(stage: &Stage<'_>, replicas: usize) {
    let app = Manifests::new(&format!("good-{replicas}"), replicas).deploy(stage).await;
    app.set_image("2").await;
    stage.release(&format!("status deploy/{} --wait", app.name)).await.success();
    let attempt = app.attempt("2").await;
    assert!(attempt["phase"] == "passed" && attempt["step"] == 1, "{attempt}");
    stage.kubectl(&format!("rollout status deployment/{}", app.name)).await;
    app.rolls_out("2").await;
    app.is_served_by(&["2"]).await;
    assert_mentions(&app.event("CanaryStep").await, "step 1 of 2 at 25%");
    assert_mentions(&app.event("CanaryPassed").await, "Normal");
    app.lost_nothing().await;
}

async fn bad(stage: &Stage<'_>, replicas: usize, held: &str) {
    // A step passes when its interval ends, so a short one could end before the evidence is in.
    let manifests = Manifests::new(&format!("bad-{replicas}"), replicas);
    let app = manifests.annotation("canary-interval", "1m").deploy(stage).await;
    app.set_image("fails").await;
    let written = app.deployment().await;
    let followed = stage.release(&format!("status deploy/{} --wait", app.name)).await;
    assert!(!followed.status.success(), "{followed:?}");
    let attempt = app.attempt("fails").await;
    assert!(attempt["phase"] == "failed" && attempt["step"] == 0, "{attempt}");
    app.is_served_by(&["1"]).await;
    app.has_pods(held).await;
    let event = app.event("CanaryFailed").await;
    for words in ["Warning", "requests failed", "kubectl rollout undo"] {
        assert_mentions(&event, words);
    }
    let now = app.deployment().await;
    assert_eq!(now["spec"], written["spec"]);
    assert_eq!(now["metadata"]["generation"], written["metadata"]["generation"]);
    app.lost_only_to_the_bad_version().await;
}
