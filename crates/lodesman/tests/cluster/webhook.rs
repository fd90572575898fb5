//! The validating webhook, called by the API server on kubectl's behalf.

use base64::prelude::{BASE64_STANDARD, Engine};
use lodesman_testkit::cluster::{self, Cluster, Output};
use lodesman_testkit::{
    Certificate, ConfigMap, Ingress, Lodesman, Manifest, Port, Request, Visitor, eventually,
    presented,
};
use serde_json::{Value, json};

use crate::support::{answer, assert_mentions, host_of, install_app, lodesman, site, visit};

fn with_webhook(body: impl AsyncFnOnce(&Cluster, &Lodesman, &Port)) {
    cluster::test(async |cluster| {
        let (_app, port) = (install_app(cluster).await, Port::reserve());
        let proxy = start(cluster, &port, &Certificate::covering(&["127.0.0.1"])).await;
        body(cluster, &proxy, &port).await;
    });
}

/// Starts a controller, and registers its webhook with the API server.
async fn start(cluster: &Cluster, port: &Port, certificate: &Certificate) -> Lodesman {
    let proxy = lodesman(cluster)
        .argument(format!("--validating-webhook=:{}", port.number()))
        .arguments([
            "--validating-webhook-certificate",
            &cluster.file("tls.crt", &certificate.pem()),
        ])
        .arguments(["--validating-webhook-key", &cluster.file("tls.key", &certificate.key_pem())])
        .arguments(["--configmap", ConfigMap::REFERENCE])
        .start()
        .await;
    register(cluster, port, "first.example.com", certificate).await;
    proxy
}

#[test]
fn a_renewed_certificate_is_served_once_its_key_has_followed() {
    cluster::test(async |cluster| {
        let (_app, port) = (install_app(cluster).await, Port::reserve());
        let [first, renewed] = [(); 2].map(|()| Certificate::covering(&["127.0.0.1"]));
        let _proxy = start(cluster, &port, &first).await;
        cluster.file("tls.crt", &renewed.pem());
        assert_eq!(presented(port.address(), "127.0.0.1").await, first.der());
        cluster.file("tls.key", &renewed.key_pem());
        let reloaded = async || presented(port.address(), "127.0.0.1").await == renewed.der();
        eventually("the renewed certificate", reloaded).await;
        register(cluster, &port, "renewed.example.com", &renewed).await;
        apply(cluster, &site("after-renewal"), &[]).await.success();
    });
}

#[test]
fn a_stalled_review_times_out_and_holds_up_no_other() {
    with_webhook(async |cluster, _, port| {
        let mut stalled = Visitor::showing(None).visit(port.address(), "127.0.0.1").await.unwrap();
        stalled.wire.send("POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 1\r\n\r\n").await;
        apply(cluster, &site("shop"), &[]).await.success();
        assert_eq!(stalled.wire.reply().await.status, 503);
    });
}

#[test]
fn an_error_is_refused_in_the_words_of_check() {
    with_webhook(async |cluster, _, _| {
        apply(cluster, &broken("theirs").class(Some("other")), &[]).await.success();
        let refusal = apply(cluster, &broken("broken"), &[]).await.failure();
        let file = cluster.file("broken.json", &broken("broken").render());
        let verdict = answer(cluster, &["check", "-f", &file, "-o", "json"]).await.stdout;
        let verdict: Value = serde_json::from_str(&verdict).unwrap();
        let mut diagnostics = verdict["diagnostics"].as_array().unwrap().iter();
        let error = diagnostics.find(|diagnostic| diagnostic["severity"] == "error").unwrap();
        assert_mentions(&refusal, error["message"].as_str().unwrap());
        assert_mentions(&refusal, "proxy-body-size");
        assert_mentions(
            &cluster.try_kubectl(&["get", "ingress/broken"]).await.failure(),
            "NotFound",
        );
    });
}

#[test]
fn a_refused_edit_leaves_the_route_serving() {
    with_webhook(async |cluster, proxy, _| {
        let accepted = apply(cluster, &site("shop"), &[]).await;
        assert!(accepted.status.success() && accepted.stderr.is_empty(), "{accepted:?}");
        proxy.eventually_answers(&visit("shop"), "app").await;
        let edit = ["annotate", "ingress/shop", "nginx.ingress.kubernetes.io/proxy-body-size=x"];
        assert_mentions(&cluster.try_kubectl(&edit).await.failure(), "proxy-body-size");
        assert_eq!(proxy.send(&visit("shop")).await.outcome(), "app");
    });
}

