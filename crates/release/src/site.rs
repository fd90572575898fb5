//! The one interface through which this crate reads and writes the outside world.
//!
//! A cluster implements it with the API server, the demo with a folder of manifests, and the tests
//! with a script.

use crate::{Plan, Reading, Stored, Survey};

/// One namespace and the proxies that serve it. Errors are whole sentences.
pub trait Site {
    /// What stands before the slash in annotations' names.
    fn prefix(&self) -> &str;

    /// Reads one Ingress and its Services, or with `None` all of the namespace.
    fn survey(&self, ingress: Option<&str>) -> impl Future<Output = Result<Survey, String>>;

    /// Writes the plan's edits unless the Ingress has changed. The result may be a warning.
    fn write(
        &self,
        over: &Stored,
        plan: &Plan,
    ) -> impl Future<Output = Result<Option<String>, WriteError>>;

    /// Asks every replica for its figures. A run gives its Ingress and Service, so that the
    /// replicas know that it is alive.
    fn readings(
        &self,
        run: Option<(&str, &str)>,
    ) -> impl Future<Output = Result<Vec<Reading>, String>>;
}

#[derive(Debug)]
pub enum WriteError {
    Conflict,
    /// Trying again would not help.
    Refused(String),
    /// The write may still have happened.
    Failed(String),
}
