//! Tests the series that dashboards and Flagger read, and Lodesman's own series for each Service.

use http::Response;
use lodesman_testkit::{Backend, HOST, Ingress, Lodesman, Request, body, eventually_equals};

use crate::{in_front_of, lodesman, release, tally};

#[tokio::test]
async fn requests_are_counted_under_ingress_nginxs_names_and_labels() {
    let app = Backend::echo("app");
    let ingress = Ingress::new("shop").prefix("/cart", "app");
    let proxy = lodesman().workers(2).with(&app).with(&ingress).start().await;
    // A connection each, so that several workers' counts have to be added up.
    for number in 0..20 {
        proxy.send(&Request::post(&format!("/cart/{number}")).body("hello")).await;
    }
    let labels = [
        ("status", "200"),
        ("method", "POST"),
        ("host", HOST),
        ("path", "/cart"),
        ("namespace", "default"),
        ("ingress", "shop"),
        ("service", "app"),
        ("canary", ""),
    ];
    eventually_counts(&proxy, &labels, 20.0).await;
    for histogram in HISTOGRAMS {
        let name = format!("nginx_ingress_controller_{histogram}_count");
        eventually_sums(&proxy, &name, &labels, 20.0).await;
    }

    let metrics = proxy.metrics().await;
    let [series] = metrics.series(REQUESTS)[..] else { panic!("not one series: {metrics:?}") };
    for label in ["controller_class", "controller_namespace", "controller_pod"] {
        assert!(series.contains_key(label), "{label} is missing from {series:?}");
    }
    assert!(metrics.series("nginx_ingress_controller_requests_total").is_empty());
    let buckets = metrics.series("nginx_ingress_controller_request_duration_seconds_bucket");
    let bounds: Vec<f64> = buckets.iter().map(|labels| labels["le"].parse().unwrap()).collect();
    let defaults = [0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, f64::INFINITY];
    assert_eq!(bounds, defaults);
}

#[tokio::test]
async fn a_weighted_split_is_labelled_with_the_chosen_service() {
    let (old, new) = (Backend::echo("old"), Backend::echo("new"));
    let proxy = lodesman().with(&old).with(&new).with(&release("new: 20, old: 80")).start().await;
    tally(&proxy, &Request::get("/"), 10).await;
    eventually_counts(&proxy, &[("service", "old"), ("canary", "")], 8.0).await;
    eventually_counts(&proxy, &[("service", "new"), ("canary", "default-new-80")], 2.0).await;
}

#[tokio::test]
async fn a_canary_ingress_is_counted_under_its_primary_as_flagger_expects() {
    let (app, next) = (Backend::echo("app"), Backend::echo("next"));
    let canary = Ingress::to("next").annotation("canary", "true").annotation("canary-weight", "20");
    let proxy = in_front_of(&app).with(&next).with(&canary).start().await;
    tally(&proxy, &Request::get("/"), 10).await;
    for (canary, count) in [("", 8.0), ("default-next-80", 2.0)] {
        let labels = [("ingress", "app"), ("service", "app"), ("canary", canary)];
        eventually_counts(&proxy, &labels, count).await;
    }
    eventually_sums(&proxy, "lodesman_service_requests_total", &[("service", "next")], 2.0).await;
}

/// Flagger and Argo Rollouts copy every path. Another Service's successes must not hide the
/// canary's errors.
#[tokio::test]
async fn a_path_that_a_canary_only_copies_is_not_counted_as_the_canarys() {
    let (app, next, api) = (Backend::echo("app"), Backend::echo("next"), Backend::echo("api"));
    let [primary, canary] = ["app", "next"].map(|name| Ingress::to(name).prefix("/api", "api"));
    let canary = canary.annotation("canary", "true").annotation("canary-weight", "50");
    let proxy = lodesman().with(&app).with(&next).with(&api).with(&primary).with(&canary);
    let proxy = proxy.start().await;
    for path in ["/", "/api"] {
        tally(&proxy, &Request::get(path), 10).await;
    }
    eventually_counts(&proxy, &[("path", "/"), ("canary", "default-next-80")], 5.0).await;
    eventually_counts(&proxy, &[("path", "/api"), ("canary", "")], 10.0).await;
}

