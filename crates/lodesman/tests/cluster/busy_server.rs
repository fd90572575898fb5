//! The API server is slow, refuses some requests, or never answers one.

use std::time::Duration;

use lodesman_testkit::cluster::{self, Cluster, Relay, Treatment};
use lodesman_testkit::{
    Certificate, ConfigMap, Lodesman, LodesmanBuilder, Secret, Service, eventually,
    eventually_equals, presented,
};
use serde_json::json;

use crate::support::{host_of, install_app, lodesman, published, site, visit};

#[test]
fn a_replica_turns_ready_although_fetches_are_slow_and_one_keeps_failing() {
    cluster::test(async |cluster| {
        let _app = install_app(cluster).await;
        let certificates = secure_sites(cluster, 20).await;
        let relay = Relay::start(cluster);
        relay.treat(|line| match line.split_once("/secrets/site-") {
            Some((_, number)) if number.trim_end_matches('?') == "7" => Treatment::Refuse(500),
            Some(_) => Treatment::Delay(Duration::from_millis(3300)),
            None => Treatment::Pass,
        });
        let proxy = behind(&relay, cluster).start().await;
        for (number, certificate) in certificates.iter().enumerate() {
            assert_eq!(presents(&proxy, number, certificate).await, number != 7, "site {number}");
        }
        proxy.eventually_reports("cannot read Secret default/site-7").await;

        relay.treat(|_| Treatment::Pass);
        eventually("the last certificate", async || presents(&proxy, 7, &certificates[7]).await)
            .await;
    });
}

#[test]
fn a_replica_takes_no_traffic_without_its_settings() {
    cluster::test(async |cluster| {
        let _app = install_app(cluster).await;
        cluster.api.apply(&site("inside")).await;
        cluster.api.apply(&ConfigMap::default().set("allowlist-source-range", "10.9.0.0/16")).await;
        let relay = Relay::start(cluster);
        let is_fetch = |line: &str| line.contains("/configmaps/settings");
        relay.treat(
            move |line| if is_fetch(line) { Treatment::Refuse(500) } else { Treatment::Pass },
        );
        let proxy =
            behind(&relay, cluster).arguments(["--configmap", ConfigMap::REFERENCE]).spawn();
        // By then it has given up waiting for an ordinary Secret.
        eventually("six tries", async || relay.count(is_fetch) >= 6).await;
        let readiness = async || proxy.probe("/readyz").await.unwrap().status;
        assert_eq!(readiness().await, 503);

        relay.treat(|_| Treatment::Pass);
        eventually_equals("its readiness", 200, readiness).await;
        assert_eq!(proxy.send(&visit("inside")).await.status, 403);
    });
}

#[test]
fn fetches_that_hang_hold_up_neither_endpoints_nor_other_hosts() {
    cluster::test(async |cluster| {
        let _app = install_app(cluster).await;
        cluster.api.apply(&site("plain")).await;
        let relay = Relay::start(cluster);
        let proxy = behind(&relay, cluster).start().await;
        let is_fetch = |line: &str| line.contains("/secrets/site-");
        relay.treat(move |line| if is_fetch(line) { Treatment::Hang } else { Treatment::Pass });
        secure_sites(cluster, 40).await;
        eventually("the fetches have begun", async || relay.count(is_fetch) > 0).await;

        let moved = cluster::echo("moved");
        cluster.api.apply(&Service::new("app").endpoint(moved.address())).await;
        cluster.api.apply(&site("later")).await;
        for name in ["plain", "later"] {
            proxy.eventually_answers(&visit(name), "moved").await;
        }
    });
}

#[test]
fn a_429_repeats_only_the_page_or_the_write_that_was_refused() {
    cluster::test(async |cluster| {
        let _app = install_app(cluster).await;
        cluster.api.apply(&site("plain")).await;
        let filler = |number| {
            let metadata = json!({"name": format!("filler-{number}"), "namespace": "default"});
            json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata})
        };
        cluster.api.create_all((0..300).map(filler)).await;
        // The canaries' shares are listed apart, in the proxy's own namespace.
        let is_list = |line: &str| line.contains("/v1/configmaps?") && !line.contains("watch=");
        let is_later_page = move |line: &str| is_list(line) && line.contains("continue=");
        let is_status_write = |line: &str| line.contains("/ingresses/plain/status");
        let (relay, mut refusals) = (Relay::start(cluster), [0..2, 0..2]);
        relay.treat(move |line| {
            let is_refused = is_later_page(line) && refusals[0].next().is_some()
                || is_status_write(line) && refusals[1].next().is_some();
            if is_refused { Treatment::Refuse(429) } else { Treatment::Pass }
        });

        let proxy =
            behind(&relay, cluster).argument("--publish-status-address=10.244.9.1").start().await;
        assert!(relay.count(is_later_page) >= 3);
        assert_eq!(relay.count(|line| is_list(line) && !is_later_page(line)), 1, "first pages");
        eventually_equals("the status", ["10.244.9.1"], async || published(cluster, "plain").await)
            .await;
        assert!(relay.count(is_status_write) >= 3);
        assert!(!proxy.process.stderr().contains("refused"), "{}", proxy.process.stderr());
    });
}

#[test]
fn one_lease_request_that_hangs_does_not_cost_the_leadership() {
    cluster::test(async |cluster| {
        let relay = Relay::start(cluster);
        let proxy = behind(&relay, cluster).argument("--election-ttl=15s").start().await;
        proxy.eventually_reports("leading, as the holder").await;
        let is_renewal = |line: &str| line.starts_with("PUT") && line.contains("/leases/");
        let (before, mut hangs) = (relay.count(is_renewal), 0..1);
        relay.treat(move |line| match is_renewal(line) && hangs.next().is_some() {
            true => Treatment::Hang,
            false => Treatment::Pass,
        });
        eventually("two more renewals", async || relay.count(is_renewal) >= before + 3).await;
        let log = proxy.process.stderr();
        assert!(log.contains("did not answer") && !log.contains("no longer leading"), "{log}");
    });
}

fn behind(relay: &Relay, cluster: &Cluster) -> LodesmanBuilder {
    lodesman(cluster).env("KUBECONFIG", relay.kubeconfig())
}

/// Creates the Ingresses `site-0` and so on, each with a TLS Secret of its own name.
async fn secure_sites(cluster: &Cluster, count: usize) -> Vec<Certificate> {
    let mut certificates = Vec::new();
    for name in (0..count).map(|number| format!("site-{number}")) {
        let certificate = Certificate::covering(&[&host_of(&name)]);
        cluster.api.apply(&Secret::tls(&name, &certificate)).await;
        cluster.api.apply(&site(&name).tls(&name)).await;
        certificates.push(certificate);
    }
    certificates
}

async fn presents(proxy: &Lodesman, number: usize, certificate: &Certificate) -> bool {
    presented(proxy.https_address(), &host_of(&format!("site-{number}"))).await == certificate.der()
}
