//! A release's state, steps and verdicts, and its page.
//!
//! A [`Planner`] turns an order into annotations, and a [`Trial`] turns figures into the next action
//! of a run. Both are pure. What takes time works on a [`Site`], which is a namespace of a cluster,
//! or the demo's folder.

mod layout;
mod meter;
mod operate;
mod page;
mod percent;
mod plan;
mod pods;
mod record;
mod replica;
mod run;
mod site;
mod status;
mod trial;
mod verdict;

pub use operate::{Operator, Unconfirmed};
pub use page::{Inspector, serve_page};
pub use percent::Percent;
pub use plan::{Edit, Order, Plan, Planner};
pub use pods::{Build, Pod};
pub use replica::{REPLICA_TIMEOUT, ask_replica, figures_path, read_figures};
pub use run::{Ending, Progress, Run};
pub use site::{Placement, Reading, Site, Stored, Survey, WriteError};
pub use status::{Measured, Monitor, ReleaseStatus, Status, VersionStatus};
pub use trial::{Action, Observation, PROMOTION_REQUESTS, Terms, Trial};
pub use verdict::{Finding, Harm, HarmKind, Limits, Pair, Sample};
