//! What any reader of a KubeSchedulerConfiguration file needs: the file's version, and a way to
//! report a problem at a field's line.
//!
//! `config` uses these to read the file as a whole, and each plugin to check its own `args`.

mod location;
mod version;

pub(crate) use self::{
    location::{Location, Source},
    version::{GROUP, GROUP_POINTS, KIND, MULTI_POINT, ONLY_V1, Version, VersionedField},
};

/// The name of a profile that has no `schedulerName`.
pub(crate) const DEFAULT_SCHEDULER: &str = "default-scheduler";
