//! Holds a pod's bind back until its reservations are ready.
//!
//! A task makes the writes. The wait after them takes up no task, so pods that wait for minutes,
//! as for a new disk, do not hold up other binds.

use std::time::Duration;

use lodesman_scheduler::PreBindResult;
use tokio::time::sleep;

use super::{Binding, Driver, TaskResult};
use crate::scheduler::{
    bind::BindResult,
    tasks::{CONCURRENT_TASKS, catch_panic},
    writer::LONGEST_WRITE,
    writes::write_all,
};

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
