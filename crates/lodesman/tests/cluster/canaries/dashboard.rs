//! Runs every query of the chart's dashboard, and its alert rules, on a real Prometheus that scrapes
//! the proxies and the release controllers.

use std::net::SocketAddr;

use lodesman_testkit::cluster::{self, Cluster};
use lodesman_testkit::{
    Certificate, Client, Ingress, Load, Lodesman, Port, Process, Protocol, Request, Secret,
    Service, Wire, eventually, eventually_equals, tools,
};
use serde_json::{Value, json};

use super::app::Manifests;
use super::stage::{Stage, items};
use crate::chart::release::CHART;
use crate::support::BINARY;

/// Prometheus puts this in `namespace` and `service`, as it does for a ServiceMonitor without
/// `honorLabels`. The dashboard must show the metric's own values instead.
const OF_TARGET: &str = "of-the-target";

#[test]
fn every_query_of_the_dashboard_finds_data_and_the_alerts_find_their_faults() {
    tools::PROMETHEUS.path().unwrap();
    Stage::test(async |stage| {
        let app = Manifests::new("cart", 1).annotation("canary-interval", "1m").deploy(stage).await;
        app.set_image("fails").await;
        stage.release("status deploy/cart --wait").await;
        let hash = async |index: usize| {
            stage.proxies[index].metrics().await.sum("nginx_ingress_controller_config_hash", &[])
        };
        eventually("the replicas' hashes agree", async || hash(0).await == hash(1).await).await;

        let (web, tcp) = ([cluster::echo("old"), cluster::echo("new")], Port::reserve());
        let proxy = troubled_proxy(&tcp).with(&web[0]).with(&web[1]).start().await;
        let load =
            |host| Load::paced(proxy.http_address(), &Request::get("/").host(host), 1, PAUSE);
        let loads = ["web.test", "empty.test"].map(load);
        Wire::connect(tcp.address()).await.until_closed().await;
        let (_prometheus, port) =
            prometheus(stage.cluster, &proxy, stage.controller_addresses()).await;

        let dashboard = std::fs::read(format!("{CHART}/files/dashboard.json")).unwrap();
        let dashboard: Value = serde_json::from_slice(&dashboard).unwrap();
        let targets = items(&dashboard["panels"]).flat_map(|panel| items(&panel["targets"]));
        let queries: Vec<_> = targets.map(|target| target["expr"].as_str().unwrap()).collect();
        assert!(queries.len() > 20, "{queries:?}");
        for text in queries {
            eventually(text, async || !query(&port, text).await.is_empty()).await;
            let series = query(&port, text).await;
            // A panel about replicas shows the target's own labels.
            for labels in series.iter().filter(|labels| labels["instance"].is_null()) {
                assert!(
                    labels["namespace"] != OF_TARGET && labels["service"] != OF_TARGET,
                    "{text}"
                );
            }
        }
        for variable in items(&dashboard["templating"]["list"]).filter(|it| it["type"] == "query") {
            let text = variable["query"].as_str().unwrap().strip_prefix("label_values(").unwrap();
            let (series, label) = text.trim_end_matches(')').rsplit_once(", ").unwrap();
            assert!(query(&port, series).await.iter().any(|it| it[label].is_string()), "{text}");
        }

        let raised = async || {
            let alerts = query(&port, "sum by (alertname) (ALERTS)").await;
            let mut names: Vec<_> = alerts.iter().map(|it| it["alertname"].to_string()).collect();
            names.sort();
            names.join(" ").replace("Lodesman", "").replace('"', "")
        };
        let expected = "CanaryStopped CertificateExpiring HighErrorRate InvalidObject RouteClosed \
                        ServiceWithoutEndpoints";
        eventually_equals("the alerts", expected, raised).await;
        for load in loads {
            load.finish().await;
        }
    });
}

const PAUSE: std::time::Duration = std::time::Duration::from_millis(20);

/// A proxy with a split, a TCP port, and one of each fault that the dashboard shows.
fn troubled_proxy(tcp: &Port) -> lodesman_testkit::LodesmanBuilder {
    let split = Ingress::new("web").host("web.test").prefix("/", "old").prefix("/", "new");
    let closed = Ingress::new("admin").host("admin.test").prefix("/", "old").tls("admin");
    let services = json!({
        "apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "tcp", "namespace": "default"},
        "data": {tcp.number().to_string(): "default/empty:80"},
    });
    (Lodesman::builder(BINARY).with(&split.annotation("service-weight", "old: 1, new: 1")))
        .with(&closed.annotation("allowlist-source-range", "nonsense"))
        .with(&Secret::tls("admin", &Certificate::expiring(&["admin.test"], 2020)))
        .with(&Ingress::to("empty").host("empty.test"))
        .with(&Service::new("empty"))
        .with(&services)
        .argument("--tcp-services-configmap=default/tcp")
}

async fn prometheus(
    cluster: &Cluster,
    proxy: &Lodesman,
    releases: Vec<SocketAddr>,
) -> (Process, Port) {
    let labels = json!({"namespace": OF_TARGET, "service": OF_TARGET});
    let config = json!({
        "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
        "rule_files": [format!("{CHART}/files/alerts.yaml")],
        "scrape_configs": [
            {"job_name": "proxy", "static_configs": [{"targets": [proxy.healthz_address()], "labels": labels}]},
            {
                "job_name": "releases", "scheme": "https", "tls_config": {"insecure_skip_verify": true},
                "static_configs": [{"targets": releases}],
            },
        ],
    });
    let (config, port) = (cluster.file("prometheus.yaml", &config.to_string()), Port::reserve());
    let mut process = Process::spawn(cluster.command(tools::PROMETHEUS.path().unwrap()).args([
        format!("--config.file={config}"),
        format!("--storage.tsdb.path={config}.data"),
        format!("--web.listen-address={}", port.address()),
    ]));
    process.listening_on(port.address()).await;
    (process, port)
}

/// The labels of each series that has a number, with Grafana's variables filled in as for "All".
async fn query(port: &Port, text: &str) -> Vec<Value> {
    let text =
        text.replace("$__rate_interval", "1m").replace("$job", "proxy").replace("$ingress", ".*");
    let encoded: String = text.bytes().map(|byte| format!("%{byte:02X}")).collect();
    let mut client = Client::plain(port.address(), Protocol::Http1).await.unwrap();
    let reply = client.send(&Request::get(&format!("/api/v1/query?query={encoded}"))).await;
    // Prometheus answers 503 while it starts.
    assert!([200, 503].contains(&reply.status), "{text}: {}", reply.text());
    let answer: Value = serde_json::from_slice(&reply.body).unwrap_or_default();
    let series = items(&answer["data"]["result"]).filter(|series| series["value"][1] != "NaN");
    series.map(|series| series["metric"].clone()).collect()
}