#[test]
fn only_a_new_ingress_may_come_before_its_secret() {
    with_webhook(async |cluster, proxy, _| {
        apply(cluster, &site("shop"), &[]).await.success();
        proxy.eventually_answers(&visit("shop"), "app").await;
        let guarded =
            |name| site(name).annotation("auth-type", "basic").annotation("auth-secret", "late");
        let absence = "there is no Secret default/late";
        let output = apply(cluster, &guarded("waiting"), &[]).await;
        assert!(output.status.success(), "{output:?}");
        assert_mentions(&output.stderr, absence);
        proxy.eventually_answers(&visit("waiting"), "503").await;
        apply(cluster, &guarded("waiting").annotation("auth-realm", "staff"), &[]).await.success();
        assert_mentions(&apply(cluster, &guarded("shop"), &[]).await.failure(), absence);
    });
}

#[test]
fn a_warning_reaches_kubectl() {
    with_webhook(async |cluster, _, _| {
        let output = apply(cluster, &site("typo").annotation("ssl-redirct", "false"), &[]).await;
        assert!(output.status.success(), "{output:?}");
        for words in ["Warning: ", "`ssl-redirct` is no known annotation"] {
            assert_mentions(&output.stderr, words);
        }
        // Manifests are applied in any order, so a Service that is yet to come is no error.
        let early = Ingress::to("absent").host(&host_of("early"));
        let output = apply(cluster, &early, &[]).await;
        assert!(output.status.success(), "{output:?}");
        assert_mentions(&output.stderr, "absent");
    });
}

