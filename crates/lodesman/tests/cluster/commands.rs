//! `check`, `explain` and `simulate` without `-f`.

use std::fs;

use lodesman_testkit::cluster::{self, Cluster};
use lodesman_testkit::{Backend, Certificate, Port, Secret, eventually};
use serde_json::{Value, json};

use crate::support::{BINARY, answer, assert_mentions, host_of, install_app, site};

/// Runs a test on a cluster with the sound Ingresses `secure` and `shop`.
fn with_sites(body: impl AsyncFnOnce(&mut Cluster, &Backend)) {
    cluster::test(async |cluster| {
        let app = install_app(cluster).await;
        let certificate = Certificate::covering(&[&host_of("secure")]);
        cluster.api.apply(&Secret::tls("secure", &certificate)).await;
        cluster.api.apply(&site("secure").tls("secure")).await;
        cluster.api.apply(&site("shop")).await;
        body(cluster, &app).await;
        let leases = "/apis/coordination.k8s.io/v1/namespaces/default/leases";
        let events = "/api/v1/events?fieldSelector=involvedObject.kind%3DIngress";
        for written in [leases, events] {
            assert!(cluster.api.list(written).await.is_empty(), "a command wrote to {written}");
        }
    });
}

#[test]
fn check_fails_without_an_api_server() {
    cluster::test(async |cluster| {
        cluster.kill_api_server();
        let output = answer(cluster, &["check"]).await;
        assert_eq!((output.status.code(), &*output.stdout), (Some(1), ""), "{output:?}");
        assert_mentions(&output.stderr, "127.0.0.1:6443");
    });
}

#[test]
fn explain_names_the_ingress_and_its_endpoint() {
    with_sites(async |cluster, app| {
        let explanation =
            answer(cluster, &["explain", "request", "http://shop.example.com/a"]).await;
        let explanation = explanation.success();
        assert_mentions(&explanation, "from Ingress default/shop");
        assert_mentions(&explanation, &app.address().to_string());
    });
}

#[test]
fn the_kubeconfig_and_its_context_can_be_chosen() {
    with_sites(async |cluster, _| {
        let text = fs::read_to_string(cluster.kubeconfig()).unwrap();
        let mut kubeconfig: Value = serde_json::from_str(&text).unwrap();
        kubeconfig["current-context"] = json!("absent");
        let file = cluster.file("chosen.kubeconfig", &kubeconfig.to_string());
        assert_mentions(
            &answer(cluster, &["check", "--kubeconfig", &file]).await.failure(),
            "absent",
        );
        answer(cluster, &["check", "--kubeconfig", &file, "--context", "test"]).await.success();

        // As kubectl does, it passes over a missing file, and keeps HTTPS_PROXY away from loopback.
        let (list, closed) =
            (format!("/nonexistent:{}", cluster.kubeconfig().display()), Port::reserve());
        let mut command = cluster.command(BINARY);
        command.env("KUBECONFIG", list).env("HTTPS_PROXY", format!("http://{}", closed.address()));
        cluster::run(command.env_remove("NO_PROXY").env_remove("no_proxy").arg("check"))
            .await
            .success();
        for scheme in ["http", "socks5"] {
            let proxy = format!("{scheme}://{}", closed.address());
            kubeconfig["clusters"][0]["cluster"]["proxy-url"] = proxy.into();
            let file = cluster.file("proxied.kubeconfig", &kubeconfig.to_string());
            let output =
                answer(cluster, &["check", "--kubeconfig", &file, "--context", "test"]).await;
            assert_mentions(&output.failure(), "cannot be reached");
        }

        let nowhere =
            cluster::run(cluster.command(BINARY).env_remove("KUBECONFIG").arg("check")).await;
        assert_eq!(nowhere.status.code(), Some(1));
        assert_mentions(&nowhere.stderr, "kubeconfig");
    });
}

