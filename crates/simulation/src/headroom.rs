//! `simulate --headroom`: schedules further replicas of a workload until one does not fit.

use lodesman_objects::{Key, Kind, Object, ObjectRef};
use lodesman_scheduler::Scheduler;
use serde::Serialize;

use crate::{
    forecast::PendingGroup,
    trial::{Scenario, Trial},
};

/// Counting stops here. Small pods on many nodes could otherwise run to millions.
const LIMIT: usize = 100_000;

/// How many more replicas fit once the pending pods are placed.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Headroom {
    #[serde(skip)]
    pub replicas: usize,
    pub kind: Kind,
    pub workload: Key,
    /// Why the next replica does not fit. `None` if counting stopped at its limit.
    pub stopped_by: Option<PendingGroup>,
}

impl Headroom {
    /// `scheduler` has simulated the scenario. Each of `replicas` is a new pod with its claims.
    pub fn new(
        scenario: Scenario,
        scheduler: Scheduler,
        ObjectRef { kind, key }: ObjectRef,
        replicas: impl Iterator<Item = Vec<Object>>,
    ) -> Self {
        let mut trial = Trial::after(scenario, scheduler);
        let mut headroom = Self { replicas: 0, kind, workload: key, stopped_by: None };
        for objects in replicas.take(LIMIT) {
            let mut replica = None;
            for object in objects {
                match object {
                    Object::Pod(pod) => replica = Some(pod),
                    claim => trial.put(claim),
                }
            }
            let Some(pod) = replica else { break };
            if let Err(message) = trial.place(&pod) {
                headroom.stopped_by = Some(trial.refusal(&pod, message, |_| true));
                break;
            }
            headroom.replicas += 1;
        }
        headroom
    }
}
