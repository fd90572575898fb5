//! What-if scheduling, for `lodesman simulate` and `lodesman explain pod`.
//!
//! A [`Snapshot`] holds a cluster's objects at one moment. A [`Forecast`] runs the real scheduler on
//! a snapshot and records where each pending pod goes. A [`Drain`] first takes the pods off some
//! nodes, and a [`Summary`] reduces a forecast to figures, to compare two configurations.
//! [`Headroom`], [`Growth`] and [`Shrinkage`] go on from a forecast to answer capacity questions.
//!
//! Nothing here does I/O. The types serialise to the JSON that `simulate -o json` prints.

mod budgets;
mod compare;
mod drain;
mod forecast;
mod grow;
mod headroom;
mod node_model;
mod shrink;
mod snapshot;
mod trial;

pub use compare::{Spread, Summary};
pub use drain::{Drain, Move};
pub use forecast::{Eviction, Forecast, NodeLoad, PendingGroup, Placement, rejection_to_json};
pub use grow::Growth;
pub use headroom::Headroom;
pub use shrink::Shrinkage;
pub use snapshot::{Snapshot, no_profile};
pub use trial::Scenario;
