//! The success rate and the duration that Flagger asks Prometheus for.

use lodesman_testkit::cluster;
use lodesman_testkit::{Client, Ingress, Port, Process, Protocol, Request, eventually, tools};
use serde_json::{Value, json};

use super::{Stage, finish, version};

const OF_CANARY: &str = r#"namespace="default",ingress="app",canary!="""#;

#[test]
fn flaggers_queries_give_the_canarys_figures() {
    let program = tools::PROMETHEUS.path().unwrap();
    cluster::test(async |cluster| {
        let stage = Stage::start(cluster).await;
        let new = version("new", |count| (if count % 4 == 0 { 500 } else { 200 }, 50));
        cluster.api.apply(&new).await;
        cluster.api.apply(&Ingress::new("app").prefix("/", "old")).await;
        let canary = Ingress::new("app-canary").prefix("/", "new").annotation("canary", "true");
        cluster.api.apply(&canary.annotation("canary-weight", "30")).await;
        stage.all_answer(&Request::get("/"), "500").await;
        // Every series is there before the first scrape, as `rate` misses what a new one starts with.
        let loads = stage.load().await;

        let targets: Vec<_> =
            stage.replicas.iter().map(|replica| replica.healthz_address()).collect();
        let job = json!({"job_name": "lodesman", "scrape_interval": "500ms", "static_configs": [{"targets": targets}]});
        let (config, port) = (
            cluster.file("prometheus.yaml", &json!({"scrape_configs": [job]}).to_string()),
            Port::reserve(),
        );
        let mut prometheus = Process::spawn(cluster.command(program).args([
            format!("--config.file={config}"),
            format!("--storage.tsdb.path={config}.data"),
            format!("--web.listen-address={}", port.address()),
        ]));
        prometheus.listening_on(port.address()).await;

        let rate = |name, more| {
            format!("sum(rate(nginx_ingress_controller_{name}{{{OF_CANARY}{more}}}[1m]))")
        };
        let success =
            format!("{}/{}*100", rate("requests", r#",status!~"5.*""#), rate("requests", ""));
        let duration = format!(
            "{}/{}*1000",
            rate("response_duration_seconds_sum", ""),
            rate("response_duration_seconds_count", "")
        );
        // With the primary's fast and faultless 70% mixed in, these would be 92.5% and under 20 ms.
        eventually("the success rate is 75%", async || {
            query(&port, &success).await.is_some_and(|found| (found - 75.0).abs() < 2.0)
        })
        .await;
        eventually("the duration is 50 ms or a little more", async || {
            query(&port, &duration).await.is_some_and(|found| (50.0..5000.0).contains(&found))
        })
        .await;
        finish(loads).await;
    });
}

async fn query(port: &Port, query: &str) -> Option<f64> {
    let request =
        Request::post("/api/v1/query").header("content-type", "application/x-www-form-urlencoded");
    let mut client = Client::plain(port.address(), Protocol::Http1).await.ok()?;
    let reply: Value =
        serde_json::from_slice(&client.send(&request.body(format!("query={query}"))).await.body)
            .ok()?;
    reply["data"]["result"][0]["value"][1].as_str()?.parse().ok()
}