#[test]
fn check_names_what_is_wrong_with_our_ingresses() {
    with_sites(async |cluster, _| {
        assert_mentions(&answer(cluster, &["check"]).await.success(), "0 errors, 0 warnings");
        let broken = |name| site(name).annotation("proxy-body-size", "huge");
        cluster.api.apply(&broken("broken")).await;
        cluster.api.apply(&broken("theirs").class(Some("other"))).await;
        let text = answer(cluster, &["check"]).await;
        assert_eq!(text.status.code(), Some(1));
        for words in ["default/broken", "proxy-body-size"] {
            assert_mentions(&text.stdout, words);
        }
        let verdict = answer(cluster, &["check", "-o", "json"]).await.stdout;
        let verdict: Value = serde_json::from_str(&verdict).unwrap();
        let mut diagnostics = verdict["diagnostics"].as_array().unwrap().iter();
        let error = diagnostics.find(|diagnostic| diagnostic["severity"] == "error").unwrap();
        assert_eq!((&verdict["errors"], &error["name"]), (&json!(1), &json!("broken")));
        let judged = verdict["ingresses"].as_array().unwrap().iter();
        let judged: Vec<_> =
            judged.map(|ingress| [&ingress["name"], &ingress["verdict"]]).collect();
        assert_eq!(
            json!(judged),
            json!([["secure", "same"], ["shop", "same"], ["broken", "differs"]])
        );

        let kinds = "ingress,ingressclass,service,configmap,secret";
        let dump = cluster.kubectl(&["get", kinds, "--all-namespaces", "-o", "yaml"]).await;
        let dump = cluster.file("dump.yaml", &dump);
        let of_dump = answer(cluster, &["check", "-f", &dump, "-o", "json"]).await.stdout;
        assert_eq!(serde_json::from_str::<Value>(&of_dump).unwrap()["summary"], verdict["summary"]);
    });
}

#[test]
fn pods_are_placed_as_from_files_and_stay_pending() {
    with_sites(async |cluster, _| {
        let example = include_str!("../../../../examples/scheduling/cluster.yaml");
        // What a Deployment's controller does is not under test.
        let documents = example.split("---\n").filter(|text| !text.contains("kind: Deployment"));
        let small = "{apiVersion: v1, kind: Pod, metadata: {name: small}, \
        spec: {containers: [{name: a, image: a, resources: {limits: {cpu: 1}}}]}}";
        let file =
            cluster.file("pods.yaml", &documents.chain([small]).collect::<Vec<_>>().join("---\n"));
        cluster.kubectl(&["create", "-f", &file]).await;
        for command in ["explain pod small", "explain pod default/report", "simulate"] {
            let mut arguments: Vec<_> = command.split(' ').collect();
            let live = answer(cluster, &arguments).await.success();
            arguments.extend(["-f", &file]);
            assert_eq!(live, answer(cluster, &arguments).await.success());
        }
        let elsewhere = answer(cluster, &["simulate", "-n", "kube-system"]).await.success();
        assert_mentions(&elsewhere, "No pods to place; 1 of 3 nodes in use.");
        let small = cluster.api.get("/api/v1/namespaces/default/pods/small").await;
        assert!(small["spec"]["nodeName"].is_null() && small["status"]["conditions"].is_null());
    });
}

#[test]
fn missing_rights_are_an_error() {
    with_sites(async |cluster, _| {
        cluster.kubectl(&["create", "serviceaccount", "nobody"]).await;
        let kubeconfig = cluster.kubeconfig_of("default", "nobody").await;
        for command in ["check", "simulate"] {
            let output =
                answer(cluster, &[command, "--kubeconfig", kubeconfig.to_str().unwrap()]).await;
            assert_eq!((output.status.code(), &*output.stdout), (Some(1), ""), "{output:?}");
            assert_mentions(&output.stderr, "forbidden");
        }
    });
}

/// A Role cannot grant IngressClasses, so the class is then known by its name.
#[test]
fn a_role_is_enough_for_one_namespace() {
    with_sites(async |cluster, _| {
        cluster.kubectl(&["create", "serviceaccount", "nobody"]).await;
        let kinds = "--resource=ingresses,services,endpointslices,secrets,configmaps";
        cluster.kubectl(&["create", "role", "reader", "--verb=get,list,watch", kinds]).await;
        let holder = "--serviceaccount=default:nobody";
        cluster.kubectl(&["create", "rolebinding", "reader", "--role=reader", holder]).await;
        let kubeconfig = cluster.kubeconfig_of("default", "nobody").await;
        let check = async |namespace| {
            let kubeconfig = kubeconfig.to_str().unwrap();
            answer(cluster, &["check", "--watch-namespace", namespace, "--kubeconfig", kubeconfig])
                .await
        };
        eventually("the Role is in force", async || {
            !check("default").await.stderr.contains("forbidden")
        })
        .await;
        let checked = check("default").await;
        assert_mentions(&checked.stdout, "same     default/shop");
        assert_mentions(&checked.stderr, "you may not list Deployments");
        assert_mentions(&check("default,shop").await.failure(), "takes one namespace's name");
    });
}
