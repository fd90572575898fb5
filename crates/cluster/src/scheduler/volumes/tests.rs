use std::time::Duration;

use k8s_openapi::api::core::v1 as api;
use lodesman_objects::{Object, StorageObject};
use tokio::time::Instant;

use super::*;
use crate::scheduler::writer::{Mandate, scripted::object};

/// Long enough that a scheduler which asked at once would find nothing written.
const LATE: Duration = Duration::from_secs(9);

/// An object on which both kinds of write have taken effect, for this claim and node.
fn stored(claim: &str, node: &str) -> Value {
    json!({
        "metadata": {"annotations": {Claim::SELECTED_NODE: node}},
        "spec": {"claimRef": {"uid": claim}},
    })
}

fn both_kinds_of_write() -> [VolumeWrite; 2] {
    let metadata = |uid| json!({"metadata": {"name": "data", "uid": uid, "resourceVersion": "7"}});
    let claim = object::<api::PersistentVolumeClaim>(metadata("ours"));
    let volume = object::<api::PersistentVolume>(metadata("volume"));
    let (Object::Storage(StorageObject::Claim(claim)), Object::Storage(volume)) = (claim, volume)
    else {
        unreachable!("a claim converts to a claim")
    };
    let StorageObject::Volume(volume) = volume else { unreachable!("and a volume to a volume") };
    let provision = VolumeWrite::Provision { claim: claim.clone(), node: "here".into() };
    [VolumeWrite::Bind { volume, claim }, provision]
}

#[tokio::test(start_paused = true)]
async fn a_write_in_doubt_is_sent_once_and_read_back_when_it_can_no_longer_land() {
    let (ours, others) = (|| (200, stored("ours", "here")), || (200, stored("other", "there")));
    for (status, read, delay, has_worked) in [
        (504, ours(), LATE, true),
        (500, others(), LATE, false),
        (500, (200, json!({})), LATE, false),
        (503, (503, Value::Null), LATE, false),
        (409, ours(), Duration::ZERO, true),
        (409, others(), Duration::ZERO, false),
        (403, ours(), Duration::ZERO, false),
    ] {
        for write in both_kinds_of_write() {
            let (lands, read) = (Instant::now() + delay, read.clone());
            let (writer, writes) = Writer::scripted(Mandate::unlimited(), move |method| {
                Some(match *method {
                    Method::PATCH => (status, json!({"message": "scripted"})),
                    _ if Instant::now() < lands => (200, json!({})),
                    _ => read.clone(),
                })
            });
            let expected = if has_worked { Ok(()) } else { Err(failed("scripted")) };
            assert_eq!(write_all(&writer, &[write]).await, expected, "after {status}");
            assert!(Instant::now() >= lands, "the reservation ended before the write could land");
            let versions = Vec::from_iter(writes.lock().iter().map(|it| it["metadata"].clone()));
            assert!(matches!(&versions[..], [only] if only["resourceVersion"] == "7"));
        }
    }
}
