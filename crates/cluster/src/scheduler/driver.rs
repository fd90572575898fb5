//! The main loop for one term as leader. It passes the watches' changes to the scheduler, runs its
//! cycles, starts a task for each bind or preemption, and reports the task's result back.

mod cycle;
mod pre_bind;
#[cfg(test)]
mod tests;

use std::{collections::VecDeque, sync::Arc, time::Duration};

use lodesman_objects::{Key, Name, Pod};
use lodesman_scheduler::{
    Attempt, MisspeltScheduler, Nomination, Outcome, Preemption, Scheduler,
    plan::{Plan, Point},
};
use tokio::{
    sync::watch,
    task::{JoinSet, yield_now},
    time::{Instant, sleep, sleep_until, timeout},
};
use tokio_util::sync::CancellationToken;

use super::{
    ClusterObjects, HttpExtenderClient, Metrics, Replica, Setup,
    bind::{BindResult, after_panic, bind, bind_through},
    events::{EventReason, Recorder},
    metrics::AttemptResult,
    preempt::preempt,
    statuses::{StatusUpdate, Statuses},
    tasks::{CONCURRENT_TASKS, catch_panic},
    watches::{Message, Watches},
    writer::{LeaseFence, Writer},
};
use crate::Cluster;

/// How long we run cycles in a row before we yield, so that the watches and the Lease's renewal can
/// run.
const SLICE: Duration = Duration::from_millis(5);
/// A renewal of the Lease takes several turns. If each had to wait for a cycle this slow, as for a
/// pod with costly device selectors, the Lease would be lost. So such a cycle is followed by a pause.
const SLOW_CYCLE: Duration = Duration::from_millis(200);
const PAUSE: Duration = Duration::from_millis(50);
/// When stopping, how long we wait for binds to end, and then again for Events to be written.
const DRAIN_TIME: Duration = Duration::from_secs(3);

pub(super) struct Driver<'r> {
    scheduler: Scheduler,
    cluster: &'r Cluster,
    setups: watch::Receiver<Setup>,
    plan: Arc<Plan>,
    extender_client: HttpExtenderClient<ClusterObjects>,
    metrics: &'r Metrics,
    /// The scheduler's times count from here.
    start: Instant,
    watches: Watches,
    writer: Arc<Writer>,
    /// Each task catches its own panics, so it always ends with a result.
    tasks: JoinSet<TaskResult>,
    statuses: Statuses,
    /// When each pod that has begun to wait for its reservations is to be nominated, in order.
    nominations: VecDeque<(Duration, Key)>,
    recorder: Recorder,
    event_writer: JoinSet<()>,
}

/// What a task reports when it ends.
enum TaskResult {
    /// All writes of the pod's reservations were made.
    PreBindWrites(Arc<Pod>),
    Bind(Binding, BindResult),
    /// The versions at which an undo has left its objects, or `None` if it must be tried again.
    Undo(u64, Option<Vec<Option<Name>>>),
    /// Whether all victims of this preemptor were deleted.
    Preemption(Arc<Pod>, bool),
}

/// A pod on its way to a node, with the figures that the metrics need once it is bound.
struct Binding {
    pod: Arc<Pod>,
    node: Name,
    attempts: u32,
    first_attempt: Duration,
    began: Duration,
}

impl<'r> Driver<'r> {
    pub fn new(
        Replica { cluster, setups, rate, election, metrics }: &'r Replica,
        fence: LeaseFence,
    ) -> Self {
        let writer = Arc::new(Writer::new(cluster, *rate, fence.clone()));
        let (recorder, posting) = Recorder::new(Writer::new(cluster, *rate, fence));
        let mut event_writer = JoinSet::new();
        event_writer.spawn(posting);
        let mut setups = setups.clone();
        let Setup { plan, extenders } = setups.borrow_and_update().clone();
        Self {
            scheduler: Scheduler::new(&plan, rand::random()),
            cluster,
            setups,
            plan,
            extender_client: HttpExtenderClient::on(cluster, extenders),
            metrics,
            start: Instant::now(),
            watches: Watches::start(cluster, election.is_some()),
            tasks: JoinSet::new(),
            statuses: Statuses::new(writer.clone()),
            nominations: VecDeque::new(),
            writer,
            recorder,
            event_writer,
        }
    }

