//! Canaries of ordinary Deployments, on the real controller manager and with the chart's roles.
//!
//! A cluster is slow to start, so each test releases several Deployments side by side. Each of them
//! is under steady load through both proxies from start to end.

mod app;
mod dashboard;
mod disturbances;
mod endings;
mod faults;
mod gateway;
mod gitops;
mod outcomes;
mod routes;
mod stage;
mod wait;
