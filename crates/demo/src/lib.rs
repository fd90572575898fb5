//! What `lodesman demo` runs on: a sample application in two versions, its visitors, a real proxy
//! that reads a temporary folder, and a small cluster for the scheduler.
//!
//! Everything listens on loopback. The demo's script and its printing are in the binary.

mod backend;
mod cluster;
mod sandbox;
mod site;

pub use backend::{IS_FAULTY, count_answers, visit_steadily};
pub use cluster::{sample_cluster, sample_profiles};
pub use sandbox::{Sandbox, VERSIONS};
pub use site::{Folder, FolderSite};