    /// Schedules until `stop` is cancelled, or a leader is refused a required kind. Returns whether
    /// every bind that was sent is known to be over.
    pub async fn run(mut self, stop: &CancellationToken) -> bool {
        let refused = self.watches.refused();
        let scheduling = refused.run_until_cancelled(async {
            self.sync().await;
            loop {
                self.schedule().await;
                self.wait().await;
            }
        });
        stop.run_until_cancelled(scheduling).await;
        self.drain().await
    }

    /// Waits until every kind has been listed, since no pod may be placed on a partial picture.
    async fn sync(&mut self) {
        while !self.watches.is_synced() {
            let message = self.watches.next().await;
            self.apply(message);
        }
        self.metrics.set_ready(true);
        let size = self.scheduler.size();
        tracing::info!(nodes = size.nodes, pods = size.pods, "ready");
    }

    async fn schedule(&mut self) {
        while let Some(message) = self.watches.try_next() {
            self.apply(message);
        }
        while let Some(Ok(done)) = self.tasks.try_join_next() {
            self.finish(done);
        }
        if self.setups.has_changed().unwrap_or(false) {
            self.reconfigure();
        }
        let mut now = self.start.elapsed();
        self.start_undos(now);
        self.bind_ready_pods(now);
        self.nominate_waiting_pods(now);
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
        if now >= slice_end + SLOW_CYCLE {
            sleep(PAUSE).await;
        } else if now >= slice_end {
            yield_now().await;
        }
    }

    /// Waits for anything that may give the scheduler work, and handles it.
    async fn wait(&mut self) {
        let due = self.scheduler.next_due().filter(|_| self.tasks.len() < CONCURRENT_TASKS);
        let due = due.into_iter().chain(self.nominations.front().map(|(due, _)| *due)).min();
        let due = due.and_then(|due| self.start.checked_add(due));
        tokio::select! {
            biased;
            Some(Ok(done)) = self.tasks.join_next() => self.finish(done),
            () = self.statuses.advance() => {}
            message = self.watches.next() => self.apply(message),
            Ok(()) = self.setups.changed() => self.reconfigure(),
            () = self.extender_client.objects.node_changed() => self.scheduler.wake_rejected_by_extenders(self.start.elapsed()),
            () = until(due) => {}
        }
    }

    fn apply(&mut self, mut message: Message) {
        let now = self.start.elapsed();
        let devices_unavailable = message.devices_unavailable.take();
        for change in message.changes() {
            self.statuses.observe(&change);
            self.scheduler.apply(change, now);
        }
        if let Some(cause) = devices_unavailable {
            self.scheduler.set_devices_unavailable(cause.as_deref(), now);
        }
        for MisspeltScheduler { pod, scheduler_name, nearest } in self.scheduler.take_misspellings()
        {
            tracing::warn!(
                "{pod} waits for the scheduler {scheduler_name:?}, which is no profile here; did you mean {nearest:?}?"
            );
        }
    }