#[test]
fn a_misspelt_service_is_refused_and_a_retired_one_is_not() {
    with_webhook(async |cluster, _, _| {
        let release = |name, value| site("release").prefix("/", "new").annotation(name, value);
        for typo in [
            release("service-weight", "nwe: 0, app: 100"),
            release("service-match", r#"New: cookie("ring", "staff")"#),
        ] {
            assert_mentions(&apply(cluster, &typo, &[]).await.failure(), "did you mean `new`?");
        }
        let leftover = release("service-weight", "new: 0, app: 100, retired: 0");
        let output = apply(cluster, &leftover, &[]).await;
        assert!(output.status.success(), "{output:?}");
        assert_mentions(&output.stderr, "`retired`");
    });
}

#[test]
fn a_taken_path_is_refused_except_to_its_owner_and_a_canary() {
    with_webhook(async |cluster, proxy, _| {
        apply(cluster, &site("shop"), &[]).await.success();
        proxy.eventually_answers(&visit("shop"), "app").await;
        let rival = site("rival").host(&host_of("shop"));
        assert_mentions(&apply(cluster, &rival, &[]).await.failure(), "default/shop");
        apply(cluster, &site("shop").annotation("proxy-body-size", "2m"), &[]).await.success();
        let canary = rival.annotation("canary", "true").annotation("canary-weight", "10");
        apply(cluster, &canary, &[]).await.success();

        apply(cluster, &site("rehearsal"), &["--dry-run=server"]).await.success();
        assert_eq!(
            proxy.send(&visit("rehearsal")).await.status,
            404,
            "a review changed the routes"
        );
    });
}

#[test]
fn a_host_is_its_namespaces_until_it_is_shared() {
    with_webhook(async |cluster, proxy, _| {
        cluster.try_kubectl(&["create", "namespace", "other"]).await.success();
        let bank = site("bank").annotation("server-alias", "alias.test");
        apply(cluster, &bank, &[]).await.success();
        proxy.eventually_answers(&visit("bank"), "app").await;
        let guest = Ingress::new("guest").namespace("other").prefix("/login", "app");
        let (own, login) = (guest.clone().host("own.test"), guest.clone().host(&host_of("bank")));
        apply(cluster, &own, &[]).await.success();
        for edit in
            [&login, &guest.host("alias.test"), &own.annotation("server-alias", "alias.test")]
        {
            let refusal = apply(cluster, edit, &[]).await.failure();
            assert_mentions(&refusal, "the namespace default owns the host bank.example.com");
        }

        let sharing = bank.clone().annotation("lodesman/share-hosts-with", "other");
        apply(cluster, &sharing, &[]).await.success();
        let is_admitted = async || apply(cluster, &login, &[]).await.status.success();
        eventually("the owner shares the host", is_admitted).await;
        // What is stored stays, and can be edited, once the host is no longer shared.
        apply(cluster, &bank.annotation("upstream-vhost", "unshared"), &[]).await.success();
        let is_unshared = async || proxy.send(&visit("bank")).await.text().contains("unshared");
        eventually("the owner's edit", is_unshared).await;
        apply(cluster, &login.annotation("proxy-body-size", "2m"), &[]).await.success();
    });
}

#[test]
fn a_regular_expression_needs_its_path_type() {
    with_webhook(async |cluster, _, _| {
        let ingress = |path_type| {
            Ingress::new("regex").path(path_type, "/v[0-9]+", "app").annotation("use-regex", "true")
        };
        let refusal = apply(cluster, &ingress("Prefix"), &[]).await.failure();
        assert_mentions(&refusal, "ImplementationSpecific");
        apply(cluster, &ingress("ImplementationSpecific"), &[]).await.success();
        cluster.api.apply(&ConfigMap::default().set("strict-validate-path-type", "false")).await;
        let is_admitted = async || apply(cluster, &ingress("Prefix"), &[]).await.status.success();
        eventually("the setting lets it in", is_admitted).await;
    });
}

#[test]
fn a_body_that_is_too_long_or_too_deep_is_refused() {
    with_webhook(async |_, _, port| {
        const LIMIT: usize = 7 << 20;
        for (length, status) in [(LIMIT, 400), (LIMIT + 1, 413)] {
            let mut body = br#"{"request": {"object": {"a": "#.to_vec();
            body.resize(length, b'[');
            let mut visit =
                Visitor::showing(None).visit(port.address(), "127.0.0.1").await.unwrap();
            assert_eq!(visit.wire.exchange(&Request::post("/").body(body)).await.status, status);
        }
    });
}

fn broken(name: &str) -> Ingress {
    site(name).annotation("proxy-body-size", "huge")
}

async fn apply(cluster: &Cluster, ingress: &Ingress, flags: &[&str]) -> Output {
    let file = cluster.file("ingress.json", &ingress.render());
    cluster.try_kubectl(&[&["apply", "--filename", &file], flags].concat()).await
}

/// Returns once the API server calls the webhook, trusting only `certificate`.
async fn register(cluster: &Cluster, port: &Port, name: &str, certificate: &Certificate) {
    let configuration = json!({
        "apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingWebhookConfiguration",
        "metadata": {"name": "lodesman"},
        "webhooks": [{
            "name": name, "admissionReviewVersions": ["v1"],
            "sideEffects": "None", "failurePolicy": "Fail",
            "clientConfig": {
                "url": format!("https://{}/networking/v1/ingresses", port.address()),
                "caBundle": BASE64_STANDARD.encode(certificate.pem()),
            },
            "rules": [{
                "apiGroups": ["networking.k8s.io"], "apiVersions": ["v1"],
                "operations": ["CREATE", "UPDATE"], "resources": ["ingresses"],
            }],
        }],
    });
    cluster.api.apply(&configuration).await;
    eventually("the webhook is called", async || {
        let output = apply(cluster, &broken("probe"), &["--dry-run=server"]).await;
        output.stderr.contains(&format!("{name:?} denied the request"))
    })
    .await;
}

#[test]
fn the_257th_connection_closes_the_oldest() {
    with_webhook(async |_, _, port| {
        // Past its handshake, nothing but the cap would close it before the test's deadline.
        let mut oldest = Visitor::showing(None).visit(port.address(), "127.0.0.1").await.unwrap();
        assert_eq!(oldest.wire.exchange(&Request::get("/")).await.status, 405);
        let mut others = Vec::new();
        for _ in 0..256 {
            others.push(Visitor::showing(None).visit(port.address(), "127.0.0.1").await.unwrap());
        }
        assert_eq!(oldest.wire.until_closed().await, "");
        assert_eq!(others[1].wire.exchange(&Request::get("/")).await.status, 405);
    });
}
