//! Follows one kind of object, and reports each change on a channel.
//!
//! When the watch breaks, it lists the objects again and reports the ones that vanished meanwhile
//! as deleted. So the receiver never needs to know that there was an outage.

use std::{borrow::Cow, fmt::Debug, marker::PhantomData, pin::pin, time::Duration};

use foldhash::{HashMap, HashSet};
use futures_util::StreamExt;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::{
    Api, Resource,
    runtime::watcher::{self, Event},
};
use lodesman_objects::{Convert, Key, Object, Severity, convert};
use lodesman_serving::LogThrottle;
use serde::{Deserialize, Deserializer, de::DeserializeOwned};
use serde_json::value::RawValue;
use tokio::{sync::mpsc, time::Instant};

use crate::client::{WATCH_SECONDS, describe, status_of};

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(4);
/// While an outage lasts it is logged this often.
const COMPLAINT_INTERVAL: Duration = Duration::from_secs(30);
/// An API server that is starting can answer 403 or 404 for a moment. A watch that has worked
/// believes those only when they go on for this long.
const LASTING_REFUSAL: Duration = Duration::from_secs(15);

pub(crate) enum Update<T> {
    /// `None` is a deletion. A whole list comes as one batch, so that it is applied as one.
    Changed { objects: Vec<(Key, Option<T>)>, is_first_list: bool },
    /// There has been no list yet. The watch goes on trying.
    Unlisted { cause: String, is_forbidden: bool },
}

impl<T> Update<T> {
    /// Returns whether this was the first list.
    pub fn apply_to(self, known: &mut HashMap<Key, T>) -> bool {
        let Self::Changed { objects, is_first_list } = self else { return false };
        for (key, object) in objects {
            match object {
                Some(object) => known.insert(key, object),
                None => known.remove(&key),
            };
        }
        is_first_list
    }
}

/// Why a kind cannot be read, when that is no passing fault.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Refusal {
    Forbidden,
    NotFound,
}

impl Refusal {
    pub fn of(status: Option<u16>) -> Option<Self> {
        match status? {
            403 => Some(Self::Forbidden),
            404 => Some(Self::NotFound),
            _ => None,
        }
    }
}

pub(crate) struct Watch<K> {
    pub api: Api<K>,
    pub config: watcher::Config,
    pub is_sparse: bool,
    /// How long refusals must last before a watch that has worked believes them.
    pub patience: Duration,
}

