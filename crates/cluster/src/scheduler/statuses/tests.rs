//! When a status is written, skipped or sent again, against a scripted API server.

use k8s_openapi::api::core::v1 as api;

use super::*;
use crate::scheduler::writer::{
    LeaseFence,
    scripted::{Writes, object},
};

/// The API server answers with these statuses, and then with 200.
fn start(statuses: &'static [u16]) -> (Statuses, Writes) {
    let mut statuses = statuses.iter().copied();
    let answer = move |_: &Method| Some((statuses.next().unwrap_or(200), Value::Null));
    let (writer, writes) = Writer::scripted(LeaseFence::unlimited(), answer);
    (Statuses::new(Arc::new(writer)), writes)
}

/// The watch shows the pod with this reason.
fn show(statuses: &mut Statuses, reason: &str) -> Arc<Pod> {
    let condition =
        json!({"type": "PodScheduled", "status": "False", "reason": reason, "message": "why"});
    let pod =
        json!({"metadata": {"name": "web", "uid": "1"}, "status": {"conditions": [condition]}});
    let Object::Pod(pod) = object::<api::Pod>(pod) else { unreachable!("a pod converts to a pod") };
    statuses.observe(&Change::Put(Object::Pod(pod.clone())));
    pod
}

fn status(reason: &'static str) -> StatusUpdate {
    StatusUpdate { condition: Some((reason, "why".into())), nominated_node: None }
}

/// Lets all writes end, and gives their reasons.
async fn written(statuses: &mut Statuses, writes: &Writes) -> Vec<Value> {
    while !statuses.writes.is_empty() {
        statuses.advance().await;
    }
    writes.lock().drain(..).map(|it| it["status"]["conditions"][0]["reason"].clone()).collect()
}

const NOTHING: [&str; 0] = [];

#[tokio::test(start_paused = true)]
async fn a_status_is_not_written_while_it_stays_the_same() {
    let (mut statuses, writes) = start(&[]);
    let pod = show(&mut statuses, "Old");
    statuses.set(&pod, status("Old"));
    statuses.set(&pod, status("New"));
    statuses.set(&pod, status("New"));
    assert_eq!(written(&mut statuses, &writes).await, ["New"]);
    let pod = show(&mut statuses, "New");
    statuses.withdraw(&pod.key);
    statuses.set(&pod, status("New"));
    assert_eq!(written(&mut statuses, &writes).await, NOTHING);

    statuses.observe(&Change::Delete(ObjectRef::new(Kind::Pod, pod.key.clone())));
    assert!(statuses.entries.is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_watch_that_lags_does_not_keep_the_newest_status_from_being_written() {
    let (mut statuses, writes) = start(&[]);
    let pod = show(&mut statuses, "Error");
    statuses.set(&pod, status("Full"));
    statuses.set(&pod, status("Error"));
    assert_eq!(written(&mut statuses, &writes).await, ["Full", "Error"]);
    let pod = show(&mut statuses, "Full");
    statuses.set(&pod, status("Full"));
    assert_eq!(written(&mut statuses, &writes).await, ["Full"]);
}

#[tokio::test(start_paused = true)]
async fn a_failed_write_is_sent_again_unless_the_pod_is_being_bound() {
    let (mut statuses, writes) = start(&[503, 200, 503]);
    let pod = show(&mut statuses, "Old");
    statuses.set(&pod, status("First"));
    assert_eq!(written(&mut statuses, &writes).await, ["First", "First"]);
    statuses.set(&pod, status("Second"));
    statuses.withdraw(&pod.key).expect("a write under way").cancelled().await;
    assert_eq!(written(&mut statuses, &writes).await, ["Second"]);
}

#[tokio::test(start_paused = true)]
async fn a_write_that_panics_is_sent_again() {
    let mut has_panicked = false;
    let (writer, writes) = Writer::scripted(LeaseFence::unlimited(), move |_| {
        assert!(std::mem::replace(&mut has_panicked, true), "a scripted panic");
        Some((200, Value::Null))
    });
    let mut statuses = Statuses::new(Arc::new(writer));
    let pod = show(&mut statuses, "Old");
    statuses.set(&pod, status("New"));
    assert_eq!(written(&mut statuses, &writes).await, ["New", "New"]);
    assert!(statuses.withdraw(&pod.key).is_none(), "a bind would wait for the write for ever");
}
