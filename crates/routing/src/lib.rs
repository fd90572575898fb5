//! Objects to an immutable route table; a request to a decision.
//!
//! A [`Router`] folds changes into a [`RouteTable`], and [`decide`] reads one. Nothing here does
//! I/O, and randomness is an argument, so [`explain`] runs the very code that serves.

pub mod annotations;
mod backend;
mod certificate;
mod decide;
mod explain;
mod options;
mod path;
mod pattern;
mod policy;
mod release;
mod report;
mod request;
mod rewrite;
mod router;
mod settings;
mod table;
mod template;

pub use backend::{AddressGuard, Backend, Endpoint};
pub use certificate::Certificate;
pub use decide::{Action, Decision, Forward, Reply, decide};
pub use explain::{Candidate, ExplainedRoute, Explanation, Outcome, Share, explain};
pub use options::Options;
pub use policy::{BackendProtocol, Policy, Timeouts};
pub use release::{Dealer, Member};
pub use request::RequestHead;
pub use router::Router;
pub use settings::Settings;
pub use table::{Route, RouteTable};
