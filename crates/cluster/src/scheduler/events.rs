//! Writes the scheduler's Events, such as `Scheduled` and `FailedScheduling`.
//!
//! They have a queue and a rate limit of their own, so they never hold up a bind. When a pod fails
//! again with the same message, its Event becomes a *series* with a count, instead of a new Event.

mod event;

use std::{sync::Arc, time::Duration};

use foldhash::HashMap;
use http::Method;
use jiff::Timestamp;
use lodesman_objects::{Name, Pod};
use lodesman_serving::LogThrottle;
use tokio::{
    sync::mpsc,
    task::JoinSet,
    time::{Instant, MissedTickBehavior, interval},
};

use self::event::Event;
pub(super) use self::event::EventReason;
use super::{
    tasks::{CONCURRENT_TASKS, guard_write},
    writer::{Failure, Writer},
};

/// How many Events may wait to be written. Further ones are dropped.
const BACKLOG: usize = 16_384;
/// Each bind causes an Event, so with fewer writes than binds a long burst would fill the backlog.
const CONCURRENT_WRITES: usize = CONCURRENT_TASKS;
/// How often the counts of series are written.
const FLUSH_INTERVAL: Duration = Duration::from_secs(60);
/// A series ends after this long without a repeat. That is longer than an unschedulable pod waits
/// for its next attempt.
const SERIES_PAUSE: Duration = Duration::from_mins(10);
const COMPLAINT_INTERVAL: Duration = Duration::from_secs(30);

/// Queues Events for writing. It never waits.
#[derive(Clone)]
pub(super) struct Recorder(mpsc::Sender<Event>);

struct EventWriter {
    writer: Arc<Writer>,
    host: Name,
    /// The latest `FailedScheduling` Event of each pod, by the pod's UID.
    series: HashMap<Option<Name>, Series>,
    /// Series whose counts are to be written.
    flushing: Vec<Event>,
    writes: JoinSet<Result<(), Failure>>,
    complaints: LogThrottle,
}

struct Series {
    event: Event,
    written_count: u32,
    last_seen: Instant,
}

impl Recorder {
    /// Also returns the future that writes the Events. It ends once every recorder is dropped and
    /// all Events are written.
    pub fn new(writer: Writer) -> (Self, impl Future<Output = ()>) {
        let (sender, events) = mpsc::channel(BACKLOG);
        let event_writer = EventWriter {
            writer: Arc::new(writer),
            host: crate::lease::replica_name().into(),
            series: HashMap::default(),
            flushing: Vec::new(),
            writes: JoinSet::new(),
            complaints: LogThrottle::new(COMPLAINT_INTERVAL),
        };
        (Self(sender), event_writer.run(events))
    }

    pub fn record(&self, pod: Arc<Pod>, notice: EventReason) {
        // If the backlog is full the Event is dropped, and the `EventWriter` logs that.
        drop(self.0.try_send(Event::new(pod, notice, Timestamp::now())));
    }
}

impl EventWriter {
    async fn run(mut self, mut events: mpsc::Receiver<Event>) {
        let mut flushes = interval(FLUSH_INTERVAL);
        flushes.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            let has_room = self.writes.len() < CONCURRENT_WRITES;
            if has_room && let Some(event) = self.flushing.pop() {
                self.post(event);
                continue;
            }
            tokio::select! {
                Some(Ok(result)) = self.writes.join_next() => {
                    match result {
                        Ok(()) | Err(Failure::NotSent) => {}
                        Err(failure) => self.complain(&failure.to_string()),
                    }
                }
                event = events.recv(), if has_room => {
                    let Some(event) = event else { break };
                    if events.len() >= BACKLOG - 1 {
                        self.complain("they come faster than they can be written");
                    }
                    if let Some(event) = self.fold(event) {
                        self.post(event);
                    }
                }
                _ = flushes.tick() => self.flush(),
            }
        }
        while self.writes.join_next().await.is_some() {}
    }

    /// Merges the Event into its pod's series, and returns what to write now. The first repeat is
    /// written at once, and later ones only at the next flush.
    fn fold(&mut self, event: Event) -> Option<Event> {
        let (uid, last_seen) = (event.pod.uid.clone(), Instant::now());
        if let Some(series) = self.series.get_mut(&uid).filter(|it| it.event.notice == event.notice)
        {
            series.last_seen = last_seen;
            series.event.repeat(&event);
            return (series.event.count == 2).then(|| series.take_unwritten()).flatten();
        }
        let ended = match event.notice {
            EventReason::FailedScheduling(_) => self
                .series
                .insert(uid, Series { event: event.clone(), written_count: 1, last_seen }),
            _ => self.series.remove(&uid),
        };
        self.flushing.extend(ended.and_then(|mut series| series.take_unwritten()));
        Some(event)
    }

    fn flush(&mut self) {
        // While the last flush is still being written, the counts go on adding up.
        if self.flushing.is_empty() {
            self.flushing.extend(self.series.values_mut().filter_map(Series::take_unwritten));
            self.series.retain(|_, series| series.last_seen.elapsed() < SERIES_PAUSE);
        }
    }

    fn post(&mut self, event: Event) {
        let (writer, host) = (self.writer.clone(), self.host.clone());
        self.writes.spawn(guard_write(async move {
            let create =
                async || writer.write(Method::POST, &event.collection(), &event.whole(&host)).await;
            let update =
                async || writer.write(Method::PATCH, &event.path(), &event.series_patch()).await;
            let is = |result: &Result<(), Failure>, code| {
                result.as_ref().is_err_and(|failure| failure.code() == Some(code))
            };
            if event.count > 1 {
                let updated = update().await;
                // After a 404 we create the Event below: it has expired, or its creation is still
                // under way.
                if !is(&updated, 404) {
                    return updated;
                }
            }
            match create().await {
                created if !is(&created, 409) => created,
                _ if event.count > 1 => update().await,
                _ => Ok(()),
            }
        }));
    }

    fn complain(&self, cause: &str) {
        if self.complaints.allows() {
            tracing::warn!("dropping Events: {cause:?}");
        }
    }
}

impl Series {
    /// The Event, if its count has grown since it was last written.
    fn take_unwritten(&mut self) -> Option<Event> {
        let written = std::mem::replace(&mut self.written_count, self.event.count);
        (written != self.event.count).then(|| self.event.clone())
    }
}
