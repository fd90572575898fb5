//! Everything behind `lodesman release`: changing a release's weights, judging the new version, and
//! the status page.
//!
//! A [`Planner`] turns an order such as "promote `new`" into an edit of a [`Document`], which is
//! an Ingress or a route. A [`Trial`] compares the new version's responses with the stable one's
//! and gives a [`Verdict`]. A [`RunState`] uses both to take a release through its steps. All three
//! are pure. Reading and writing go through a [`Site`], which is a namespace of a cluster or the
//! demo's folder.

pub mod canary;
mod document;
pub mod job;
mod layout;
mod meter;
mod moment;
mod operate;
mod page;
mod plan;
mod pods;
mod record;
mod replica;
mod run;
mod site;
mod status;
mod survey;
mod trial;
mod verdict;

pub use document::Document;
pub use lodesman_objects::Percent;
pub use moment::Moment;
pub use operate::{Operator, Unconfirmed};
pub use page::{Inspector, serve_page, serve_page_of};
pub use plan::{Edit, Order, Plan, Planner, RuleEdit, Weight};
pub use pods::{Build, Pod};
pub use record::Mark;
pub use replica::{REPLICA_TIMEOUT, Reading, ask_replica, figures_path, read_figures};
pub use run::{Action, Ending, Observation, Progress, Run, RunSettings, RunState};
pub use site::{Site, Sites, Target, WriteError};
pub use status::{
    AttemptStatus, DeploymentStatus, Measured, Monitor, ReleaseStatus, RevisionStatus, Status,
    VersionStatus, is_unattended,
};
pub use survey::{Placement, Stored, Survey};
pub use trial::{Measurement, PROMOTION_REQUESTS, Terms, Trial, Verdict};
pub use verdict::{Finding, Harm, HarmKind, Limits, Pair, Sample};
