//! What `lodesman demo` runs on: a sample application in two versions, its visitors, a real proxy
//! that reads a temporary folder, a simulated Deployment, and a small cluster for the scheduler.
//!
//! Everything listens on loopback. The demo's script and its printing are in the binary.

mod backend;
mod cluster;
mod rollout;
mod sandbox;
mod site;
mod stage;

pub use backend::{FAILED, IS_FAULTY, count_answers, visit_steadily};
pub use cluster::{sample_cluster, sample_profiles};
pub use rollout::{Image, REPLICAS};
pub use sandbox::{Sandbox, VERSIONS};
pub use site::{Folder, FolderSite};
pub use stage::{ROUND, Stage};
