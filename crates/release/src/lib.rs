//! A release's state, steps and verdicts, and its page.
//!
//! [`plan`](Planner::plan) and [`judge`] are pure. What takes time works on a [`Site`], which is a
//! namespace of a cluster, or the demo's folder.

mod layout;
mod meter;
mod operate;
mod page;
mod percent;
mod plan;
mod record;
mod replica;
mod run;
mod site;
mod status;
mod verdict;

pub use operate::Operator;
pub use page::{Inspector, serve_page};
pub use percent::Percent;
pub use plan::{Edit, Order, Plan, Planner};
pub use replica::{REPLICA_TIMEOUT, ask_replica, read_figures};
pub use run::{Ending, Progress, Run};
pub use site::{Placement, Reading, Site, Stored, Survey, WriteError};
pub use status::{Measured, Monitor, ReleaseStatus, Status, VersionStatus};
pub use verdict::{Finding, Limits, Next, Pace, Verdict, judge};
