//! Extenders in `explain pod`, `simulate` and `profiles`, with files and no cluster.

use std::{fs, process::Command};

use lodesman_testkit::cluster::{Output, run};
use serde_json::{Value, json};

use super::{annotated, server::Extender};
use crate::scheduler::support::{PROFILE, node, pod, with};
use crate::support::BINARY;

pub fn config(extenders: &[Value]) -> String {
    let config = json!({
        "apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration",
        "profiles": [{"schedulerName": PROFILE}], "extenders": extenders,
    });
    config.to_string()
}

pub async fn answer(arguments: &str, config: &str, objects: &[Value]) -> Output {
    let folder = tempfile::tempdir().unwrap();
    let list = json!({"apiVersion": "v1", "kind": "List", "items": objects});
    fs::write(folder.path().join("objects.json"), list.to_string()).unwrap();
    fs::write(folder.path().join("config"), config).unwrap();
    let mut command = Command::new(BINARY);
    command.current_dir(&folder).args(arguments.split(' ')).args(["--config", "config"]);
    run(command.args((!objects.is_empty()).then_some("--filename=objects.json"))).await
}

fn parsed(output: Output) -> Value {
    serde_json::from_str(&output.success()).unwrap()
}

#[tokio::test]
async fn explain_and_simulate_send_whole_objects_and_never_ask_for_a_bind() {
    let extender = Extender::start();
    let verbs = json!({"filterVerb": "filter", "prioritizeVerb": "prioritize", "weight": 3, "bindVerb": "broken"});
    let config = config(&[extender.entry(verbs)]);
    let template = annotated(pod("web", "all"), json!({"c": "4"}));
    let template = json!({"metadata": template["metadata"], "spec": template["spec"]});
    let objects = [
        annotated(node("a", "all", 8), json!({"state": "closed"})),
        node("b", "all", 8),
        node("c", "all", 8),
        json!({
            "apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web"},
            "spec": {"selector": {"matchLabels": {"app": "web"}}, "template": template},
        }),
    ];
    let found = parsed(answer("explain pod web-0 -o json", &config, &objects).await);
    assert_eq!((&found["feasible"], &found["best"]), (&json!(["b", "c"]), &json!(["c"])));
    assert_eq!(found["pluginScores"]["c"]["Extender"], 120);
    assert_eq!(found["rejected"][0]["reasons"][0]["reason"], "it is closed");
    let forecast = parsed(answer("simulate -o json", &config, &objects).await);
    assert_eq!(forecast["placed"], json!([{"pod": "default/web-0", "node": "c"}]));
    assert!(extender.take_questions().iter().all(|each| !each.starts_with("broken")));
}

#[tokio::test]
async fn an_extender_chooses_among_victims_that_have_no_uid() {
    let extender = Extender::start();
    for (spared, victim, is_capable) in [("a", "on-b", true), ("b", "on-a", false)] {
        let entry =
            extender.entry(json!({"preemptVerb": "preempt", "nodeCacheCapable": is_capable}));
        let objects = [
            node("a", "all", 1),
            node("b", "all", 1),
            with(pod("on-a", "all"), "nodeName", "a"),
            with(pod("on-b", "all"), "nodeName", "b"),
            with(annotated(pod("urgent", "all"), json!({spared: "spare"})), "priority", 9),
        ];
        let forecast = parsed(answer("simulate -o json", &config(&[entry]), &objects).await);
        assert_eq!(forecast["evicted"][0]["pod"], format!("default/{victim}"));
    }
}

#[tokio::test]
async fn a_failing_extender_stops_the_pod_unless_it_is_ignorable_or_only_scores() {
    let (extender, objects) =
        (Extender::start(), [node("a", "all", 1), node("b", "all", 1), pod("web", "all")]);
    for (verb, timeout, cause) in [
        ("broken", "30s", "answered 500"),
        ("garbled", "30s", "passes \"elsewhere\", unasked"),
        ("silent", "50ms", "did not answer within 50ms"),
    ] {
        let mut entry = extender
            .entry(json!({"filterVerb": verb, "nodeCacheCapable": true, "httpTimeout": timeout}));
        let strict = config(&[entry.clone()]);
        assert!(answer("explain pod web", &strict, &objects).await.failure().contains(cause));
        let forecast = parsed(answer("simulate -o json", &strict, &objects).await);
        assert!(forecast["unplaced"][0]["message"].as_str().unwrap().contains(cause));

        entry["ignorable"] = true.into();
        let scorer =
            extender.entry(json!({"prioritizeVerb": verb, "weight": 1, "httpTimeout": timeout}));
        for entry in [entry, scorer] {
            let output = answer("simulate -o json", &config(&[entry]), &objects).await;
            assert!(output.stderr.contains("going on without the extender"), "{}", output.stderr);
            assert_eq!(parsed(output)["placed"][0]["pod"], "default/web");
        }
    }
}

#[tokio::test]
async fn profiles_shows_extenders_and_upgrades_them() {
    let entry = json!({
        "urlPrefix": "https://extender.invalid/", "filterVerb": "filter", "enableHttps": true,
        "httpTimeout": 1_500_000_000, "tlsConfig": {"caData": "YQ=="},
        "managedResources": [{"name": "example.com/gpu", "ignoredByScheduler": true}],
    });
    let old = config(&[entry]).replace("/v1\"", "/v1alpha2\"");
    let upgraded = answer("profiles -o yaml", &old, &[]).await.success();
    for line in [
        "enableHTTPS: true",
        "httpTimeout: \"1.5s\"",
        "caData: \"YQ==\"",
        "ignoredByScheduler: true",
    ] {
        assert!(upgraded.contains(line), "{line} is not in\n{upgraded}");
    }
    let listed =
        async |config| parsed(answer("profiles -o json", config, &[]).await)["extenders"].take();
    assert_eq!(listed(&old).await[0]["httpTimeout"], "1.5s");
    assert_eq!(listed(&old).await, listed(&upgraded).await);
    assert!(answer("profiles", &upgraded, &[]).await.success().contains("/filter filters"));
}
