//! Parts of the system are killed in mid-release, or taken away for good.

use lodesman_testkit::Protocol;
use lodesman_testkit::cluster::run;
use serde_json::json;

use super::app::{App, Manifests};
use super::stage::{OWN_PODS, Stage, arguments_of};
use super::wait::until;
use crate::chart::release::NAMESPACE;
use crate::support::{BINARY, assert_mentions, visit};

#[test]
fn each_phase_goes_on_after_the_leader_and_a_proxy_are_killed() {
    Stage::test(async |stage| {
        // This one is killed below. The load goes to the other two.
        stage.start_proxy().await;
        let (idle, starting, judging, awaiting, failed, promoting, passed) = tokio::join!(
            async { Manifests::new("idle", 2).deploy(stage).await },
            unschedulable(stage),
            reach(stage, slow("judging"), "2", "judging"),
            reach(stage, Manifests::new("awaiting", 2).manual(), "2", "awaiting"),
            reach(stage, Manifests::new("failed", 2), "fails", "failed"),
            promoting(stage),
            async {
                let app = Manifests::new("passed", 2).deploy(stage).await;
                app.keep_old_pods(true).await;
                app.release("2", "passed").await;
                app
            },
        );
        stage.kill_leader().await;
        stage.kill_proxy().await;

        // These happen while nobody leads, and only the other replica's webhook answers.
        idle.set_image("fails").await;
        passed.keep_old_pods(false).await;
        promoting.keep_old_pods(false).await;
        stage.kubectl("label node/node-1 room=yes").await;
        judging.annotate("canary-interval", "1s").await;

        idle.reaches("fails", "failed").await;
        for app in [&idle, &failed] {
            app.is_served_by(&["1"]).await;
            assert_eq!(app.census().await, "2 ready of 1, 1 held of fails");
        }
        awaiting.is_served_by(&["1", "2"]).await;
        assert_eq!(awaiting.census().await, "2 ready of 1, 1 held of 2");
        stage.release("promote deploy/awaiting").await.success();
        for app in [starting, judging, awaiting, promoting, passed] {
            app.reaches("2", "passed").await;
            app.rolls_out("2").await;
            app.lost_nothing().await;
        }
        idle.lost_only_to_the_bad_version().await;
        failed.lost_only_to_the_bad_version().await;
    });
}

#[test]
fn an_unwatched_share_lapses_and_uninstalling_leaves_no_pod_held() {
    Stage::test(async |stage| {
        let (judging, urgent, failed, unheld) = tokio::join!(
            reach(stage, slow("judging"), "2", "judging"),
            reach(stage, Manifests::new("urgent", 2).manual(), "2", "awaiting"),
            reach(stage, Manifests::new("failed", 2).manual(), "2", "awaiting"),
            async { Manifests::new("unheld", 2).deploy(stage).await },
        );
        stage.release("rollback deploy/failed").await.success();
        failed.reaches("2", "failed").await;
        judging.is_served_by(&["1", "2"]).await;

        stage.kill_controllers().await;
        unheld.set_image("2").await;
        stage.release("promote deploy/urgent").await.success();
        tokio::join!(unheld.rolls_out("2"), urgent.rolls_out("2"), judging.is_served_by(&["1"]));
        assert_eq!(judging.census().await, "2 ready of 1, 1 held of 2");
        stage.start_controller().await;
        assert_mentions(&unheld.event("CanaryUnjudged").await, "Warning");
        urgent.reaches("2", "passed").await;
        judging.is_served_by(&["1", "2"]).await;

        let stable = judging.revisions(&["1"]).await;
        stage.cluster.kill_api_server();
        judging.answers(&visit("judging"), Protocol::Http1, &stable).await;
        stage.cluster.start_api_server().await;
        judging.is_served_by(&["1", "2"]).await;
        for app in [&judging, &failed] {
            assert_eq!(app.census().await, "2 ready of 1, 1 held of 2");
        }

        // The proxies are about to lose their IngressClass, so the load ends first.
        let names = [&judging, &failed].map(|app| app.name.clone());
        for app in [judging, urgent, failed, unheld] {
            app.lost_nothing().await;
        }
        turn_off(stage, "uninstall lodesman -n lodesman").await;
        for name in names {
            stage.kubectl(&format!("rollout status deployment/{name}")).await;
        }
    });
}

/// Its first step lasts until the test shortens the interval.
fn slow(name: &str) -> Manifests {
    Manifests::new(name, 2).annotation("canary-interval", "2m").annotation("canary-deadline", "4m")
}

async fn reach(stage: &Stage<'_>, manifests: Manifests, tag: &str, phase: &str) -> App {
    let app = manifests.deploy(stage).await;
    app.release(tag, phase).await;
    app
}

/// Its new pod waits for a node with the label `room`.
async fn unschedulable(stage: &Stage<'_>) -> App {
    let manifests = Manifests::new("starting", 2);
    let app = manifests.deploy(stage).await;
    let mut next = manifests.tag("2");
    next.deployment["spec"]["template"]["spec"]["nodeSelector"] = json!({"room": "yes"});
    stage.cluster.api.apply(&next).await;
    app.reaches("2", "starting").await;
    app
}

async fn promoting(stage: &Stage<'_>) -> App {
    let app = Manifests::new("promoting", 2).surge("100%").manual().deploy(stage).await;
    app.keep_old_pods(true).await;
    app.release("2", "awaiting").await;
    app.has_pods("2 ready of 1, 2 held of 2").await;
    stage.release("promote deploy/promoting").await.success();
    app.reaches("2", "promoting").await;
    app
}

/// Runs a Helm command that takes the controller away, and plays the container of its hook.
pub async fn turn_off(stage: &mut Stage<'_>, helm: &str) {
    let api = &stage.cluster.api;
    let hook = async {
        let pods = format!("{OWN_PODS}?labelSelector=job-name%3Dlodesman-releases-open-gates");
        let first = async || api.list(&pods).await.pop().unwrap_or_default();
        let pod = until("the hook's pod", first, |pod| pod["status"]["phase"] == "Running").await;
        let mut command = stage.cluster.command(BINARY);
        command.args(arguments_of(&pod)).env("POD_NAMESPACE", NAMESPACE);
        run(command.env("KUBECONFIG", stage.kubeconfig_of(&pod).await)).await.success();
        let status = format!("{OWN_PODS}/{}/status", pod["metadata"]["name"].as_str().unwrap());
        api.patch(&status, &json!({"status": {"phase": "Succeeded"}})).await;
    };
    tokio::join!(stage.helm(helm), hook).0.success();
    let webhooks = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations";
    assert!(api.list(webhooks).await.is_empty());
    stage.abandon();
}
