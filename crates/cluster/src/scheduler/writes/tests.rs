//! Writes whose answer is lost or is a conflict, against a scripted API server.

use std::time::Duration;

use serde_json::json;
use tokio::time::Instant;

use super::*;
use crate::scheduler::writer::LeaseFence;

/// Long enough that a scheduler which asked at once would find nothing written.
const LATE: Duration = Duration::from_secs(9);

/// An object, or a patch, that names this holder.
fn held_by(holder: &str) -> Value {
    json!({"metadata": {"resourceVersion": "7"}, "spec": {"holder": holder}})
}

#[tokio::test(start_paused = true)]
async fn a_write_in_doubt_is_sent_once_and_read_back_when_it_can_no_longer_land() {
    let (ours, others) = (|| (200, held_by("ours")), || (200, held_by("other")));
    for (status, read, delay, has_worked) in [
        (504, ours(), LATE, true),
        (500, others(), LATE, false),
        (500, (200, json!({})), LATE, false),
        (503, (503, Value::Null), LATE, false),
        (409, ours(), Duration::ZERO, true),
        (409, others(), Duration::ZERO, false),
        (403, ours(), Duration::ZERO, false),
    ] {
        let lands = Instant::now() + delay;
        let (writer, writes) = Writer::scripted(LeaseFence::unlimited(), move |method| {
            Some(match *method {
                Method::PATCH => (status, json!({"message": "scripted"})),
                _ if Instant::now() < lands => (200, json!({})),
                _ => read.clone(),
            })
        });
        let write = Write {
            verb: Verb::Patch,
            path: "/object".into(),
            patch: held_by("ours"),
            proof: "/spec/holder",
        };
        let failed =
            BindResult::Failed(r#"running PreBind plugin "VolumeBinding": scripted"#.into());
        let result = write_all(&writer, &[(PluginId::VolumeBinding, write)]).await;
        assert_eq!(result, if has_worked { Ok(()) } else { Err(failed) }, "after {status}");
        assert!(Instant::now() >= lands, "the reservation ended before the write could land");
        assert_eq!(*writes.lock(), [held_by("ours")]);
    }
}
