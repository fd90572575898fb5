//! No canary is left unwatched without a word, and no untried image is promoted.

use lodesman_testkit::cluster;
use lodesman_testkit::{Ingress, Process, Request, eventually, eventually_equals};
use serde_json::{Value, json};

use super::{PODS, Stage, WEIGHTS, finish, runs::watched};
use crate::{
    chart::release::CHART,
    support::{assert_mentions, events_of},
};

const RUN: &str = "run app new --steps 50 --interval 300ms --deadline 1m";

#[test]
fn a_signal_rolls_back() {
    Stage::test(async |stage| {
        let new = cluster::echo("new");
        stage.offer(&new, &[]).await;
        for signal in [Process::terminate, Process::interrupt] {
            let mut run = watched(stage, "--steps 50").await;
            signal(&mut run);
            assert_eq!(run.exited().await.code(), Some(1));
            assert_eq!(stage.answering(&Request::get("/")).await, ["old"]);
        }
    });
}

#[test]
fn a_killed_run_is_reported_until_it_resumes() {
    Stage::test(async |stage| {
        let new = cluster::echo("new");
        stage.offer(&new, &[]).await;
        let unwatched = async || {
            let metrics = stage.replicas[1].metrics().await;
            metrics.sum("lodesman_release_unwatched", &[("ingress", "app"), ("service", "new")])
        };
        let status = async || stage.release("status app --window 100ms").await.success();
        drop(watched(stage, "--steps 50").await);
        eventually_equals("the metric", 1.0, unwatched).await;
        eventually("the status", async || {
            status().await.contains("nobody watches the release of new")
        })
        .await;
        eventually("the Event", async || {
            let events = events_of(stage.cluster, "app").await;
            events
                .iter()
                .any(|event| event["reason"] == "ReleaseUnwatched" && event["type"] == "Warning")
        })
        .await;
        let _resumed = watched(stage, "--steps 50").await;
        assert_eq!(unwatched().await, 0.0);
        assert!(!status().await.contains("nobody watches"));
    });
}

#[test]
fn a_promotion_by_hand_outlives_the_manifest() {
    Stage::test(async |stage| {
        let (new, rule) = (cluster::echo("new"), r#"new: header("x-preview", "1")"#);
        stage.offer(&new, &[("service-match", rule)]).await;
        stage
            .cluster
            .api
            .apply(&Ingress::new("admin").host("admin.example.com").prefix("/", "old"))
            .await;
        let loads = stage.load().await;
        let passed = stage.release(&format!("{RUN} --no-promote")).await.success();
        assert_mentions(&passed, "To go on: lodesman release promote app new -n default");
        assert_eq!(stage.annotation(WEIGHTS).await, "new: 50, old: 50");
        let promoted = stage.release("promote app new").await;
        assert_mentions(&promoted.stderr, "the Ingress default/admin still leads to old");
        let annotation = format!("nginx.ingress.kubernetes.io/service-match={rule}");
        stage.cluster.kubectl(&["annotate", "ingress/app", &annotation]).await;
        let explained = crate::support::answer(
            stage.cluster,
            &["explain", "request", "http://app.example.com/", "-o", "json"],
        );
        let explained: Value = serde_json::from_str(&explained.await.success()).unwrap();
        let shares = explained["shares"].as_array().unwrap().iter();
        let serving: Vec<_> =
            shares.filter(|share| share["percent"] != 0.0).map(Value::to_string).collect();
        assert!(matches!(&serving[..], [only] if only.contains("new")), "{explained}");
        finish(loads).await;
    });
}

#[test]
fn the_charts_roles_are_needed_and_enough() {
    Stage::test(async |stage| {
        let (cluster, new) = (stage.cluster, cluster::echo("new"));
        stage.offer(&new, &[]).await;
        let template = [
            "template",
            "lodesman",
            CHART,
            "-n",
            "default",
            "-s",
            "templates/controller/releaser.yaml",
        ];
        let roles = cluster.file("roles.yaml", &cluster.helm(&template).await);
        let kubectl = async |line: &str| cluster.kubectl(&Vec::from_iter(line.split(' '))).await;
        kubectl(&format!("apply -f {roles}")).await;
        kubectl("create serviceaccount ci").await;
        kubectl("create rolebinding apps --clusterrole default-lodesman-releaser --serviceaccount default:ci").await;
        let kubeconfig = cluster.kubeconfig_of("default", "ci").await;
        let run =
            format!("{RUN} --controller-namespace default --kubeconfig {}", kubeconfig.display());
        eventually("the refusal", async || {
            stage.release(&run).await.failure().contains("pods/proxy")
        })
        .await;
        assert_eq!(stage.annotation(WEIGHTS).await, Value::Null);

        kubectl("create rolebinding figures --role lodesman-releaser --serviceaccount default:ci")
            .await;
        let loads = stage.load().await;
        let promoted = stage.release(&run).await;
        assert!(!promoted.stderr.contains("forbidden"), "{promoted:?}");
        assert_mentions(&promoted.success(), "promoted new");
        finish(loads).await;
    });
}

#[test]
fn only_the_image_that_was_tried_is_released() {
    Stage::test(async |stage| {
        let (api, new) = (&stage.cluster.api, cluster::echo("new"));
        stage.offer(&new, &[]).await;
        let selector = json!({"spec": {"selector": {"app": "new"}}});
        api.patch("/api/v1/namespaces/default/services/new", &selector).await;
        let ready =
            json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]});
        let waiting = json!({"waiting": {"reason": "ImagePullBackOff"}});
        let container = json!({"name": "web", "image": "", "imageID": "", "ready": false, "restartCount": 0, "state": waiting});
        let run_pod = async |version: u8, status: &Value| {
            let labels = json!({"app": "new", "pod-template-hash": format!("h{version}")});
            api.apply(&json!({
            "apiVersion": "v1", "kind": "Pod",
            "metadata": {"name": format!("web-{version}"), "namespace": "default", "labels": labels},
            "spec": {"containers": [{"name": "web", "image": format!("shop:{version}")}]},
        }))
        .await;
            api.patch(&format!("{PODS}/web-{version}/status"), &json!({"status": status})).await;
        };
        let delete = async |pod: &str| {
            drop(api.send(Request::new("DELETE", &format!("{PODS}/{pod}"))).await)
        };
        run_pod(1, &ready).await;
        run_pod(2, &json!({"containerStatuses": [container]})).await;
        let loads = stage.load().await;
        let mut run = stage.spawn(RUN);
        eventually("the run waits", async || run.stdout().contains("ImagePullBackOff")).await;
        assert_eq!(stage.annotation(WEIGHTS).await, Value::Null);
        api.patch(&format!("{PODS}/web-2/status"), &json!({"status": ready})).await;
        delete("web-1").await;
        assert!(run.exited().await.success(), "{}", run.stdout());
        finish(loads).await;

        assert_mentions(&stage.release(RUN).await.success(), "nothing to release");
        run_pod(3, &ready).await;
        delete("web-2").await;
        assert_mentions(
            &stage.release(RUN).await.failure(),
            "shop:3 (template h3), which was never tried",
        );
    });
}