    /// Starts the writes that an attempt calls for.
    fn act(&mut self, attempt: Attempt, began: Duration, took: Duration) {
        let Attempt { pod, attempts, first_attempt, outcome } = attempt;
        self.metrics.cycle(took);
        match outcome {
            Outcome::Bind { node } => {
                self.start_pre_bind(Binding { pod, node, attempts, first_attempt, began });
            }
            Outcome::Failed { message } => {
                self.metrics.attempt(&pod.spec.scheduler_name, AttemptResult::Error, took);
                tracing::warn!("cannot schedule {}: {message:?}", pod.key);
                self.report(pod, "SchedulerError", message.into(), None);
            }
            Outcome::Unschedulable { message, nomination } => {
                self.metrics.attempt(&pod.spec.scheduler_name, AttemptResult::Unschedulable, took);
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
        let binder = self.extender_client.extenders.binder(&binding.pod);
        self.tasks.spawn(async move {
            if let Some(write) = status_write {
                write.cancelled().await;
            }
            let Binding { pod, node, .. } = &binding;
            let request = async {
                match binder {
                    Some(binder) => bind_through(&binder, &writer, pod, node).await,
                    None => bind(&writer, pod, node).await,
                }
            };
            let result = match catch_panic(request).await {
                Ok(result) => result,
                Err(cause) => after_panic(&writer, pod, node, cause).await,
            };
            TaskResult::Bind(binding, result)
        });
    }

    /// Starts evicting the victims, and returns the node that the pod is nominated to.
    fn start_preemption(&mut self, pod: Arc<Pod>, preemption: Preemption) -> Name {
        self.metrics.preemption(preemption.victims.len());
        for displaced in &preemption.displaced {
            // Statuses skips a write that the pod already shows, so it needs the newest copy of the
            // pod.
            if let Some(displaced) = self.scheduler.pod(&displaced.key) {
                self.statuses
                    .set(displaced, StatusUpdate { condition: None, nominated_node: Some(None) });
            }
        }
        let (writer, recorder) = (self.writer.clone(), self.recorder.clone());
        let node = preemption.node.clone();
        self.tasks.spawn(async move {
            let result = catch_panic(preempt(&writer, &recorder, &pod, preemption)).await;
            let is_done = result.unwrap_or_else(|cause| {
                tracing::warn!("cannot preempt for {}: {cause:?}", pod.key);
                false
            });
            TaskResult::Preemption(pod, is_done)
        });
        node
    }

    fn finish(&mut self, done: TaskResult) {
        let now = self.start.elapsed();
        match done {
            TaskResult::PreBindWrites(pod) => self.start_waiting(&pod, now),
            TaskResult::Bind(binding, result) => self.finish_bind(binding, result, now),
            TaskResult::Undo(id, versions) => self.scheduler.undo_ended(id, versions, now),
            TaskResult::Preemption(pod, is_done) => {
                self.scheduler.preemption_ended(&pod, is_done, now)
            }
        }
    }

    fn finish_bind(&mut self, binding: Binding, result: BindResult, now: Duration) {
        let Binding { pod, node, attempts, first_attempt, began } = binding;
        self.scheduler.bind_ended(
            &pod,
            matches!(result, BindResult::Bound | BindResult::Taken),
            now,
        );
        let ended_as = if result == BindResult::Bound {
            AttemptResult::Scheduled
        } else {
            AttemptResult::Error
        };
        self.metrics.attempt(&pod.spec.scheduler_name, ended_as, now.saturating_sub(began));
        match result {
            BindResult::Bound => {
                self.metrics.scheduled(attempts, now.saturating_sub(first_attempt));
                self.recorder.record(pod, EventReason::Scheduled(node));
            }
            BindResult::Failed(message) => {
                tracing::warn!("cannot bind {} to {node}: {message:?}", pod.key);
                let current = self.scheduler.pod(&pod.key);
                if let Some(pod) = current.filter(|it| it.uid == pod.uid && it.node.is_none()) {
                    self.report(pod.clone(), "SchedulerError", message.into(), Some(None));
                }
            }
            BindResult::Taken | BindResult::Dropped => {}
        }
    }

    /// Says why the pod is not scheduled, in its status and in an Event.
    fn report(
        &mut self,
        pod: Arc<Pod>,
        reason: &'static str,
        message: Name,
        nominated_node: Option<Option<Name>>,
    ) {
        let condition = Some((reason, message.clone()));
        self.statuses.set(&pod, StatusUpdate { condition, nominated_node });
        self.recorder.record(pod, EventReason::FailedScheduling(message));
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
        drop(timeout(DRAIN_TIME, self.event_writer.join_next()).await);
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
