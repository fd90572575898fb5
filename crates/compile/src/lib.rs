//! Compiles Kubernetes objects into the route table of `lodesman-route`.
//!
//! A [`Router`] takes batches of changes, from files or from a cluster, and gives back a new table
//! and diagnostics. It compiles only what a change touches. Nothing here does I/O.
//!
//! `ingress` is the front end for Ingresses, with ingress-nginx's annotations and ConfigMap keys.
//! `gateway` is the front end for Gateway API, which also gives each of its objects a [`Status`].
//! `shared` holds what any front end needs: the stored objects, backends and certificates.
//! `canary` reads a Deployment's annotations, and a [`Share`] says what its new pods get right now.

mod canary;
mod gateway;
mod ingress;
mod options;
mod router;
mod share;
mod shared;

pub use canary::{CanarySettings, read_canary};
pub use gateway::{
    exposure::{ExposedPort, Exposure, WantedService},
    status::{Condition, ListenerStatus, Status, StatusBody},
};
pub use ingress::{
    annotations::{ANNOTATIONS, Standing, unsupported::names as unsupported_annotations},
    audit::{Audit, Compatibility, Difference, example::Example},
    catalog::{
        Entry, Support,
        flags::{FLAGS, GivenFlag},
        keys::OTHER_KEYS,
    },
    declaration::{Declaration, Group},
    keys::KEYS,
    policy::{Closes, IngressPolicy},
    risk::Risk,
    settings::IngressSettings,
    split::{match_entries, names::release_errors, weight_entries},
    value::is_true,
};
pub use options::Options;
pub use router::Router;
pub use share::Share;
pub use shared::{certificates::ParsedSecret, names::source_key};
