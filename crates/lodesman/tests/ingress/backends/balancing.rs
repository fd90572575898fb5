//! Tests load balancing by hash and by EWMA, and `service-upstream`.

use std::{collections::BTreeSet, time::Duration};

use http::Response;
use lodesman_testkit::{Backend, Ingress, Manifest, Port, Request, Service, body, eventually};
use serde_json::json;

use crate::{Switch, counts, lodesman, tally};

#[tokio::test]
async fn a_key_has_one_pod_and_a_new_pod_takes_keys_only_for_itself() {
    let pods = pods::<4>();
    let ingress = Ingress::to("app").annotation("upstream-hash-by", "$host-${arg_user}");
    let start = |pods| lodesman().with(&service(pods)).with(&ingress).start();
    let (proxy, grown) = tokio::join!(start(&pods[..3]), start(&pods));
    let (mut used, mut moved) = (BTreeSet::new(), BTreeSet::new());
    for user in 0..80 {
        let request = Request::get(&format!("/?user={user}"));
        let pod = proxy.send(&request).await.outcome();
        assert_eq!(tally(&proxy, &request, 2).await, counts([(&*pod, 2)]));
        moved.extend(Some(grown.send(&request).await.outcome()).filter(|now| *now != pod));
        used.insert(pod);
    }
    assert_eq!((used.len(), Vec::from_iter(moved)), (3, vec!["pod3".to_owned()]));
}

#[tokio::test]
async fn a_key_whose_pod_refuses_always_moves_to_the_same_other_one() {
    let (pods, closed) = (pods::<2>(), Port::reserve());
    let ingress = Ingress::to("app").annotation("upstream-hash-by", "$request_uri");
    let service = service(&pods).endpoint(closed.address());
    let proxy = lodesman().with(&service).with(&ingress).start().await;
    for path in 0..20 {
        let seen = tally(&proxy, &Request::get(&format!("/{path}")), 3).await;
        assert!(seen.len() == 1 && !seen.contains_key("502"), "{seen:?}");
    }
}

#[tokio::test]
async fn a_subset_spreads_a_key_over_that_many_pods() {
    let pods = pods::<5>();
    let subset = |host| {
        (on_host(host).annotation("upstream-hash-by", "$uri"))
            .annotation("upstream-hash-by-subset", "true")
    };
    let proxy = (lodesman().with(&service(&pods)).with(&subset("usual")))
        .with(&subset("two").annotation("upstream-hash-by-subset-size", "2"))
        .with(&subset("many").annotation("upstream-hash-by-subset-size", "9"))
        .start()
        .await;
    for (host, size) in [("usual", 3), ("two", 2), ("many", 5)] {
        assert_eq!(tally(&proxy, &Request::get("/").host(host), 100).await.len(), size);
    }
}

#[tokio::test]
async fn balancing_belongs_to_the_route_and_a_canary_brings_its_own() {
    let pods = pods::<2>();
    let twin = pods.iter().map(Backend::address).fold(Service::new("twin"), Service::endpoint);
    let canary = |host: &str| {
        (Ingress::new(&format!("{host}-canary")).host(host).prefix("/", "twin"))
            .annotation("canary", "true")
            .annotation("canary-by-header", "x-canary")
    };
    let proxy = (lodesman().with(&service(&pods)).with(&twin))
        .with(&on_host("a").annotation("upstream-hash-by", "$uri"))
        .with(&canary("a"))
        .with(&on_host("b"))
        .with(&canary("b").annotation("upstream-hash-by", "$uri"))
        .start()
        .await;
    for (host, canary, used) in
        [("a", "never", 1), ("a", "always", 2), ("b", "never", 2), ("b", "always", 1)]
    {
        let request = Request::get("/").host(host).header("x-canary", canary);
        assert_eq!(tally(&proxy, &request, 4).await.len(), used, "{host} {canary}");
    }
}

#[tokio::test]
async fn ewma_shuns_a_slow_pod_and_one_that_fails_at_once() {
    let [by_annotation, by_configmap] = Switch::BOTH.map(async |switch| {
        let fast = Backend::echo("fast");
        let broken = Backend::named("broken").script(|_| async {});
        let slow = Backend::named("slow").serve(|_| async {
            tokio::time::sleep(Duration::from_secs(1)).await;
            Response::new(body::whole(""))
        });
        for bad in [broken, slow] {
            let both = Service::new("app").endpoint(fast.address()).endpoint(bad.address());
            let builder = switch.set(Ingress::to("app"), "load-balance", "ewma");
            let proxy = builder.with(&both).start().await;
            // After a pause of the machine the fast pod looks slow too, until its average recovers.
            let (tries, mut spared) = (|| bad.connections() + bad.requests(), 0);
            eventually("a pod that was tried is spared 40 requests in a row", async || {
                let before = tries();
                assert_eq!(proxy.get("/").await.status, 200);
                spared = if before > 0 && tries() == before { spared + 1 } else { 0 };
                spared == 40
            })
            .await;
        }
    });
    tokio::join!(by_annotation, by_configmap);
}

#[tokio::test]
async fn service_upstream_goes_to_the_cluster_ip_with_or_without_pods() {
    let (pod, cluster) = (Backend::echo("pod"), Backend::echo("cluster"));
    let with_ip = |service: Service| {
        let mut objects = service.objects();
        objects[0]["spec"] = json!({
            "clusterIP": cluster.address().ip(),
            "ports": [{"name": "http", "port": cluster.address().port(), "targetPort": 80}],
        });
        objects
    };
    let objects = [Service::new("app").endpoint(pod.address()), Service::new("apex")].map(with_ip);
    for switch in Switch::BOTH {
        let ingress = Ingress::to("app").prefix("/apex", "apex").prefix("/headless", "pod");
        let builder = (switch.set(ingress, "service-upstream", "true").with(&pod))
            .with(&on_host("direct").annotation("service-upstream", "false"));
        let proxy =
            objects.iter().flatten().fold(builder, |all, each| all.with(each)).start().await;
        for (path, expected) in [("/", "cluster"), ("/apex", "cluster"), ("/headless", "pod")] {
            assert_eq!(proxy.get(path).await.outcome(), expected, "{path}");
        }
        assert_eq!(proxy.send(&Request::get("/").host("direct")).await.outcome(), "pod");
        proxy.eventually_reports("no usable cluster IP").await;
    }
}

pub(crate) fn pods<const N: usize>() -> [Backend; N] {
    std::array::from_fn(|index| Backend::echo(&format!("pod{index}")))
}

/// The Service `app`.
pub(crate) fn service(pods: &[Backend]) -> Service {
    pods.iter().map(Backend::address).fold(Service::new("app"), Service::endpoint)
}

/// An Ingress that sends all of `host` to `app`.
pub(crate) fn on_host(host: &str) -> Ingress {
    Ingress::new(host).host(host).prefix("/", "app")
}
