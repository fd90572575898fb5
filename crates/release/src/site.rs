//! The one interface through which this crate reads and writes the outside world.
//!
//! A cluster implements it with the API server, the demo with a folder of manifests, and the tests
//! with a script.

use std::collections::BTreeMap;

use lodesman_objects::Name;

use crate::{Plan, Reading, Stored, Survey, canary::CanaryState};

/// One namespace and the proxies that serve it. Errors are whole sentences.
pub trait Site {
    /// What stands before the slash in annotations' names.
    fn prefix(&self) -> &str;

    /// Reads one document and its Services, or with `None` all of the namespace.
    fn survey(&self, ingress: Option<&str>) -> impl Future<Output = Result<Survey, String>>;

    /// Reads one document, and also these Services, which an order may add to a route.
    fn survey_with(
        &self,
        ingress: &str,
        _services: &[Name],
    ) -> impl Future<Output = Result<Survey, String>> {
        self.survey(Some(ingress))
    }

    /// Writes the plan's edits unless the document has changed. The result may be a warning.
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

    /// The state of one Deployment's releases, or with `None` of all that have or had a release.
    fn deployments(
        &self,
        _name: Option<&str>,
    ) -> impl Future<Output = Result<Vec<CanaryState>, String>> {
        async { Ok(Vec::new()) }
    }
}

/// What a release is made on.
#[derive(Clone)]
pub enum Target {
    /// The label of a [`Document`](crate::Document).
    Document(String),
    Deployment(String),
}

/// The namespaces that the page shows.
pub trait Sites {
    type Site: Site;

    /// The namespace that is always shown.
    fn home(&self) -> Self::Site;

    /// The other namespaces that have releases.
    fn others(&self) -> impl Future<Output = Result<BTreeMap<Name, Self::Site>, String>>;

    /// The one release of the home namespace that is shown, if not all are.
    fn target(&self) -> Option<&Target> {
        None
    }
}

impl<S: Site> Site for &S {
    fn prefix(&self) -> &str {
        S::prefix(self)
    }

    async fn survey(&self, ingress: Option<&str>) -> Result<Survey, String> {
        S::survey(self, ingress).await
    }

    async fn survey_with(&self, ingress: &str, services: &[Name]) -> Result<Survey, String> {
        S::survey_with(self, ingress, services).await
    }

    async fn write(&self, over: &Stored, plan: &Plan) -> Result<Option<String>, WriteError> {
        S::write(self, over, plan).await
    }

    async fn readings(&self, run: Option<(&str, &str)>) -> Result<Vec<Reading>, String> {
        S::readings(self, run).await
    }

    async fn deployments(&self, name: Option<&str>) -> Result<Vec<CanaryState>, String> {
        S::deployments(self, name).await
    }
}

#[derive(Debug)]
pub enum WriteError {
    Conflict,
    /// Trying again would not help.
    Refused(String),
    /// The write may still have happened.
    Failed(String),
}
