//! The Helm chart, installed for real and run with nothing but what it grants.

mod container;
mod gateway;
mod migration;
mod nodes;
pub mod release;
mod scheduler;
mod values;

use lodesman_testkit::cluster::{self, Cluster};
use lodesman_testkit::{
    Certificate, Client, HOST, Ingress, Manifest, Protocol, Request, Secret, Service, eventually,
    eventually_equals,
};
use serde_json::{Value, json};

use container::{Container, NODE_ADDRESS};
use release::{CHART, NAMESPACE, Release};

#[test]
fn installed_with_no_values_it_does_its_whole_job_and_may_do_no_more() {
    cluster::test(async |cluster| {
        let release = Release::prepare(cluster, "controller").await;
        release.helm("install", &[]).await;
        let pod = release.admitted_pod(2).await;
        let image = format!("lodesman:{}", env!("CARGO_PKG_VERSION"));
        assert_eq!(pod["spec"]["containers"][0]["image"], image);
        release.publish("192.0.2.1").await;
        let container = Container::start(release.cluster, &pod).await;

        the_webhook_refuses_a_bad_ingress(&release).await;
        let backend = cluster::echo("web");
        let certificate = Certificate::covering(&[HOST]);
        let ingress = doubtful("default").tls("web").annotation("ssl-redirect", "false");
        release.cluster.api.apply(&backend).await;
        release.cluster.api.apply(&Secret::tls("web", &certificate)).await;
        release.cluster.api.apply(&ingress).await;
        container.answers(HOST, "web").await;
        container.presents(&certificate).await;
        let echo = container.send(HOST).await.echo();
        assert_eq!(echo.header("x-forwarded-port"), Some("80"));
        release.shows_address("default", "192.0.2.1").await;
        release.leads_and_posts_events(&pod, "default").await;

        an_upgrade_keeps_the_certificate_and_applies_settings(&release, &container).await;
        release
            .may_not(&[
                "create secrets -n lodesman",
                "update secrets -n default",
                "update configmaps -n lodesman",
                "delete ingresses -n default",
                "patch ingresses -n default",
                "update leases/another -n lodesman",
                "create leases -n kube-system",
                "list pods -n lodesman",
                "get nodes",
                "list namespaces",
            ])
            .await;
        container.stop().await;

        release.cluster.helm(&["uninstall", "lodesman", "-n", NAMESPACE]).await;
        let kinds =
            "clusterroles,clusterrolebindings,ingressclasses,validatingwebhookconfigurations";
        assert_eq!(release.labelled(kinds).await, "");
    });
}

#[test]
fn side_by_side_it_takes_nothing_from_the_old_controller_until_told_to() {
    cluster::test(async |cluster| {
        let release = Release::prepare(cluster, "controller").await;
        let api = &release.cluster.api;
        let backend = cluster::echo("web");
        api.apply(&backend).await;
        api.apply(&doubtful("default")).await;
        api.create(&json!({
            "apiVersion": "networking.k8s.io/v1", "kind": "IngressClass",
            "metadata": {"name": "nginx", "annotations": {"meta.helm.sh/release-name": "old"}},
            "spec": {"controller": "k8s.io/ingress-nginx"},
        }))
        .await;
        let status = "/apis/networking.k8s.io/v1/namespaces/default/ingresses/web/status";
        api.patch(status, &release::load_balancer("192.0.2.9")).await;

        let values = format!("--values={CHART}/values-side-by-side.yaml");
        release.helm("install", &[&values, NO_GRACE]).await;
        release.publish("192.0.2.1").await;
        let pod = release.admitted_pod(2).await;
        let container = Container::start(release.cluster, &pod).await;
        container.answers(HOST, "web").await;
        release.leads_and_posts_events(&pod, "default").await;
        container.stop().await;
        release.shows_address("default", "192.0.2.9").await;
        assert_eq!(release.labelled("ingressclasses,validatingwebhookconfigurations").await, "");
        release
            .may_not(&[
                "patch ingresses --subresource=status -n default",
                "update leases/ingress-nginx-leader -n lodesman",
            ])
            .await;

        let is_helm_3 = release.cluster.helm(&["version", "--short"]).await.starts_with("v3.");
        let mut adopt = vec!["--take-ownership", NO_GRACE];
        adopt.extend((!is_helm_3).then_some("--force-conflicts"));
        release.helm("upgrade", &adopt).await;
        assert_eq!(
            release.labelled("ingressclasses").await,
            "ingressclass.networking.k8s.io/nginx"
        );
        let container = Container::start(release.cluster, &release.admitted_pod(3).await).await;
        release.shows_address("default", "192.0.2.1").await;
        container.stop().await;
    });
}

