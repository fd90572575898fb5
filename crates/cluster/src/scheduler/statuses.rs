//! Writes the `PodScheduled` condition and the `nominatedNodeName` of pending pods. A status is
//! written only when it differs from what the pod has.

#[cfg(test)]
mod tests;

use std::{collections::VecDeque, sync::Arc, time::Duration};

use foldhash::HashMap;
use http::Method;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use lodesman_objects::{Change, Key, Kind, Name, Object, ObjectRef, Pod};
use serde_json::{Value, json};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use super::{
    tasks::guard_write,
    writer::{Failure, Writer, pod_path},
};

/// Status writes share a rate limit with binds. Running few at once leaves most of it to the binds.
const CONCURRENT_WRITES: usize = 8;
const RETRY_PAUSE: Duration = Duration::from_secs(1);

/// A change to a pod's status. A field that is `None` is left as it is.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct StatusUpdate {
    /// The reason and the message of `PodScheduled=False`.
    pub condition: Option<(&'static str, Name)>,
    pub nominated_node: Option<Option<Name>>,
}

/// The status writes. Each pod has at most one under way, and only its newest status waits behind
/// that.
pub(super) struct Statuses {
    writer: Arc<Writer>,
    /// A pod is here from the first change of its status until it is bound or gone.
    entries: HashMap<Key, Entry>,
    queue: VecDeque<Key>,
    /// Each token is cancelled as its write ends.
    under_way: HashMap<Key, CancellationToken>,
    writes: JoinSet<(Key, Result<(), Failure>)>,
    is_failing: bool,
}

struct Entry {
    pod: Arc<Pod>,
    /// The status that was written last, or that is to be written next if `is_due`.
    wanted: StatusUpdate,
    is_due: bool,
}

impl Statuses {
    pub fn new(writer: Arc<Writer>) -> Self {
        Self {
            writer,
            entries: HashMap::default(),
            queue: VecDeque::new(),
            under_way: HashMap::default(),
            writes: JoinSet::new(),
            is_failing: false,
        }
    }

    /// Has the status written, unless the pod has it already. `pod` is the latest copy from the
    /// watch.
    pub fn set(&mut self, pod: &Arc<Pod>, status: StatusUpdate) {
        let earlier = self.entries.get(&pod.key);
        let unsent = earlier.filter(|entry| entry.is_due || self.under_way.contains_key(&pod.key));
        // The watch may lag behind our writes. So we trust what it shows only if that is also what
        // we wrote last.
        let is_repeat = earlier.is_none_or(|it| status.clone().over(Some(&it.wanted)) == it.wanted);
        if is_repeat && (unsent.is_some() || status.is_shown_by(pod)) {
            return;
        }
        let wanted = status.over(unsent.map(|entry| &entry.wanted));
        if earlier.is_none_or(|entry| !entry.is_due) {
            self.queue.push_back(pod.key.clone());
        }
        self.entries.insert(pod.key.clone(), Entry { pod: pod.clone(), wanted, is_due: true });
        self.start_writes();
    }

    /// Drops the pod's unwritten status, because the pod is about to be bound. If a write is under
    /// way, the bind must wait for the returned token, or that write could mark a bound pod
    /// unschedulable.
    pub fn withdraw(&mut self, key: &Key) -> Option<CancellationToken> {
        let write = self.under_way.get(key).cloned();
        if let Some(entry) = self.entries.get_mut(key).filter(|it| it.is_due || write.is_some()) {
            (entry.wanted, entry.is_due) = (StatusUpdate::default(), false);
        }
        write
    }

    /// Keeps our copy of a pod current, and forgets the pod once it is bound or deleted.
    pub fn observe(&mut self, change: &Change) {
        let (key, pod) = match change {
            Change::Put(Object::Pod(pod)) => (&pod.key, Some(pod)),
            Change::Delete(ObjectRef { kind: Kind::Pod, key }) => (key, None),
            _ => return,
        };
        let Some(entry) = self.entries.get_mut(key) else { return };
        match pod.filter(|pod| pod.uid == entry.pod.uid && pod.node.is_none()) {
            Some(pod) => entry.pod = pod.clone(),
            None => drop(self.entries.remove(key)),
        }
    }

    /// Waits for a write to end, and starts the next.
    pub async fn advance(&mut self) {
        let Some(Ok((key, result))) = self.writes.join_next().await else {
            return std::future::pending().await;
        };
        self.under_way.remove(&key);
        let failure = result.err().filter(|failure| {
            !matches!(failure, Failure::NotSent | Failure::Refused { code: 404, .. })
        });
        let was_failing = std::mem::replace(&mut self.is_failing, failure.is_some());
        if let Some(failure) = failure.as_ref().filter(|_| !was_failing) {
            tracing::warn!("cannot write the status of {key}: {:?}", failure.to_string());
        }
        if let Some(entry) = self.entries.get_mut(&key) {
            let is_withdrawn = entry.wanted == StatusUpdate::default();
            entry.is_due |= !is_withdrawn && failure.as_ref().is_some_and(is_transient);
            self.queue.extend(entry.is_due.then_some(key));
        }
        self.start_writes();
    }

    fn start_writes(&mut self) {
        while self.writes.len() < CONCURRENT_WRITES
            && let Some(key) = self.queue.pop_front()
        {
            let is_free = !self.under_way.contains_key(&key);
            let Some(entry) = self.entries.get_mut(&key).filter(|entry| entry.is_due && is_free)
            else {
                continue;
            };
            entry.is_due = false;
            let (writer, patch) = (self.writer.clone(), entry.wanted.patch(&entry.pod));
            let ended = CancellationToken::new();
            self.under_way.insert(key.clone(), ended.clone());
            self.writes.spawn(async move {
                let path = pod_path(&key, "/status");
                let result = guard_write(writer.write(Method::PATCH, &path, &patch)).await;
                ended.cancel();
                if result.as_ref().is_err_and(is_transient) {
                    tokio::time::sleep(RETRY_PAUSE).await;
                }
                (key, result)
            });
        }
    }
}

impl StatusUpdate {
    /// This update, with its missing fields taken from an earlier one.
    fn over(self, earlier: Option<&Self>) -> Self {
        Self {
            condition: self.condition.or_else(|| earlier?.condition.clone()),
            nominated_node: self.nominated_node.or_else(|| earlier?.nominated_node.clone()),
        }
    }

    fn is_shown_by(&self, pod: &Pod) -> bool {
        let shown = pod.unscheduled.as_ref().map(|shown| (&*shown.reason, &*shown.message));
        self.condition.as_ref().is_none_or(|(reason, message)| shown == Some((reason, message)))
            && self.nominated_node.as_ref().is_none_or(|node| *node == pod.nominated_node)
    }

    fn patch(&self, pod: &Pod) -> Value {
        // A pod's UID cannot be changed, so the patch is refused if a new pod has taken the name.
        let mut patch = json!({"metadata": {"uid": pod.uid}, "status": {}});
        if let Some((reason, message)) = &self.condition {
            let since = pod.unscheduled.as_ref().and_then(|shown| shown.since);
            patch["status"]["conditions"] = json!([{
                "type": "PodScheduled",
                "status": "False",
                "reason": reason,
                "message": message,
                "lastTransitionTime": Time(since.unwrap_or_else(jiff::Timestamp::now)),
            }]);
        }
        if let Some(node) = &self.nominated_node {
            patch["status"]["nominatedNodeName"] = json!(node);
        }
        patch
    }
}

fn is_transient(failure: &Failure) -> bool {
    matches!(failure, Failure::Unknown { .. } | Failure::Refused { code: 429 | 500, .. })
}
