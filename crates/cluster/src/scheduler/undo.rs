//! Takes back the writes of a pod that was not bound.
//!
//! After a lost answer we do not know what was written, so each undo reads its object first. The
//! scheduler says which write, if any, corrects what is stored.

use lodesman_objects::Name;
use lodesman_scheduler::Undo;
use serde_json::Value;
use tokio::time::sleep_until;

use super::{
    writer::{Failure, Writer},
    writes::send,
};

/// How often an object is read in one go, if others keep changing it.
const ROUNDS: usize = 5;

/// Returns the version at which each object is left, or `None` for one that is gone. After an error
/// the scheduler asks again later, so an outage ties up no task.
pub(super) async fn undo_all(writer: &Writer, undos: &[Undo]) -> Result<Vec<Option<Name>>, String> {
    let mut versions = Vec::new();
    for each in undos {
        let version = undo(writer, each).await;
        versions.push(version.map_err(|cause| format!("{}: {cause}", each.object))?);
    }
    Ok(versions)
}

async fn undo(writer: &Writer, undo: &Undo) -> Result<Option<Name>, String> {
    let parse = |body: &[u8]| serde_json::from_slice::<Value>(body).map_err(|it| it.to_string());
    let version = |object: &Value| object["metadata"]["resourceVersion"].as_str().map(Name::from);
    for _ in 0..ROUNDS {
        let stored = match writer.read(&undo.path).await {
            Ok(body) => parse(&body)?,
            Err(failure) if failure.code() == Some(404) => return Ok(None),
            Err(failure) => return Err(failure.to_string()),
        };
        let Some(write) = (undo.correction)(&stored) else { return Ok(version(&stored)) };
        match send(writer, &write, &write.patch).await {
            Ok(body) => return Ok(version(&parse(&body)?)),
            Err(Failure::Refused { code: 404 | 409, .. }) => {}
            Err(Failure::Unknown { over_at, .. }) => sleep_until(over_at).await,
            // Asking again would not help. The object keeps what it has, and the watch will show that.
            Err(Failure::Refused { code, message }) if code != 429 => {
                tracing::warn!("cannot undo the writes to {}: {message:?}", undo.object);
                return Ok(version(&stored));
            }
            Err(failure) => return Err(failure.to_string()),
        }
    }
    Err("it keeps changing, or the API server does not answer".into())
}

#[cfg(test)]
mod tests {
    use std::{sync::Arc, time::Duration};

    use http::Method;
    use lodesman_objects::{Key, Kind, ObjectRef};
    use lodesman_scheduler::{Verb, Write};
    use serde_json::json;
    use tokio::time::Instant;

    use super::*;
    use crate::scheduler::writer::LeaseFence;

    /// Clears `held` if it is set.
    fn clearing() -> Undo {
        let write = Write { verb: Verb::Patch, path: "/it".into(), patch: json!({}), proof: "" };
        Undo {
            object: ObjectRef::new(Kind::ResourceClaim, Key::new("default", "it")),
            path: "/it".into(),
            correction: Arc::new(move |stored| (stored["held"] == true).then(|| write.clone())),
        }
    }

    #[tokio::test(start_paused = true)]
    async fn an_undo_in_doubt_is_judged_only_when_it_can_no_longer_land() {
        let lands = Instant::now() + Duration::from_secs(9);
        let (writer, writes) = Writer::scripted(LeaseFence::unlimited(), move |method| {
            let (version, held) = if Instant::now() < lands { ("7", true) } else { ("8", false) };
            let stored = json!({"metadata": {"resourceVersion": version}, "held": held});
            (method == Method::GET).then_some((200, stored))
        });
        assert_eq!(undo_all(&writer, &[clearing()]).await, Ok(vec![Some("8".into())]));
        assert_eq!(writes.lock().len(), 1);
    }

    #[tokio::test(start_paused = true)]
    async fn an_object_that_cannot_be_read_does_not_count_as_gone() {
        for (status, versions) in [(404, Some(vec![None])), (403, None), (500, None)] {
            let answer = move |_: &Method| Some((status, json!({"message": "scripted"})));
            let (writer, _) = Writer::scripted(LeaseFence::unlimited(), answer);
            assert_eq!(undo_all(&writer, &[clearing()]).await.ok(), versions, "after {status}");
        }
    }
}