#[test]
fn scoped_it_reads_one_namespace_and_the_objects_that_its_flags_name() {
    cluster::test(async |cluster| {
        let release = Release::prepare(cluster, "controller").await;
        let api = &release.cluster.api;
        let (web, fallback) = (cluster::echo("web"), cluster::echo("fallback"));
        let certificate = Certificate::covering(&["fallback.example.com"]);
        for (namespace, backend) in [("shop", &web), ("shared", &fallback)] {
            api.create_namespace(namespace).await;
            let service = Service::new(backend.name()).namespace(namespace);
            api.apply(&service.endpoint(backend.address())).await;
        }
        api.apply(&Secret::tls("wildcard", &certificate).namespace("shared")).await;
        api.apply(&doubtful("shop")).await;
        let values = json!({"controller": {
            "scope": {"enabled": true, "namespace": "shop"},
            "publishService": {"enabled": false},
            "containerPort": {"http": 8080, "https": 8444},
            "extraArgs": {
                "default-ssl-certificate": "shared/wildcard",
                "default-backend-service": "shared/fallback",
            },
        }});
        let values = release.cluster.file("values.json", &values.to_string());
        release.helm("install", &["--values", &values, NO_GRACE]).await;
        // No replica runs yet, so the webhook would fail this if it were asked.
        api.apply(&Ingress::to("web").host("outside.example.com")).await;

        let pod = release.admitted_pod(2).await;
        assert_eq!(pod["spec"]["securityContext"]["sysctls"], Value::Null);
        let container = Container::start(release.cluster, &pod).await;
        container.answers(HOST, "web").await;
        container.answers("outside.example.com", "fallback").await;
        container.presents(&certificate).await;
        release.shows_address("shop", NODE_ADDRESS).await;
        release.leads_and_posts_events(&pod, "shop").await;
        container.stop().await;
        release
            .may_not(&[
                "list secrets -n shared",
                "get secrets/another -n shared",
                "get secrets -n lodesman",
                "list ingresses -n default",
                "create events -n default",
            ])
            .await;
    });
}

const NO_GRACE: &str = "--set=controller.shutdownGracePeriod=0";

/// An Ingress that is served, and earns an Event.
fn doubtful(namespace: &str) -> Ingress {
    Ingress::to("web").namespace(namespace).annotation("no-such-annotation", "true")
}

async fn the_webhook_refuses_a_bad_ingress(release: &Release<'_>) {
    let bad = Ingress::to("bad").host("bad.example.com").annotation("proxy-body-size", "huge");
    let file = release.cluster.file("bad.json", &bad.render());
    let refusal = async || {
        let arguments = ["apply", "--dry-run=server", "-f", &file];
        release.cluster.try_kubectl(&arguments).await.failure()
    };
    // The API server learns of the webhook's endpoint a moment after the pod is ready.
    eventually("the webhook answers", async || !refusal().await.contains("failed calling")).await;
    let refusal = refusal().await;
    assert!(refusal.contains("denied the request") && refusal.contains("huge"), "{refusal}");
}

async fn an_upgrade_keeps_the_certificate_and_applies_settings(
    release: &Release<'_>,
    container: &Container,
) {
    let before = webhook_certificate(release.cluster).await;
    let values = "controller: {config: {hsts-max-age: 63072000, hsts-preload: true}}";
    release.helm("upgrade", &["--values", &release.cluster.file("values.yaml", values)]).await;
    assert_eq!(webhook_certificate(release.cluster).await, before);
    the_webhook_refuses_a_bad_ingress(release).await;

    let header = async || {
        let mut client = Client::tls(container.port("https"), HOST, Protocol::Http1).await.unwrap();
        client.send(&Request::get("/")).await.header("strict-transport-security").unwrap()
    };
    let expected = "max-age=63072000; includeSubDomains; preload";
    eventually_equals("the new settings apply", expected, header).await;
}

async fn webhook_certificate(cluster: &Cluster) -> Value {
    let secret = cluster.api.get("/api/v1/namespaces/lodesman/secrets/lodesman-admission").await;
    let path = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations";
    let webhook = &cluster.api.list(path).await[0]["webhooks"][0];
    assert_eq!(webhook["clientConfig"]["caBundle"], secret["data"]["ca.crt"]);
    secret["data"].clone()
}