impl<K> Watch<K>
where
    K: Resource + Clone + DeserializeOwned + Debug + Send + 'static,
{
    pub fn new(api: Api<K>) -> Self {
        let config = watcher::Config::default().timeout(WATCH_SECONDS).page_size(250);
        Self { api, config, is_sparse: false, patience: LASTING_REFUSAL }
    }

    /// An object that `read` refuses then counts as deleted, and not even its name is remembered.
    pub fn sparse(self) -> Self {
        Self { is_sparse: true, ..self }
    }

    /// The first refusal then ends [`run_until_refused`](Self::run_until_refused).
    pub fn impatient(self) -> Self {
        Self { patience: Duration::ZERO, ..self }
    }

    pub fn fields(self, selector: &str) -> Self {
        Self { config: self.config.fields(selector), ..self }
    }

    pub fn labels(self, selector: &str) -> Self {
        Self { config: self.config.labels(selector), ..self }
    }

    /// Runs until the receiver is gone. An object that `read` refuses stays as it was.
    pub async fn run<T, M>(
        self,
        read: impl Fn(K) -> Option<T>,
        wrap: impl Fn(Update<T>) -> M,
        sender: mpsc::Sender<M>,
    ) {
        self.follow(read, wrap, sender, false).await;
    }

    /// Like [`run`](Self::run), for a kind that may be missing or forbidden. That is not logged, but
    /// ends the watch.
    pub async fn run_until_refused<T, M>(
        self,
        read: impl Fn(K) -> Option<T>,
        wrap: impl Fn(Update<T>) -> M,
        sender: mpsc::Sender<M>,
    ) -> Option<Refusal> {
        self.follow(read, wrap, sender, true).await
    }

    async fn follow<T, M>(
        self,
        read: impl Fn(K) -> Option<T>,
        wrap: impl Fn(Update<T>) -> M,
        sender: mpsc::Sender<M>,
        is_optional: bool,
    ) -> Option<Refusal> {
        let plural = self.api.resource_url().rsplit('/').next().unwrap_or_default().to_owned();
        let mut events = pin!(watcher::watcher(self.api, self.config));
        // `None` until the first list is complete.
        let mut known: Option<HashSet<Key>> = None;
        let (mut listed, mut objects) = (HashSet::default(), Vec::new());
        let mut backoff = Backoff::new();
        while let Some(event) = events.next().await {
            let is_first_list = known.is_none();
            let changed = |objects| Update::Changed { objects, is_first_list };
            let update = match event {
                Ok(Event::Init) => {
                    (listed, objects) = Default::default();
                    continue;
                }
                Ok(Event::InitApply(object)) => {
                    let key = key_of(object.meta());
                    let value = read(object);
                    if value.is_some() || !self.is_sparse {
                        listed.insert(key.clone());
                    }
                    objects.extend(value.map(|value| (key, Some(value))));
                    continue;
                }
                Ok(Event::InitDone) => {
                    let gone =
                        known.take().into_iter().flatten().filter(|key| !listed.contains(key));
                    objects.extend(gone.map(|key| (key, None)));
                    known = Some(std::mem::take(&mut listed));
                    changed(std::mem::take(&mut objects))
                }
                Ok(Event::Apply(object)) => {
                    let (key, known) = (key_of(object.meta()), known.get_or_insert_default());
                    match read(object) {
                        None if self.is_sparse && known.remove(&key) => changed(vec![(key, None)]),
                        None if self.is_sparse => continue,
                        value => {
                            known.insert(key.clone());
                            changed(value.map(|value| (key, Some(value))).into_iter().collect())
                        }
                    }
                }
                Ok(Event::Delete(object)) => {
                    let key = key_of(object.meta());
                    known.get_or_insert_default().remove(&key);
                    changed(vec![(key, None)])
                }
                Err(error) => {
                    let (cause, status) = explain(error);
                    let refusal = Refusal::of(status).filter(|_| is_optional);
                    let has_lasted = backoff.note_refusal(refusal.is_some(), self.patience);
                    if refusal.is_some() && (is_first_list || has_lasted) {
                        return refusal;
                    }
                    let cause = format!("cannot watch {plural}: {cause}");
                    if is_first_list {
                        let unlisted = Update::Unlisted {
                            cause: cause.clone(),
                            is_forbidden: status == Some(403),
                        };
                        drop(sender.send(wrap(unlisted)).await);
                    }
                    // 410 only asks for a new list.
                    let is_fault = status != Some(410) && refusal.is_none();
                    backoff.wait(is_fault.then_some(&cause)).await;
                    continue;
                }
            };
            if sender.send(wrap(update)).await.is_err() {
                break;
            }
        }
        None
    }
}

pub(crate) fn key_of(metadata: &ObjectMeta) -> Key {
    let text = |text: &Option<String>| text.as_deref().unwrap_or_default().into();
    Key { namespace: text(&metadata.namespace), name: text(&metadata.name) }
}

/// The domain type, or `None` after logging why the object is unusable.
pub(crate) fn domain_object<K: Convert>(resource: K) -> Option<Object> {
    let converted = convert(resource, "default");
    for error in converted.diagnostics.iter().filter(|each| each.severity == Severity::Error) {
        tracing::warn!("passing over {}", lodesman_objects::printable(&error.to_string()));
    }
    converted.object
}

fn explain(error: watcher::Error) -> (String, Option<u16>) {
    use watcher::Error::*;
    match error {
        InitialListFailed(error) | WatchStartFailed(error) | WatchFailed(error) => {
            (describe(&error), status_of(&error))
        }
        WatchError(status) => (status.message, Some(status.code)),
        NoResourceVersion => (error.to_string(), None),
    }
}

struct Backoff {
    pause: Duration,
    last_failure: Option<Instant>,
    refused_since: Option<Instant>,
    complaints: LogThrottle,
}

impl Backoff {
    fn new() -> Self {
        Self {
            pause: FIRST_PAUSE,
            last_failure: None,
            refused_since: None,
            complaints: LogThrottle::new(COMPLAINT_INTERVAL),
        }
    }

    /// A quiet watch yields no event, so only time can tell that the last outage is over.
    fn is_new_outage(&self) -> bool {
        self.last_failure.is_none_or(|last| last.elapsed() > LONGEST_PAUSE * 4)
    }

