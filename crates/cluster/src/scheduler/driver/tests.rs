//! Tasks that panic. Nothing makes them panic on a real cluster, so here the API client does.

use std::io;

use http::{Method, Request, Response};
use k8s_openapi::api::{core::v1 as core, storage::v1 as storage};
use kube::client::Body;
use lodesman_objects::{Change, Object};
use lodesman_scheduler::config::Config;
use serde_json::{Value, json};

use super::*;
use crate::scheduler::{
    Rate,
    writer::{
        LONGEST_WRITE,
        scripted::{Writes, object},
    },
};

#[tokio::test(start_paused = true)]
async fn a_bind_that_panics_frees_the_node_and_is_tried_again() {
    let replica = replica();
    let (mut driver, writes) = start(&replica, None, [pod("web", json!({}))]);
    let began = Instant::now();
    assert_eq!(run_one_task(&mut driver).await, (0, 1));
    assert!(began.elapsed() >= LONGEST_WRITE, "the node was freed while the bind could still land");
    assert_eq!(driver.scheduler.usage()[0].pods, 0);
    driver.statuses.advance().await;
    let status = writes.lock().last().unwrap()["status"]["conditions"][0].clone();
    assert_eq!(status["reason"], "SchedulerError");
    assert_eq!(status["message"], "a bug in Lodesman stopped a write: a scripted panic");

    // The device watches give up on the silent API server meanwhile, and that ends a wait too.
    let due = driver.start + driver.scheduler.next_due().expect("a back-off");
    while Instant::now() < due {
        driver.wait().await;
    }
    assert_eq!(run_one_task(&mut driver).await, (1, 0));
    assert_eq!(writes.lock().iter().filter(|write| write["kind"] == "Binding").count(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_bind_that_landed_before_the_panic_keeps_its_room() {
    let replica = replica();
    let (mut driver, _) = start(&replica, Some("only"), [pod("web", json!({}))]);
    assert_eq!(run_one_task(&mut driver).await, (1, 0));
}

#[tokio::test(start_paused = true)]
async fn a_reservation_whose_write_panics_is_released() {
    let class = object::<storage::StorageClass>(json!({
        "metadata": {"name": "disks"},
        "provisioner": "disks.example.com", "volumeBindingMode": "WaitForFirstConsumer",
    }));
    let claim = object::<core::PersistentVolumeClaim>(json!({
        "metadata": {"name": "data"},
        "spec": {
            "storageClassName": "disks", "accessModes": ["ReadWriteOnce"],
            "resources": {"requests": {"storage": "1Gi"}},
        },
    }));
    let volumes = json!([{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]);
    let (replica, web) = (replica(), pod("web", json!({"volumes": volumes})));
    let (mut driver, writes) = start(&replica, None, [class, claim, web.clone()]);
    assert_eq!(run_one_task(&mut driver).await, (0, 1));
    assert_eq!(
        writes.lock()[0]["metadata"]["annotations"]["volume.kubernetes.io/selected-node"],
        "only"
    );
    let Object::Pod(web) = web else { unreachable!("a pod converts to a pod") };
    assert_eq!(driver.scheduler.pre_bind_writes(&web), None);
}

#[tokio::test(start_paused = true)]
async fn a_preemption_that_panics_is_tried_again() {
    let pods = [pod("low", json!({"nodeName": "only"})), pod("web", json!({"priority": 9}))];
    let replica = replica();
    let (mut driver, _) = start(&replica, None, pods);
    assert_eq!(run_one_task(&mut driver).await, (0, 1));
}

/// Schedules the one pending pod and waits for its task. Returns how many pods are then assumed,
/// and how many are in back-off.
async fn run_one_task(driver: &mut Driver<'_>) -> (usize, usize) {
    driver.schedule().await;
    let done = driver.tasks.join_next().await.expect("a task").expect("a task that reports back");
    driver.finish(done);
    (driver.scheduler.size().assumed, driver.scheduler.pending().backoff)
}

/// A replica whose watches and Events never get an answer.
fn replica() -> Replica {
    let silent =
        tower::service_fn(|_: Request<Body>| std::future::pending::<io::Result<Response<Body>>>());
    let client = kube::Client::new(silent, "default");
    Replica {
        cluster: Cluster { client, namespace: "default".into(), server: String::new() },
        setups: watch::channel(Setup::new(Config::default().plan).unwrap()).1,
        rate: Rate { per_second: -1.0, burst: 0 },
        election: None,
        metrics: Arc::new(Metrics::new().unwrap()),
    }
}

/// A driver that knows `objects` and a node with room for one pod. The first request of its tasks
/// panics, and a later read finds the pod `web` on `stored_node`.
fn start<'r>(
    replica: &'r Replica,
    stored_node: Option<&'static str>,
    objects: impl IntoIterator<Item = Object>,
) -> (Driver<'r>, Writes) {
    let mut has_panicked = false;
    let (writer, writes) = Writer::scripted(LeaseFence::unlimited(), move |_: &Method| {
        assert!(std::mem::replace(&mut has_panicked, true), "a scripted panic");
        Some((200, json!({"metadata": {"uid": "web"}, "spec": {"nodeName": stored_node}})))
    });
    let mut driver = Driver::new(replica, LeaseFence::unlimited());
    driver.writer = Arc::new(writer);
    driver.statuses = Statuses::new(driver.writer.clone());
    let node = json!({"metadata": {"name": "only"}, "status": {"allocatable": {"pods": "1"}}});
    for each in objects.into_iter().chain([object::<core::Node>(node)]) {
        driver.scheduler.apply(Change::Put(each), Duration::ZERO);
    }
    (driver, writes)
}

fn pod(name: &str, mut spec: Value) -> Object {
    spec["containers"] = json!([{"name": "main", "image": "plain"}]);
    object::<core::Pod>(json!({"metadata": {"name": name, "uid": name}, "spec": spec}))
}
