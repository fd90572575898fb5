//! Starting in a pod, in ingress-nginx's place, and stopping.

use std::time::{Duration, Instant};

use lodesman_testkit::cluster::{self, Cluster, POD_IP};
use lodesman_testkit::{
    Backend, ConfigMap, Ingress, Lodesman, Request, eventually, eventually_equals,
};
use tokio::net::TcpStream;

use crate::support::{assert_mentions, install_app, lodesman, published, site, visit};

/// Runs a test on a cluster that has the Ingress `shop`.
fn with_shop(body: impl AsyncFnOnce(&Cluster)) {
    cluster::test(async |cluster| {
        let _app = install_app(cluster).await;
        cluster.api.apply(&site("shop")).await;
        body(cluster).await;
    });
}

#[test]
fn an_existing_deployments_arguments_start() {
    with_shop(async |cluster| {
        let unsupported = ["--enable-ssl-chain-completion", "--update-status-on-shutdown=true"];
        let mut proxy = lodesman(cluster)
            .command("/nginx-ingress-controller")
            .arguments(["--election-id=ingress-nginx-leader", "--configmap=default/absent"])
            .arguments(["--controller-class=k8s.io/ingress-nginx", "--ingress-class", "nginx"])
            .arguments(["--publish-status-address=localhost", "--update-status"])
            .arguments(["--enable-metrics=false", "--v=2", "--maxmind-retries-count", "1"])
            .arguments(["--enable-ssl-passthrough", "--tcp-services-configmap=default/absent-tcp"])
            .arguments(["--enable-annotation-validation=false", "--sync-period=30s"])
            .arguments(unsupported)
            .start()
            .await;
        assert_eq!(proxy.send(&visit("shop")).await.outcome(), "app");
        assert!(proxy.metrics().await.series("nginx_ingress_controller_requests").is_empty());
        let status = async || published(cluster, "shop").await;
        eventually_equals("the status", ["name localhost"], status).await;
        assert_eq!(proxy.stop().await.code(), Some(0));
        for flag in unsupported {
            assert_mentions(&proxy.process.stderr(), flag.split('=').next().unwrap());
        }
        assert!(!proxy.process.stderr().contains("--sync-period"));

        for mistake in ["--update-stauts=false", "--update-status=perhaps"] {
            let mut proxy = lodesman(cluster).argument(mistake).spawn();
            assert_eq!(proxy.process.exited().await.code(), Some(2), "{mistake}");
            assert_mentions(&proxy.process.stderr(), "--update-status");
        }
    });
}

#[test]
fn a_service_account_is_enough_once_it_has_rights() {
    with_shop(async |cluster| {
        cluster.kubectl(&["create", "serviceaccount", "ingress"]).await;
        let mut builder = lodesman(cluster).env("KUBECONFIG", "").env("HOME", "/nonexistent");
        for (name, value) in cluster.mount_service_account("default", "ingress").await {
            builder = builder.env(name, value);
        }
        let mut proxy = builder.spawn();
        proxy.eventually_reports("forbidden").await;
        proxy.process.listening_on(proxy.healthz_address()).await;
        assert_eq!(readiness(&proxy).await, 503);

        let rights = ["--clusterrole=cluster-admin", "--serviceaccount=default:ingress"];
        cluster.kubectl(&["create", "clusterrolebinding", "ingress", rights[0], rights[1]]).await;
        eventually_equals("readiness", 200, async || readiness(&proxy).await).await;
        assert_eq!(proxy.send(&visit("shop")).await.outcome(), "app");
    });
}

#[test]
fn sigterm_turns_unready_and_serves_on() {
    with_shop(async |cluster| {
        let mut proxy = lodesman(cluster).argument("--shutdown-grace-period=600").start().await;
        proxy.process.terminate();
        eventually_equals("readiness", 503, async || readiness(&proxy).await).await;
        assert_eq!(proxy.probe("/healthz").await.unwrap().status, 500);
        // Balancers send new connections for a while yet, and those must see the latest routes.
        cluster.api.apply(&site("late")).await;
        proxy.eventually_answers(&visit("late"), "app").await;
        assert_eq!(proxy.stop().await.code(), Some(0), "a second signal ends the wait");
    });
}

#[test]
fn it_drains_once_the_grace_period_is_over() {
    with_shop(async |cluster| {
        let (slow, mut accepted) = Backend::named("slow").on(POD_IP).manual();
        cluster.api.apply(&slow).await;
        cluster.api.apply(&Ingress::to("slow")).await;
        let mut proxy = lodesman(cluster).argument("--shutdown-grace-period=1").start().await;
        let mut client = proxy.client().await;
        let in_flight = tokio::spawn(async move { client.send(&Request::get("/")).await });
        let mut backend = accepted.next_request().await;

        let signalled = Instant::now();
        proxy.process.terminate();
        let refuses = async || TcpStream::connect(proxy.http_address()).await.is_err();
        eventually("new connections are refused", refuses).await;
        assert!(signalled.elapsed() >= Duration::from_secs(1), "the grace period was cut short");
        backend.send("HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok").await;
        assert_eq!(in_flight.await.unwrap().text(), "ok");
        assert_eq!(proxy.process.exited().await.code(), Some(0));
    });
}

#[test]
fn draining_ends_at_its_deadline() {
    with_shop(async |cluster| {
        cluster.api.apply(&Ingress::to("slow")).await;
        let (stuck, mut accepted) = Backend::named("slow").on(POD_IP).manual();
        cluster.api.apply(&stuck).await;
        cluster.api.apply(&ConfigMap::default().set("worker-shutdown-timeout", "1s")).await;
        let mut proxy =
            lodesman(cluster).arguments(["--configmap", ConfigMap::REFERENCE]).start().await;
        let mut client = proxy.client().await;
        let in_flight = tokio::spawn(async move { client.try_send(&Request::get("/")).await });
        let _never_answered = accepted.next_request().await;
        assert_eq!(proxy.stop().await.code(), Some(0));
        assert!(in_flight.await.unwrap().is_err());
    });
}

async fn readiness(proxy: &Lodesman) -> u16 {
    proxy.probe("/readyz").await.unwrap().status
}