    /// Returns whether there have been only refusals for `patience`.
    fn note_refusal(&mut self, is_refusal: bool, patience: Duration) -> bool {
        let since = self.refused_since.filter(|_| !self.is_new_outage());
        self.refused_since = is_refusal.then(|| since.unwrap_or_else(Instant::now));
        self.refused_since.is_some_and(|since| since.elapsed() >= patience)
    }

    async fn wait(&mut self, complaint: Option<&String>) {
        self.pause =
            if self.is_new_outage() { FIRST_PAUSE } else { (self.pause * 2).min(LONGEST_PAUSE) };
        self.last_failure = Some(Instant::now());
        tokio::time::sleep(self.pause.mul_f64(rand::random_range(0.5..1.0))).await;
        if let Some(complaint) = complaint.filter(|_| self.complaints.allows()) {
            tracing::warn!("{complaint}; trying again");
        }
    }
}

/// An object that may have failed to parse. One such object must not fail a whole list. It is
/// parsed as a `Via`, which may be a leaner type that leaves fields out.
#[derive(Clone, Debug)]
pub(crate) struct Tolerant<K, Via = K>(Result<K, Box<(ObjectMeta, String)>>, PhantomData<Via>);

impl<K: Resource<DynamicType = ()>, Via> Tolerant<K, Via> {
    pub fn into_inner(self) -> Option<K> {
        let complain = |fault: Box<(ObjectMeta, String)>| {
            tracing::warn!("passing over {} {}: {:?}", K::kind(&()), key_of(&fault.0), fault.1);
        };
        self.0.map_err(complain).ok()
    }
}

// kube has such a wrapper too, but it builds and copies a value tree for every object.
impl<'de, K, Via: DeserializeOwned + Into<K>> Deserialize<'de> for Tolerant<K, Via> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        struct Named {
            metadata: ObjectMeta,
        }
        let text = <&RawValue>::deserialize(deserializer)?.get();
        match serde_json::from_str::<Via>(text) {
            Ok(object) => Ok(Self(Ok(object.into()), PhantomData)),
            Err(cause) => {
                let Named { metadata } =
                    serde_json::from_str(text).map_err(serde::de::Error::custom)?;
                Ok(Self(Err(Box::new((metadata, cause.to_string()))), PhantomData))
            }
        }
    }
}

impl<K: Resource, Via> Resource for Tolerant<K, Via> {
    type DynamicType = K::DynamicType;
    type Scope = K::Scope;

    fn kind(dynamic: &Self::DynamicType) -> Cow<'_, str> {
        K::kind(dynamic)
    }

    fn group(dynamic: &Self::DynamicType) -> Cow<'_, str> {
        K::group(dynamic)
    }

    fn version(dynamic: &Self::DynamicType) -> Cow<'_, str> {
        K::version(dynamic)
    }

    fn plural(dynamic: &Self::DynamicType) -> Cow<'_, str> {
        K::plural(dynamic)
    }

    fn meta(&self) -> &ObjectMeta {
        self.0.as_ref().map_or_else(|fault| &fault.0, K::meta)
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        self.0.as_mut().map_or_else(|fault| &mut fault.0, K::meta_mut)
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::Service;
    use kube::core::{ObjectList, WatchEvent};

    use super::*;

    const ODD: &str = r#"{"metadata": {"name": "odd"}, "spec": {"ports": "none"}}"#;

    #[test]
    fn an_object_that_is_not_understood_fails_neither_a_list_nor_a_watch() {
        let list = format!(
            r#"{{"metadata": {{}}, "items": [{ODD}, {{"metadata": {{"name": "fine"}}}}]}}"#
        );
        let list: ObjectList<Tolerant<Service>> = serde_json::from_str(&list).unwrap();
        let read: Vec<_> = list
            .items
            .into_iter()
            .map(|item| (key_of(item.meta()).to_string(), item.into_inner().is_some()))
            .collect();
        assert_eq!(read, [("odd".into(), false), ("fine".into(), true)]);

        let event = serde_json::from_str(&format!(r#"{{"type": "ADDED", "object": {ODD}}}"#));
        assert!(matches!(event, Ok(WatchEvent::<Tolerant<Service>>::Added(_))));
    }
}
