//! One rule of a host, compiled.

use std::sync::Arc;

use lodesman_objects::{Key, Name};

use super::PathPattern;
use crate::{
    Member, Policy, Visit,
    pattern::{Case, Pattern, StepLimit},
    release::{Release, identity},
    rewrite::Rewrite,
    snippet::{Locations, group_names},
};

/// cert-manager answers its challenges over plain HTTP, and without a password.
const ACME_PATH: &str = "/.well-known/acme-challenge";

/// One host, path and path type, and where its requests go.
#[derive(Clone, Debug)]
pub struct Route {
    /// `None` for the catch-all that no Ingress claims.
    pub ingress: Option<Key>,
    /// Empty for a rule without a host.
    pub host: Name,
    pub path: Name,
    pub policy: Arc<Policy>,
    /// Stands for the Ingress, host, path and path type.
    pub id: u64,
    /// The `default-backend` annotation's Service.
    pub(crate) fallback: Option<Member>,
    pub(crate) is_exact: bool,
    /// No rule names it: it takes what the host's rules leave.
    pub(crate) is_implicit: bool,
    /// It leads to the controller's default backend, which speaks plain HTTP.
    pub(crate) is_default_backend: bool,
    /// Set when its own Ingress makes the path a regular expression.
    pub(crate) pattern: Option<PathPattern>,
    /// The path, unanchored, as `rewrite-target` tries it on what a snippet has left.
    pub(crate) rewrite_pattern: Option<Arc<Pattern>>,
    pub(crate) release: Release,
    /// It has rewrite rules, a redirect, or a path that sets variables.
    pub(crate) has_rules: bool,
    /// It stands for a level of a snippet, and leads to no backend.
    pub(crate) is_snippet: bool,
    /// A snippet's locations inside this one.
    pub(crate) locations: Option<Locations>,
}

impl Route {
    /// A route that leads nowhere yet.
    pub(crate) fn new(
        ingress: Option<Key>,
        host: Name,
        path: Name,
        is_exact: bool,
        policy: Arc<Policy>,
    ) -> Self {
        let id = Self::id(ingress.as_ref(), &host, &path, is_exact);
        let (redirects, snippets) = (&policy.redirects, &policy.snippets);
        let has_rules = redirects.rewrite.is_some()
            || redirects.fixed().is_some()
            || !snippets.script.is_empty()
            || snippets.is_internal
            || group_names(&path).next().is_some();
        let rewrite_pattern = (redirects.rewrite.is_some() && !snippets.script.is_empty())
            .then(|| Pattern::new(&path, Case::Insensitive).ok().map(Arc::new));
        Self {
            rewrite_pattern: rewrite_pattern.flatten(),
            ingress,
            host,
            path,
            policy,
            id,
            fallback: None,
            is_exact,
            is_implicit: false,
            is_default_backend: false,
            pattern: None,
            release: Release::single(id, None),
            has_rules,
            is_snippet: false,
            locations: None,
        }
    }

    pub(crate) fn of_snippet(
        ingress: Option<Key>,
        host: &Name,
        path: Name,
        policy: Arc<Policy>,
    ) -> Self {
        let route = Self::new(ingress, host.clone(), path, false, policy);
        Self {
            is_snippet: true,
            is_default_backend: true,
            locations: Locations::within(&route),
            ..route
        }
    }

    pub(crate) fn id(ingress: Option<&Key>, host: &str, path: &str, is_exact: bool) -> u64 {
        identity((ingress, host, path, is_exact))
    }

    /// Everything that the route can send a request to.
    pub fn members(&self) -> impl Iterator<Item = &Member> {
        self.release.members.iter().chain(&self.fallback)
    }

    /// The member that [`Forward::member`](crate::Forward::member) stands for.
    pub fn member(&self, index: usize) -> Option<&Member> {
        self.release.members.get(index).or(self.fallback.as_ref())
    }

    /// Likewise, unless that is the `default-backend`.
    pub fn version(&self, index: usize) -> Option<&Member> {
        self.release.members.get(index)
    }

    pub fn is_acme_challenge(&self) -> bool {
        self.path.starts_with(ACME_PATH)
    }

    /// Gives the visit the captures of the route's own path.
    pub(crate) fn capture_path(&self, visit: &mut Visit) -> Result<(), StepLimit> {
        if let Some(pattern) = &self.pattern {
            let captures = pattern.captures(&visit.path)?;
            visit.set_captures(visit.path.clone(), captures.unwrap_or_default());
            visit.name_captures(&pattern.named_groups());
        }
        Ok(())
    }

    pub(crate) fn rewrite(&self) -> Option<&Rewrite> {
        // The catch-all backend of an Ingress without rules has no path to rewrite.
        let applies = !(self.is_implicit && self.host.is_empty());
        self.policy
            .redirects
            .rewrite
            .as_ref()
            .filter(|rewrite| applies && *rewrite.text != *self.path)
    }
}
