//! Reads and writes what a Deployment's canary consists of: its ReplicaSets and pods, their gates,
//! and its stored state. The release controller and `lodesman release` both work through this.

pub(crate) mod gates;
pub(crate) mod states;
pub(crate) mod workload;
