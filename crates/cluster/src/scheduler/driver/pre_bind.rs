//! Holds a pod's bind back until its reservations are ready.
//!
//! A task makes the writes. The wait after them takes up no task, so pods that wait for minutes,
//! as for a new disk, do not hold up other binds.

use std::time::Duration;

use lodesman_objects::Pod;
use lodesman_scheduler::PreBindResult;
use tokio::time::sleep;

use super::{Binding, Driver, TaskResult};
use crate::scheduler::{
    bind::BindResult,
    statuses::StatusUpdate,
    tasks::{CONCURRENT_TASKS, catch_panic},
    undo::undo_all,
    writer::LONGEST_WRITE,
    writes::write_all,
};

/// How long a pod waits before it gets a `nominatedNodeName`. Most waits are only for the watch to
/// show our own writes, and a status write for each of them would take from the binds' rate limit.
const NOMINATION_DELAY: Duration = Duration::from_millis(250);

impl Driver<'_> {
    /// Starts the writes of the pod's reservations, or its bind if it has none.
    pub(super) fn start_pre_bind(&mut self, binding: Binding) {
        let Some(writes) = self.scheduler.pre_bind_writes(&binding.pod) else {
            return self.start_bind(binding);
        };
        let writer = self.writer.clone();
        self.tasks.spawn(async move {
            match catch_panic(write_all(&writer, &writes)).await {
                Ok(Ok(())) => TaskResult::PreBindWrites(binding.pod),
                Ok(Err(result)) => TaskResult::Bind(binding, result),
                Err(cause) => {
                    // A write may be on its way, and the reservations must outlast it.
                    sleep(LONGEST_WRITE).await;
                    TaskResult::Bind(binding, BindResult::Failed(cause))
                }
            }
        });
    }

    /// Starts the wait of a pod whose writes are made.
    pub(super) fn start_waiting(&mut self, pod: &Pod, now: Duration) {
        self.scheduler.writes_ended(pod, now);
        self.nominations.push_back((now + NOMINATION_DELAY, pod.key.clone()));
    }

    /// Writes the node of each pod that is still waiting to its `nominatedNodeName`. An autoscaler
    /// then keeps that node, and the next leader tries it first. A failed attempt clears the field.
    pub(super) fn nominate_waiting_pods(&mut self, now: Duration) {
        while let Some((_, key)) = self.nominations.pop_front_if(|(due, _)| *due <= now) {
            let Some((pod, node)) = self.scheduler.waiting_on(&key) else { continue };
            let nominated_node = Some(Some(node.clone()));
            self.statuses.set(pod, StatusUpdate { condition: None, nominated_node });
        }
    }

    /// Starts taking back what was written for pods that were not bound.
    pub(super) fn start_undos(&mut self, now: Duration) {
        while self.tasks.len() < CONCURRENT_TASKS
            && let Some(task) = self.scheduler.next_undo(now)
        {
            let writer = self.writer.clone();
            self.tasks.spawn(async move {
                let result = catch_panic(undo_all(&writer, &task.undos)).await.flatten();
                let versions = result.inspect_err(|cause| {
                    tracing::warn!("cannot undo a failed pod's writes yet: {cause:?}");
                });
                TaskResult::Undo(task.id, versions.ok())
            });
        }
    }

    /// Binds the pods whose reservations have become ready, and fails those whose never will.
    pub(super) fn bind_ready_pods(&mut self, now: Duration) {
        while self.tasks.len() < CONCURRENT_TASKS
            && let Some(result) = self.scheduler.next_pre_bind_result(now)
        {
            let PreBindResult { pod, node, attempts, first_attempt, began, failure } = result;
            let binding = Binding { pod, node, attempts, first_attempt, began };
            match failure {
                None => self.start_bind(binding),
                Some(message) => self.finish_bind(binding, BindResult::Failed(message), now),
            }
        }
    }
}
