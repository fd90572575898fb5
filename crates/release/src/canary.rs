//! Canaries of an ordinary Deployment: the pure part of `lodesman release controller`.
//!
//! A webhook gives the pods of a new revision a readiness gate, so Kubernetes keeps the old pods and
//! sends the new ones nothing. The proxies give those *held* pods a share of the traffic. A
//! [`Supervisor`] judges them with a [`Trial`](crate::Trial), and says when their gates open.

mod exemption;
mod rollout;
mod state;
mod supervisor;

pub use exemption::Exemption;
pub use rollout::{GATE, Gate, Request, RequestKind, Revision, Rollout, RolloutPod, is_routed};
pub use state::{Attempt, CanaryState, Phase, UnreadableState, fingerprint};
pub use supervisor::{Effects, Notice, Supervisor};
