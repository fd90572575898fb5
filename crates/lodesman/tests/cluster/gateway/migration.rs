//! Edits that must fail no request: a host moves between an Ingress and an HTTPRoute, and a Gateway
//! or a policy comes to name another Secret or ConfigMap.

use std::time::Duration;

use lodesman_testkit::cluster::{self, Cluster, Relay, Treatment};
use lodesman_testkit::{Certificate, Identity, Load, Lodesman, Secret, eventually, presented};
use serde_json::{Value, json};

use super::{object, prepare, proxy, route, sharing_gateway, shows, warnings};
use crate::support::{host_of, site, visit};

#[test]
fn a_host_moves_to_an_httproute_and_back_and_secrets_change_without_a_gap() {
    cluster::test(async |cluster| {
        let _app = prepare(cluster).await;
        let routed = cluster::echo("routed");
        cluster.api.apply(&routed).await;
        cluster.api.apply(&site("shop")).await;
        cluster.api.apply(&sharing_gateway("main")).await;
        let relay = Relay::start(cluster);
        let proxy = proxy(cluster).env("KUBECONFIG", relay.kubeconfig()).start().await;

        let load = Load::paced(proxy.http_address(), &visit("shop"), 4, Duration::from_millis(1));
        let route = route("shop", "main", "routed");
        let accepted = "/status/parents/0/conditions/0/status";
        for _ in 0..2 {
            load.advance(50).await;
            cluster.api.apply(&route).await;
            shows(cluster, "httproutes/shop", accepted, json!("True")).await;
            assert_eq!(proxy.send(&visit("shop")).await.outcome(), "app");
            cluster.api.delete(&site("shop")).await;
            proxy.eventually_answers(&visit("shop"), "routed").await;
            load.advance(50).await;
            cluster.api.apply(&site("shop")).await;
            proxy.eventually_answers(&visit("shop"), "app").await;
            cluster.api.delete(&route).await;
        }
        load.advance(50).await;
        let report = load.finish().await;
        assert!(report.failures.is_empty(), "{report:?}");
        assert_eq!(Vec::from_iter(report.served.keys()), ["app", "routed"]);

        relay.treat(|line| match line.contains("/secrets/") || line.contains("/configmaps/") {
            true => Treatment::Delay(Duration::from_millis(500)),
            false => Treatment::Pass,
        });
        a_certificate_is_replaced(cluster, &proxy).await;
        a_route_waits_for_its_policy(cluster, &proxy).await;
    });
}

async fn a_certificate_is_replaced(cluster: &Cluster, proxy: &Lodesman) {
    let host = host_of("secure");
    let certificates = [(); 2].map(|()| Certificate::covering(&[&host]));
    cluster.api.apply(&route("secure", "main", "app")).await;
    let logged = warnings(proxy);
    for (index, certificate) in certificates.iter().enumerate() {
        let (secret, mut gateway) = (format!("secure-{index}"), sharing_gateway("main"));
        gateway["spec"]["listeners"].as_array_mut().unwrap().push(json!({
            "name": "https", "protocol": "HTTPS", "port": 443, "hostname": host,
            "tls": {"certificateRefs": [{"name": secret}]},
        }));
        cluster.api.apply(&Secret::tls(&secret, certificate)).await;
        cluster.api.apply(&gateway).await;
        eventually("the new certificate", async || {
            let shown = presented(proxy.https_address(), &host).await;
            assert!(index == 0 || certificates.iter().any(|it| it.der() == shown));
            shown == certificate.der()
        })
        .await;
    }
    assert_eq!(warnings(proxy), logged);
}

/// The backend speaks plain HTTP, so it answers only if the policy is not in force.
async fn a_route_waits_for_its_policy(cluster: &Cluster, proxy: &Lodesman) {
    let private = cluster::echo("private");
    cluster.api.apply(&private).await;
    for name in ["first", "second"] {
        cluster.api.apply(&authority(name)).await;
    }
    let logged = warnings(proxy).len();
    cluster.api.apply(&policy("first")).await;
    cluster.api.apply(&route("private", "main", "private")).await;
    let answered = async || {
        let status = proxy.send(&visit("private")).await.status;
        assert!([404, 502].contains(&status), "{status}");
        status == 502
    };
    eventually("the route tries TLS", answered).await;

    cluster.api.apply(&policy("second")).await;
    let path = super::path("backendtlspolicies/private");
    eventually("the edit is in force", async || {
        assert!(answered().await);
        let status = cluster.api.get(&path).await["status"].take();
        let conditions =
            status["ancestors"][0]["conditions"].as_array().cloned().unwrap_or_default();
        assert!(conditions.iter().all(|it| it["status"] == "True"), "{status}");
        conditions.iter().any(|it| it["observedGeneration"] == 2)
    })
    .await;
    let gaps = warnings(proxy).split_off(logged);
    assert!(!gaps.iter().any(|line| line.contains("ConfigMap")), "{gaps:?}");
}

fn authority(name: &str) -> Value {
    json!({
        "apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name, "namespace": "default"},
        "data": {"ca.crt": Identity::root(name).pem()},
    })
}

fn policy(authority: &str) -> Value {
    let spec = json!({
        "targetRefs": [{"group": "", "kind": "Service", "name": "private"}],
        "validation": {
            "hostname": "private.example.com",
            "caCertificateRefs": [{"group": "", "kind": "ConfigMap", "name": authority}],
        },
    });
    object("BackendTLSPolicy", "private", spec)
}
