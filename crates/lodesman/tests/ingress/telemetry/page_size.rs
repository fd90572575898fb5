//! Tests what keeps the metrics page small: its limits, ingress-nginx's flags, and compression.

use std::io::Read;

use http::Response;
use lodesman_testkit::{Backend, Client, Ingress, Metrics, Protocol, Request, body};

use super::metrics::eventually_counts;
use crate::{in_front_of, lodesman};

const REQUESTS: &str = "nginx_ingress_controller_requests";
const DURATIONS: &str = "nginx_ingress_controller_request_duration_seconds_count";

#[tokio::test]
async fn varied_methods_and_statuses_are_all_counted_in_a_bounded_number_of_series() {
    let app = Backend::named("app").serve(|request| async move {
        let status: u16 = request.uri().query().unwrap().parse().unwrap();
        Response::builder().status(status).body(body::whole("")).unwrap()
    });
    let ingress = Ingress::new("shop").prefix("/a", "app").prefix("/b", "app");
    let proxy =
        lodesman().workers(2).with(&app).with(&ingress).argument("--max-histogram-series=2");
    let proxy = proxy.start().await;
    for method in ["POST", "PUT", "DELETE", "PATCH", "OPTIONS", "BREW", "GET"] {
        let mut client = proxy.client().await;
        for status in (500..530).chain([200]) {
            client.send(&Request::new(method, &format!("/a?{status}"))).await;
        }
        client.send(&Request::new(method, "/b?200")).await;
    }
    eventually_counts(&proxy, &[], 7.0 * 32.0).await;
    let metrics = proxy.metrics().await;
    assert_eq!(metrics.sum(DURATIONS, &[]), 7.0 * 32.0);
    // Two GETs with 200, the two that have room, and `other` with 2xx twice and with 5xx once.
    assert_eq!(metrics.series(DURATIONS).len(), 7);
    assert_eq!(metrics.sum(DURATIONS, &[("method", "GET"), ("status", "200")]), 2.0);
    assert_eq!(metrics.sum(REQUESTS, &[("path", "/b"), ("method", "PATCH")]), 1.0);
    let of_a = metrics.series(REQUESTS).into_iter().filter(|labels| labels["path"] == "/a");
    assert!(of_a.count() <= 64 + 3);
    for name in [REQUESTS, DURATIONS] {
        let errors = (500..530).map(|status| status.to_string()).chain(["5xx".into()]);
        let errors: f64 = errors.map(|status| metrics.sum(name, &[("status", &status)])).sum();
        assert_eq!(errors, 7.0 * 30.0, "{name}");
    }
}

#[tokio::test]
async fn ingress_nginxs_flags_cut_labels_metrics_and_buckets() {
    let app = Backend::echo("app");
    let proxy = in_front_of(&app)
        .arguments(["--metrics-per-host=false", "--report-status-classes", "--size-buckets=1,Inf"])
        .argument("--exclude-socket-metrics=nginx_ingress_controller_request_size,response_size,x")
        .argument(format!(
            "--time-buckets={}",
            (1..=20).map(|it| it.to_string()).collect::<Vec<_>>().join(",")
        ))
        .start()
        .await;
    proxy.get("/").await;
    proxy.send(&Request::get("/").host("unclaimed.test")).await;
    eventually_counts(&proxy, &[("ingress", "app"), ("status", "2xx")], 1.0).await;
    eventually_counts(&proxy, &[("ingress", ""), ("status", "4xx")], 1.0).await;
    let metrics = proxy.metrics().await;
    assert!(metrics.series(REQUESTS).iter().all(|labels| !labels.contains_key("host")));
    let buckets =
        |name| metrics.series(&format!("nginx_ingress_controller_{name}_bucket")).len() / 2;
    let names = ["request_size", "response_size", "bytes_sent", "request_duration_seconds"];
    assert_eq!(names.map(buckets), [0, 0, 2, 21]);
    proxy.eventually_reports("\"x\" is no request metric").await;

    let proxy = in_front_of(&app).argument("--metrics-per-undefined-host").start().await;
    proxy.send(&Request::get("/").host("unclaimed.test")).await;
    eventually_counts(&proxy, &[("host", "_"), ("status", "404")], 1.0).await;

    for bad in ["--time-buckets=2,1", "--length-buckets=NaN", "--size-buckets=1,1"] {
        let mut proxy = lodesman().argument(bad).spawn();
        assert!(!proxy.process.exited().await.success(), "{bad}");
        assert!(proxy.process.stderr().contains("increasing order"), "{bad}");
    }
}

#[tokio::test]
async fn the_page_is_compressed_for_a_scraper_that_asks() {
    let app = Backend::echo("app");
    let proxy = in_front_of(&app).start().await;
    proxy.get("/").await;
    let mut scraper = Client::plain(proxy.healthz_address(), Protocol::Http1).await.unwrap();
    let asking = |encodings| Request::get("/metrics").header("Accept-Encoding", encodings);
    let plain = scraper.send(&asking("identity, gzip;q=0")).await;
    assert_eq!(plain.header("content-encoding"), None);
    let packed = scraper.send(&asking("br, GZIP; q=0.5")).await;
    assert_eq!(packed.header("content-encoding").as_deref(), Some("gzip"));
    assert!(packed.body.len() * 5 < plain.body.len(), "{} bytes", packed.body.len());
    let mut page = String::new();
    flate2::read::GzDecoder::new(&packed.body[..]).read_to_string(&mut page).unwrap();
    assert_eq!(Metrics::parse(&page).sum(REQUESTS, &[]), 1.0);
}