#[tokio::test]
async fn requests_errors_and_latency_are_kept_by_the_service_that_answered() {
    let answering = |name, status: u16| {
        Backend::named(name).serve(move |_| async move {
            Response::builder().status(status).body(body::whole("")).unwrap()
        })
    };
    // A client's mistake is not the Service's error.
    let (old, new) = (answering("old", 404), answering("new", 500));
    let proxy = lodesman().with(&old).with(&new).with(&release("new: 20, old: 80")).start().await;
    tally(&proxy, &Request::get("/"), 10).await;
    for (service, requests, errors) in [("old", 8.0, 0.0), ("new", 2.0, 2.0)] {
        let labels = [("namespace", "default"), ("ingress", "app"), ("service", service)];
        let expected = [
            ("lodesman_service_requests_total", requests),
            ("lodesman_service_response_duration_seconds_count", requests),
            ("lodesman_service_errors_total", errors),
        ];
        for (name, value) in expected {
            eventually_sums(&proxy, name, &labels, value).await;
        }
    }
}

#[tokio::test]
async fn clients_cannot_multiply_the_series() {
    let app = Backend::echo("app");
    let proxy = lodesman().with(&app).with(&Ingress::to("app").host("*.example.com")).start().await;
    for number in 0..10 {
        proxy.send(&Request::get("/").host(&format!("{number}.example.org"))).await;
        let invented = Request::new(&"X".repeat(number + 1), &format!("/{number}"));
        proxy.send(&invented.host(&format!("{number}.example.com"))).await;
    }
    eventually_counts(&proxy, &[("host", "*.example.com")], 10.0).await;
    assert_eq!(proxy.metrics().await.series(REQUESTS).len(), 1);
}

#[tokio::test]
async fn a_page_of_many_pieces_has_every_series_and_names_each_family_once() {
    let app = Backend::echo("app");
    let paths: Vec<_> = (0..40).map(|number| format!("/{number}")).collect();
    let ingress = paths.iter().fold(Ingress::new("shop"), |it, path| it.prefix(path, "app"));
    let proxy = lodesman().with(&app).with(&ingress).start().await;
    for path in &paths {
        proxy.send(&Request::get(path)).await;
    }
    eventually_sums(&proxy, "nginx_ingress_controller_bytes_sent_count", &[], 40.0).await;
    let page = proxy.probe("/metrics").await.unwrap().text();
    for histogram in HISTOGRAMS {
        let name = format!("nginx_ingress_controller_{histogram}");
        let lines = |start: String| page.lines().filter(|line| line.starts_with(&start)).count();
        assert_eq!(lines(format!("# HELP {name} ")), 1);
        assert_eq!(lines(format!("# TYPE {name} histogram")), 1);
        assert_eq!(lines(format!("{name}_count{{")), paths.len());
    }
}

#[tokio::test]
async fn the_series_of_ingress_nginxs_dashboard_describe_the_process_and_its_routes() {
    let app = Backend::echo("app");
    let mut hashes = Vec::new();
    for path in ["/a", "/a", "/b"] {
        let ingress = Ingress::new("shop").prefix(path, "app").prefix("/", "app");
        let metrics = lodesman().with(&app).with(&ingress).start().await.metrics().await;
        let value = |name| metrics.sum(&format!("nginx_ingress_controller_{name}"), &[]);
        assert_eq!(value("config_last_reload_successful"), 1.0);
        assert!(value("config_last_reload_successful_timestamp_seconds") > 1e9);
        assert!(value("nginx_process_cpu_seconds_total") > 0.0);
        assert!((1e6..1e9).contains(&value("nginx_process_resident_memory_bytes")));
        hashes.push(value("config_hash"));
    }
    assert!(hashes[0] == hashes[1] && hashes[1] != hashes[2], "{hashes:?}");
}

/// Waits for ingress-nginx's request counter, which may trail the reply by a moment.
pub async fn eventually_counts(proxy: &Lodesman, labels: &[(&str, &str)], expected: f64) {
    eventually_sums(proxy, REQUESTS, labels, expected).await;
}

const REQUESTS: &str = "nginx_ingress_controller_requests";

const HISTOGRAMS: [&str; 7] = [
    "request_duration_seconds",
    "response_duration_seconds",
    "header_duration_seconds",
    "connect_duration_seconds",
    "request_size",
    "response_size",
    "bytes_sent",
];

pub async fn eventually_sums(proxy: &Lodesman, name: &str, labels: &[(&str, &str)], expected: f64) {
    let what = format!("{name} with {labels:?}");
    eventually_equals(&what, expected, async || proxy.metrics().await.sum(name, labels)).await;
}
