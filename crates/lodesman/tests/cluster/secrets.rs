//! Secrets and ConfigMaps: those in use are followed, and the others cost nothing.

use lodesman_testkit::cluster::{self, Cluster};
use lodesman_testkit::{
    Certificate, ConfigMap, Lodesman, Protocol, Request, Secret, eventually, eventually_equals,
    presented,
};
use serde_json::{Value, json};

use crate::support::{host_of, install_app, lodesman, site, visit};

const START_OF_2090: f64 = 3_786_912_000.0;
const START_OF_2091: f64 = 3_818_448_000.0;
const MEBIBYTE: u64 = 1024 * 1024;

fn with_proxy(body: impl AsyncFnOnce(&Cluster, &Lodesman)) {
    cluster::test(async |cluster| {
        let _app = install_app(cluster).await;
        cluster.api.apply(&site("plain")).await;
        body(cluster, &start(cluster).await).await;
    });
}

#[test]
fn a_certificate_rotates_and_outlives_a_broken_secret() {
    with_proxy(async |cluster, proxy| {
        let host = host_of("app");
        let [first, renewed] = [2090, 2091].map(|year| Certificate::expiring(&[&host], year));
        let expiry = async || {
            let name = "nginx_ingress_controller_ssl_expire_time_seconds";
            proxy.metrics().await.sum(name, &[("host", &host)])
        };
        // The Ingress comes first, as it does when an issuer makes the Secret for it.
        cluster.api.apply(&site("app").tls("app")).await;
        proxy.eventually_answers(&visit("app"), "308").await;
        cluster.api.apply(&Secret::tls("app", &first)).await;
        serves(proxy, &host, &first).await;
        eventually_equals("the expiry", START_OF_2090, expiry).await;

        let mut open = proxy.tls_client(Protocol::Http2).await;
        cluster.api.apply(&Secret::tls("app", &renewed)).await;
        serves(proxy, &host, &renewed).await;
        eventually_equals("the expiry", START_OF_2091, expiry).await;
        assert_eq!(open.send(&visit("app")).await.outcome(), "app");

        let mismatched = Secret::from_pem("app", &first.pem(), &renewed.key_pem());
        for broken in [Secret::from_pem("app", "no certificate", "no key"), mismatched] {
            let reports = || proxy.process.stderr().matches("default/app").count();
            let before = reports();
            cluster.api.apply(&broken).await;
            eventually("the broken Secret is reported", async || reports() > before).await;
            assert_eq!(presented(proxy.https_address(), &host).await, renewed.der());
            assert_eq!(expiry().await, START_OF_2091);
        }
        cluster.api.apply(&Secret::tls("app", &first)).await;
        serves(proxy, &host, &first).await;

        cluster.api.delete(&Secret::tls("app", &first)).await;
        let withdrawn = async || presented(proxy.https_address(), &host).await != first.der();
        eventually("a deleted certificate is withdrawn", withdrawn).await;
        eventually_equals("its expiry is withdrawn", 0.0, expiry).await;
    });
}

#[test]
fn the_configmap_is_followed_from_creation_to_deletion() {
    with_proxy(async |cluster, proxy| {
        let upload = Request::post("/").host(&host_of("plain")).body(vec![b'x'; 2048]);
        for (limit, outcome) in [("1k", "413"), ("4k", "app"), ("1k", "413")] {
            cluster.api.apply(&ConfigMap::default().set("proxy-body-size", limit)).await;
            proxy.eventually_answers(&upload, outcome).await;
        }
        cluster.api.delete(&ConfigMap::default()).await;
        proxy.eventually_answers(&upload, "app").await;
    });
}

#[test]
fn unused_objects_take_no_memory() {
    with_proxy(async |cluster, running| {
        let baseline = running.process.peak_memory();
        cluster.api.create_all((0..64).flat_map(a_mebibyte_of_ballast)).await;

        // A watch keeps its order, so once these two act, all the ballast has gone by.
        let host = host_of("last");
        let certificate = Certificate::covering(&[&host]);
        cluster.api.apply(&site("last").tls("last")).await;
        running.eventually_answers(&visit("last"), "308").await;
        cluster.api.apply(&Secret::tls("last", &certificate)).await;
        cluster.api.apply(&ConfigMap::default().set("ssl-redirect", "false")).await;
        serves(running, &host, &certificate).await;
        running.eventually_answers(&visit("last"), "app").await;

        let restarted = start(cluster).await;
        assert_eq!(presented(restarted.https_address(), &host).await, certificate.der());
        for (how, proxy) in [("watched", running), ("listed", &restarted)] {
            let growth = proxy.process.peak_memory().saturating_sub(baseline) / MEBIBYTE;
            assert!(growth < 16, "64 MiB of unused objects, {how}, took {growth} MiB");
        }
    });
}

/// One of Helm's release Secrets, and a ConfigMap as big.
fn a_mebibyte_of_ballast(number: usize) -> [Value; 2] {
    let data = json!({"release": "x".repeat(512 * 1024)});
    let name = format!("sh.helm.release.v1.shop.v{number}");
    let metadata = json!({"name": name, "namespace": "default"});
    [
        json!({
            "apiVersion": "v1", "kind": "Secret", "metadata": metadata,
            "type": "helm.sh/release.v1", "stringData": data,
        }),
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data}),
    ]
}

async fn start(cluster: &Cluster) -> Lodesman {
    lodesman(cluster).arguments(["--configmap", ConfigMap::REFERENCE]).start().await
}

async fn serves(proxy: &Lodesman, host: &str, certificate: &Certificate) {
    let served = async || presented(proxy.https_address(), host).await == certificate.der();
    eventually("the Secret's certificate is served", served).await;
}
