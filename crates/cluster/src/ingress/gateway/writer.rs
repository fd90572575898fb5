//! Writes the statuses that the `board` has queued. Only the leader does this.
//!
//! A write is one patch, which names the resource version that it was worked out from. So it never
//! undoes what another controller wrote meanwhile: it fails, and the watch brings the newer version.

use std::time::Duration;

use foldhash::HashSet;
use futures_util::{StreamExt, stream::FuturesUnordered};
use jiff::Timestamp;
use kube::api::{Patch, PatchParams};
use lodesman_objects::Kind;
use lodesman_serving::LogThrottle;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::{
    task::yield_now,
    time::{Instant, sleep, sleep_until},
};

use super::{
    board::{Board, Job, Outcome},
    resource::{Versioned, plural},
    status,
};
use crate::{
    Cluster,
    client::{describe, in_time, status_of},
};

const CONCURRENT_WRITES: usize = 16;
/// A write keeps its place for this long after a failure that others are likely to meet too. So an
/// API server that is in trouble gets few requests, however many objects wait.
const PAUSE_AFTER_FAILURE: Duration = Duration::from_millis(500);
const COMPLAINT_INTERVAL: Duration = Duration::from_secs(30);

struct Writer<'a> {
    cluster: &'a Cluster,
    board: &'a Board,
    /// The kinds for which a missing right has been logged.
    forbidden: Mutex<HashSet<Kind>>,
    complaints: LogThrottle,
}

/// Never returns.
pub(super) async fn run(cluster: &Cluster, board: &Board, controller: &str) {
    let complaints = LogThrottle::new(COMPLAINT_INTERVAL);
    let writer = Writer { cluster, board, forbidden: Mutex::default(), complaints };
    let mut writes = FuturesUnordered::new();
    board.queue_all();
    loop {
        let next = if writes.len() < CONCURRENT_WRITES { board.take_job() } else { Err(None) };
        match next {
            Ok(job) => match patch_for(&job, controller) {
                Some(patch) => {
                    board.begin_write(&job);
                    writes.push(writer.write(job, patch));
                }
                // A new leader may find thousands that are right, and the probes share this thread.
                None => yield_now().await,
            },
            Err(due) => tokio::select! {
                Some(()) = writes.next() => {}
                () = board.queued.notified() => {}
                () = sleep_until(due.unwrap_or_else(Instant::now)), if due.is_some() => {}
            },
        }
    }
}

fn patch_for(Job { object, stored, goal }: &Job, controller: &str) -> Option<Value> {
    let now = format!("{:.0}", Timestamp::now());
    let status = status::changes(object.kind, stored.status.as_deref(), goal, controller, &now)?;
    Some(json!({"metadata": {"resourceVersion": *stored.resource_version}, "status": status}))
}

impl Writer<'_> {
    async fn write(&self, job: Job, patch: Value) {
        let Job { object, stored, .. } = &job;
        let versioned = Versioned { kind: object.kind, version: stored.api_version };
        let api = versioned.api(self.cluster, Some(&object.key.namespace));
        let (parameters, patch) = (PatchParams::default(), Patch::Merge(patch));
        let (status, cause) =
            match in_time(api.patch_status(&object.key.name, &parameters, &patch)).await {
                Ok(Ok(written)) => {
                    let version = written.metadata.resource_version;
                    let is_new = version.as_deref() != Some(&*stored.resource_version);
                    let outcome = if is_new { Outcome::Written } else { Outcome::Unchanged };
                    return self.board.end_write(&job, outcome);
                }
                Ok(Err(error)) => (status_of(&error), describe(&error)),
                Err(cause) => (None, cause),
            };
        let is_worth_a_line = match status {
            // The watch will bring the newer version, which queues the object again.
            Some(409) => return,
            Some(404) => false,
            Some(403) => self.forbidden.lock().insert(object.kind),
            _ => self.complaints.allows(),
        };
        if is_worth_a_line {
            let kinds = plural(object.kind);
            tracing::warn!("cannot write the status of {kinds}: {cause}; trying again");
        }
        self.board.end_write(&job, Outcome::Failed);
        if !matches!(status, Some(404 | 422)) {
            sleep(PAUSE_AFTER_FAILURE).await;
        }
    }
}
