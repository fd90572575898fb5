//! One term of scheduling: changes go in, and each attempt's writes go out.

mod cycle;
mod pre_bind;

use std::{sync::Arc, time::Duration};

use lodesman_objects::{Name, Pod};
use lodesman_scheduler::{
    Attempt, Nomination, Outcome, Preemption, Scheduler, Stray,
    plan::{Plan, Point},
};
use tokio::{
    sync::watch,
    task::{JoinSet, yield_now},
    time::{Instant, sleep_until, timeout},
};
use tokio_util::sync::CancellationToken;

use super::{
    ClusterObjects, Envoy, Metrics, Replica, Setup,
    bind::{Verdict, bind, bind_through},
    events::{Notice, Recorder},
    feed::{Feed, Message},
    metrics::Ending,
    preempt::preempt,
    statuses::{Status, Statuses},
    writer::{Mandate, Writer},
};
use crate::Cluster;

/// Binds and preemptions. Further pods wait in the queue, where their priority still counts.
pub(super) const CONCURRENT_TASKS: usize = 32;
/// How long cycles may follow each other before the watches and the Lease get a turn.
const SLICE: Duration = Duration::from_millis(5);
/// How long a stop waits for binds, and then for Events.
const DRAIN_TIME: Duration = Duration::from_secs(3);

pub(super) struct Driver<'r> {
    scheduler: Scheduler,
    cluster: &'r Cluster,
    setups: watch::Receiver<Setup>,
    plan: Arc<Plan>,
    envoy: Envoy<ClusterObjects>,
    metrics: &'r Metrics,
    /// The scheduler's times count from here.
    start: Instant,
    feed: Feed,
    writer: Arc<Writer>,
    tasks: JoinSet<Done>,
    statuses: Statuses,
    recorder: Recorder,
    poster: JoinSet<()>,
}

enum Done {
    VolumeWrites(Arc<Pod>),
    Bind(Binding, Verdict),
    Preemption(Arc<Pod>, bool),
}

struct Binding {
    pod: Arc<Pod>,
    node: Name,
    attempts: u32,
    first_attempt: Duration,
    began: Duration,
}

impl<'r> Driver<'r> {
    pub fn new(
        Replica { cluster, setups, rate, metrics, .. }: &'r Replica,
        mandate: Mandate,
    ) -> Self {
        let writer = Arc::new(Writer::new(cluster, *rate, mandate.clone()));
        let (recorder, posting) = Recorder::new(Writer::new(cluster, *rate, mandate));
        let mut poster = JoinSet::new();
        poster.spawn(posting);
        let mut setups = setups.clone();
        let Setup { plan, extenders } = setups.borrow_and_update().clone();
        Self {
            scheduler: Scheduler::new(&plan, rand::random()),
            cluster,
            setups,
            plan,
            envoy: Envoy::on(cluster, extenders),
            metrics,
            start: Instant::now(),
            feed: Feed::start(cluster),
            tasks: JoinSet::new(),
            statuses: Statuses::new(writer.clone()),
            writer,
            recorder,
            poster,
        }
    }

    /// Returns whether every bind that was sent is known to be over.
    pub async fn run(mut self, stop: &CancellationToken) -> bool {
        stop.run_until_cancelled(async {
            self.sync().await;
            loop {
                self.schedule().await;
                self.wait().await;
            }
        })
        .await;
        self.drain().await
    }

    async fn sync(&mut self) {
        while !self.feed.is_synced() {
            let message = self.feed.next().await;
            self.apply(message);
        }
        self.metrics.set_ready(true);
        let size = self.scheduler.size();
        tracing::info!(nodes = size.nodes, pods = size.pods, "ready");
    }

    async fn schedule(&mut self) {
        while let Some(message) = self.feed.try_next() {
            self.apply(message);
        }
        while let Some(Ok(done)) = self.tasks.try_join_next() {
            self.finish(done);
        }
        if self.setups.has_changed().unwrap_or(false) {
            self.reconfigure();
        }
        let mut now = self.start.elapsed();
        self.bind_prepared(now);
        let slice_end = now + SLICE;
        while now < slice_end
            && self.tasks.len() < CONCURRENT_TASKS
            && let Some((attempt, missed)) = self.cycle().await
        {
            let began = std::mem::replace(&mut now, self.start.elapsed());
            self.act(attempt, began, now - began);
            missed.into_iter().for_each(|message| self.apply(message));
        }
        self.metrics.set_state(self.scheduler.pending(), self.scheduler.size());
        if now >= slice_end {
            yield_now().await;
        }
    }

    /// Waits until a pod may be due.
    async fn wait(&mut self) {
        let due = self.scheduler.next_due().filter(|_| self.tasks.len() < CONCURRENT_TASKS);
        let due = due.and_then(|due| self.start.checked_add(due));
        tokio::select! {
            biased;
            Some(Ok(done)) = self.tasks.join_next() => self.finish(done),
            () = self.statuses.advance() => {}
            message = self.feed.next() => self.apply(message),
            Ok(()) = self.setups.changed() => self.reconfigure(),
            () = self.envoy.objects.node_changed() => self.scheduler.wake_vetoed(self.start.elapsed()),
            () = until(due) => {}
        }
    }

    fn apply(&mut self, message: Message) {
        let now = self.start.elapsed();
        for change in message.changes() {
            self.statuses.observe(&change);
            self.scheduler.apply(change, now);
        }
        for Stray { pod, scheduler_name, nearest } in self.scheduler.take_strays() {
            tracing::warn!(
                "{pod} waits for the scheduler {scheduler_name:?}, which is no profile here; did you mean {nearest:?}?"
            );
        }
    }

