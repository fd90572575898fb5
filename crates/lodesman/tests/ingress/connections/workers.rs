//! Tests `worker-processes`, which can change while the proxy runs.

use std::fs;

use lodesman_testkit::{Backend, ConfigMap, Lodesman, Request, eventually_equals};

use crate::in_front_of;

fn worker_threads(proxy: &Lodesman) -> usize {
    let threads = fs::read_dir(format!("/proc/{}/task", proxy.process.id())).unwrap();
    let names =
        threads.filter_map(|thread| fs::read_to_string(thread.ok()?.path().join("comm")).ok());
    names.filter(|name| name.starts_with("worker-")).count()
}

#[tokio::test]
async fn workers_are_added_and_retired_without_closing_a_connection() {
    let (app, get) = (Backend::echo("app"), Request::get("/"));
    let builder = in_front_of(&app).without_workers_flag().setting("worker-processes", "1");
    let proxy = builder.start().await;
    eventually_equals("threads", 1, async || worker_threads(&proxy)).await;

    proxy.apply(&ConfigMap::default().set("worker-processes", "3"));
    proxy.eventually_reports("new connections: 3").await;
    let mut clients = Vec::new();
    for _ in 0..3 {
        let mut client = proxy.client().await;
        assert_eq!(client.send(&get).await.outcome(), "app");
        clients.push(client);
    }
    // Each worker has its own pool, so the backend sees how many of them serve.
    assert_eq!((worker_threads(&proxy), app.connections()), (3, 3));

    let settings = ConfigMap::default().set("worker-processes", "2");
    proxy.apply(&settings.set("log-format-upstream", "$connection"));
    proxy.eventually_reports("new connections: 2").await;
    for client in &mut clients {
        assert_eq!(client.send(&get).await.outcome(), "app");
    }
    for _ in 0..6 {
        assert_eq!(proxy.get("/").await.outcome(), "app");
    }
    // A connection's number is its worker's, plus a multiple of the most workers there can be.
    let most = std::thread::available_parallelism().unwrap().get().max(64);
    let lines = proxy.access_log(12).await;
    let workers = lines.iter().filter_map(|line| Some(line.parse::<usize>().ok()? % most));
    assert_eq!(workers.filter(|worker| *worker == 3).count(), 1, "only its old connection");
    assert_eq!(proxy.metrics().await.sum("nginx_ingress_controller_requests", &[]), 12.0);
}

#[tokio::test]
async fn the_flag_overrides_the_key_and_says_so() {
    let proxy = in_front_of(&Backend::echo("app")).setting("worker-processes", "3").start().await;
    proxy.eventually_reports("--workers 1 overrides it").await;
    eventually_equals("threads", 1, async || worker_threads(&proxy)).await;
}
