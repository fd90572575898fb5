//! Binds whose answer is lost, refused or late, against a scripted API server.

use k8s_openapi::api::core::v1 as api;
use lodesman_objects::Object;
use serde_json::Value;
use tokio::time::Instant;

use super::*;
use crate::scheduler::writer::{LeaseFence, scripted::object};

/// Long enough that a scheduler which asked at once would find the pod unbound.
const LATE: Duration = Duration::from_secs(9);

#[derive(Clone, Copy, Default)]
struct Script {
    /// The status of the bind's answer. `None` breaks the connection.
    answer: Option<u16>,
    /// The node that the pod turns out to be on, and how long after the bind a read first shows
    /// that.
    lands: Option<(&'static str, Duration)>,
    failed_reads: usize,
    is_replaced: bool,
}

#[tokio::test(start_paused = true)]
async fn a_bind_in_doubt_is_sent_once_and_undone_only_when_it_can_no_longer_land() {
    let script = |answer, lands| Script { answer, lands, ..Script::default() };
    let failed = || BindResult::Failed(r#"running Bind plugin "DefaultBinder": scripted"#.into());
    for (script, expected) in [
        (script(None, Some(("ours", LATE))), BindResult::Bound),
        (Script { failed_reads: 2, ..script(Some(504), Some(("ours", LATE))) }, BindResult::Bound),
        (script(Some(500), None), failed()),
        (Script { is_replaced: true, ..script(None, Some(("ours", LATE))) }, BindResult::Dropped),
        (script(Some(409), Some(("other", Duration::ZERO))), BindResult::Taken),
        (script(Some(403), None), failed()),
        (script(Some(404), None), BindResult::Dropped),
    ] {
        let (result, binds) = try_bind(script, LeaseFence::unlimited()).await;
        assert_eq!(result, expected);
        let uids: Vec<_> = binds.iter().map(|binding| &binding["metadata"]["uid"]).collect();
        assert_eq!(uids, ["first"]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_bind_that_is_turned_away_is_sent_again_only_while_the_lease_holds() {
    let busy = Script { answer: Some(429), ..Script::default() };
    assert_eq!(try_bind(busy, LeaseFence::unlimited()).await.1.len(), 11);
    let fence = LeaseFence::until(Instant::now() + Duration::from_millis(2500), Duration::ZERO);
    let (result, binds) = try_bind(busy, fence).await;
    assert_eq!((result, binds.len()), (BindResult::Dropped, 3));
}

#[tokio::test(start_paused = true)]
async fn no_bind_is_sent_once_the_lease_has_run_out() {
    let over =
        LeaseFence::until(Instant::now() - Duration::from_millis(1), Duration::from_secs(60));
    let (result, binds) = try_bind(Script { answer: Some(201), ..Script::default() }, over).await;
    assert_eq!((result, binds), (BindResult::Dropped, Vec::new()));
}

async fn try_bind(mut script: Script, fence: LeaseFence) -> (BindResult, Vec<Value>) {
    let sent = Instant::now();
    let (writer, binds) = Writer::scripted(fence, move |method| {
        if method == Method::POST {
            return Some((script.answer?, json!({"message": "scripted"})));
        }
        if script.failed_reads > 0 {
            script.failed_reads -= 1;
            return Some((503, Value::Null));
        }
        let node = script.lands.filter(|(_, delay)| sent.elapsed() >= *delay).unzip().0;
        let uid = if script.is_replaced { "second" } else { "first" };
        Some((200, json!({"metadata": {"uid": uid}, "spec": {"nodeName": node}})))
    });
    let pod = object::<api::Pod>(json!({"metadata": {"name": "web", "uid": "first"}}));
    let Object::Pod(pod) = pod else { unreachable!("a pod converts to a pod") };
    let result = bind(&writer, &pod, "ours").await;
    (result, std::mem::take(&mut binds.lock()))
}
