//! The scheduler's side of the cluster.

mod feed;
mod lean;

pub use feed::snapshot;