    fn act(&mut self, attempt: Attempt, began: Duration, took: Duration) {
        let Attempt { pod, attempts, first_attempt, outcome } = attempt;
        self.metrics.cycle(took);
        match outcome {
            Outcome::Bind { node } => {
                self.start_pre_bind(Binding { pod, node, attempts, first_attempt, began });
            }
            Outcome::Failed { message } => {
                self.metrics.attempt(&pod.spec.scheduler_name, Ending::Error, took);
                tracing::warn!("cannot schedule {}: {message:?}", pod.key);
                self.report(pod, "SchedulerError", message.into(), None);
            }
            Outcome::Unschedulable { message, nomination } => {
                self.metrics.attempt(&pod.spec.scheduler_name, Ending::Unschedulable, took);
                if self.has_tried_preemption(&pod) {
                    self.metrics.preemption_attempt();
                }
                let nominated_node = match nomination {
                    Nomination::Keep => None,
                    Nomination::Clear => Some(None),
                    Nomination::Preempt(preemption) => {
                        Some(Some(self.start_preemption(pod.clone(), preemption)))
                    }
                };
                self.report(pod, "Unschedulable", message.into(), nominated_node);
            }
        }
    }

    fn start_bind(&mut self, binding: Binding) {
        let (writer, status_write) =
            (self.writer.clone(), self.statuses.withdraw(&binding.pod.key));
        let binder = self.envoy.extenders.binder(&binding.pod);
        self.tasks.spawn(async move {
            if let Some(write) = status_write {
                write.cancelled().await;
            }
            let verdict = match binder {
                Some(binder) => bind_through(&binder, &writer, &binding.pod, &binding.node).await,
                None => bind(&writer, &binding.pod, &binding.node).await,
            };
            Done::Bind(binding, verdict)
        });
    }

    /// Returns the node.
    fn start_preemption(&mut self, pod: Arc<Pod>, preemption: Preemption) -> Name {
        self.metrics.preemption(preemption.victims.len());
        for displaced in &preemption.displaced {
            // Its status is compared with the newest copy.
            if let Some(displaced) = self.scheduler.pod(&displaced.key) {
                self.statuses
                    .set(displaced, Status { condition: None, nominated_node: Some(None) });
            }
        }
        let (writer, recorder) = (self.writer.clone(), self.recorder.clone());
        let node = preemption.node.clone();
        self.tasks.spawn(async move {
            let is_done = preempt(&writer, &recorder, &pod, preemption).await;
            Done::Preemption(pod, is_done)
        });
        node
    }

    fn finish(&mut self, done: Done) {
        let now = self.start.elapsed();
        match done {
            Done::VolumeWrites(pod) => self.scheduler.volumes_written(&pod, now),
            Done::Bind(binding, verdict) => self.finish_bind(binding, verdict, now),
            Done::Preemption(pod, is_done) => self.scheduler.preemption_ended(&pod, is_done, now),
        }
    }

    fn finish_bind(&mut self, binding: Binding, verdict: Verdict, now: Duration) {
        let Binding { pod, node, attempts, first_attempt, began } = binding;
        self.scheduler.bind_ended(&pod, matches!(verdict, Verdict::Bound | Verdict::Taken), now);
        let ending = if verdict == Verdict::Bound { Ending::Scheduled } else { Ending::Error };
        self.metrics.attempt(&pod.spec.scheduler_name, ending, now.saturating_sub(began));
        match verdict {
            Verdict::Bound => {
                self.metrics.scheduled(attempts, now.saturating_sub(first_attempt));
                self.recorder.record(pod, Notice::Scheduled(node));
            }
            Verdict::Failed(message) => {
                tracing::warn!("cannot bind {} to {node}: {message:?}", pod.key);
                let current = self.scheduler.pod(&pod.key);
                if let Some(pod) = current.filter(|it| it.uid == pod.uid && it.node.is_none()) {
                    self.report(pod.clone(), "SchedulerError", message.into(), Some(None));
                }
            }
            Verdict::Taken | Verdict::Dropped => {}
        }
    }

    fn report(
        &mut self,
        pod: Arc<Pod>,
        reason: &'static str,
        message: Name,
        nominated_node: Option<Option<Name>>,
    ) {
        let condition = Some((reason, message.clone()));
        self.statuses.set(&pod, Status { condition, nominated_node });
        self.recorder.record(pod, Notice::FailedScheduling(message));
    }

    fn has_tried_preemption(&self, pod: &Pod) -> bool {
        let profile = self.plan.profiles.iter().find(|it| it.name == pod.spec.scheduler_name);
        self.scheduler.size().nodes > 0
            && profile.is_some_and(|profile| !profile.at(Point::PostFilter).is_empty())
    }

    async fn drain(mut self) -> bool {
        self.metrics.set_ready(false);
        self.writer.close();
        let finishing = async {
            while let Some(Ok(done)) = self.tasks.join_next().await {
                self.finish(done);
            }
        };
        let is_settled = timeout(DRAIN_TIME, finishing).await.is_ok();
        drop((self.tasks, self.recorder));
        drop(timeout(DRAIN_TIME, self.poster.join_next()).await);
        is_settled
    }
}

async fn until(due: Option<Instant>) {
    match due {
        // A timer would round the wait up to a millisecond.
        Some(due) if due <= Instant::now() => yield_now().await,
        Some(due) => sleep_until(due).await,
        None => std::future::pending().await,
    }
}
