//! The capacity questions of `simulate`: their flags, and their answers as JSON.

use anyhow::{Context, anyhow};
use clap::Args;
use lodesman_files::Workloads;
use lodesman_scheduler::Scheduler;
use lodesman_simulation::{Drain, Growth, Headroom, Scenario, Shrinkage};
use serde::{Serialize, Serializer, ser::SerializeMap};

use crate::workload_name::WorkloadName;

#[derive(Args)]
#[command(next_help_heading = "Capacity questions")]
#[group(multiple = false, conflicts_with = "compare")]
pub struct Question {
    /// Count how many more replicas of a Deployment, or of sts/NAME, fit, and say what stops the next
    #[arg(long, value_name = "deploy/NAME", value_parser = WorkloadName::parse)]
    headroom: Option<WorkloadName>,

    /// Count how many more nodes like this one would place every pod
    #[arg(long, value_name = "NODE")]
    grow: Option<String>,

    /// List the nodes that could all go, within disruption budgets
    #[arg(long)]
    shrink: bool,
}

pub enum Answer {
    Headroom(Headroom),
    Growth(Growth),
    Shrinkage(Shrinkage),
}

impl Question {
    /// The flag that was given, if any.
    pub fn flag(&self) -> Option<&'static str> {
        let flags = [
            (self.headroom.is_some(), "--headroom"),
            (self.grow.is_some(), "--grow"),
            (self.shrink, "--shrink"),
        ];
        flags.into_iter().find_map(|(is_given, flag)| is_given.then_some(flag))
    }

    pub fn needs_workloads(&self) -> bool {
        self.headroom.is_some()
    }

    /// `scheduler` has simulated the scenario. `namespace` is that of the workload.
    pub fn answer(
        &self,
        scenario: Scenario,
        scheduler: Scheduler,
        drain: Option<&Drain>,
        workloads: Option<&Workloads>,
        namespace: &str,
    ) -> anyhow::Result<Option<Answer>> {
        if let Some(name) = &self.headroom {
            let workload = name.in_namespace(namespace);
            let workloads = workloads.context("the workloads were not read")?;
            let replicas = workloads.further_replicas(&workload).map_err(|cause| anyhow!(cause))?;
            let headroom = Headroom::new(scenario, scheduler, workload, replicas);
            return Ok(Some(Answer::Headroom(headroom)));
        }
        if let Some(node) = &self.grow {
            return Ok(Some(Answer::Growth(Growth::new(scenario, scheduler, node)?)));
        }
        Ok(self.shrink.then(|| Answer::Shrinkage(Shrinkage::new(scenario, scheduler, drain))))
    }
}

/// Two keys: the bare answer, for scripts, and its explanation.
impl Serialize for Answer {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(Some(2))?;
        match self {
            Self::Headroom(headroom) => {
                map.serialize_entry("headroom", &headroom.replicas)?;
                map.serialize_entry("why", headroom)?;
            }
            Self::Growth(growth) => {
                map.serialize_entry("nodesToAdd", &growth.nodes_to_add())?;
                map.serialize_entry("why", growth)?;
            }
            Self::Shrinkage(shrinkage) => {
                map.serialize_entry("removableNodes", &shrinkage.removable)?;
                map.serialize_entry("why", shrinkage)?;
            }
        }
        map.end()
    }
}
