//! Holds a pod's bind back until its claims are bound. The wait takes up no task.

use std::time::Duration;

use lodesman_scheduler::Prepared;

use super::{Binding, CONCURRENT_TASKS, Done, Driver};
use crate::scheduler::volumes;

impl Driver<'_> {
    pub(super) fn start_pre_bind(&mut self, binding: Binding) {
        let Some(writes) = self.scheduler.volume_writes(&binding.pod) else {
            return self.start_bind(binding);
        };
        let writer = self.writer.clone();
        self.tasks.spawn(async move {
            match volumes::write_all(&writer, &writes).await {
                Ok(()) => Done::VolumeWrites(binding.pod),
                Err(verdict) => Done::Bind(binding, verdict),
            }
        });
    }

    pub(super) fn bind_prepared(&mut self, now: Duration) {
        while self.tasks.len() < CONCURRENT_TASKS
            && let Some(prepared) = self.scheduler.next_prepared(now)
        {
            let Prepared { pod, node, attempts, first_attempt, began, failure } = prepared;
            let binding = Binding { pod, node, attempts, first_attempt, began };
            match failure {
                None => self.start_bind(binding),
                Some(cause) => self.finish_bind(binding, volumes::failed(&cause), now),
            }
        }
    }
}
