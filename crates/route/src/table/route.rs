//! A route is where one rule of a host leads: a policy, and a split between backends.

pub(crate) mod locations;

use std::sync::Arc;

use self::locations::Locations;
use super::path_pattern::PathPattern;
use crate::{
    budget::StepLimit,
    hash::identity,
    name::{Name, Source},
    pattern::{Case, Pattern},
    policy::{Policy, rewrite::Rewrite},
    split::{Member, TrafficSplit},
    template::group_names,
    visit::Visit,
};

/// cert-manager answers its challenges over plain HTTP, and without a password.
const ACME_PATH: &str = "/.well-known/acme-challenge";

/// One host, path and path type, and where its requests go.
#[derive(Clone, Debug)]
pub struct Route {
    /// `None` for a route that no object asked for, such as the one to the default backend.
    pub source: Option<Source>,
    /// Empty for a rule without a host.
    pub host: Name,
    pub path: Name,
    pub policy: Arc<Policy>,
    /// A hash of the source, host, path and path type. It stays the same when the route is compiled
    /// again.
    pub id: u64,
    /// A hash of the source, host and path, which label the route's metrics. A named rule keeps its
    /// `id` when its host or path is edited, but not this.
    pub labels_id: u64,
    /// The member that serves when no other has a ready endpoint.
    pub fallback: Option<Member>,
    pub is_exact: bool,
    /// No rule names this route. It takes the requests that the host's rules leave.
    pub is_implicit: bool,
    /// It leads to the controller's default backend, which speaks plain HTTP.
    pub is_default_backend: bool,
    /// Set when the route's own source makes the path a regular expression.
    pub pattern: Option<PathPattern>,
    /// The path as an unanchored expression. It is tried again before the rewrite, since a snippet
    /// may have changed the request's path.
    pub rewrite_pattern: Option<Arc<Pattern>>,
    pub traffic: TrafficSplit,
    /// It has rewrite rules, a redirect, or a path that sets variables.
    pub has_rules: bool,
    /// It stands for a level of a snippet, and leads to no backend.
    pub is_snippet: bool,
    /// A snippet's locations inside this one.
    pub locations: Option<Locations>,
    /// The name of the source's rule, if its rules are not told apart by host and path.
    pub rule: Option<Name>,
    /// Its clients speak gRPC, so the proxy's own answers carry a gRPC status.
    pub is_grpc: bool,
}

impl Route {
    /// A route that leads nowhere yet.
    pub fn new(
        source: Option<Source>,
        host: Name,
        path: Name,
        is_exact: bool,
        policy: Arc<Policy>,
    ) -> Self {
        let id = Self::id(source.as_ref(), &host, &path, is_exact);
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
            source,
            host,
            path,
            policy,
            id,
            labels_id: id,
            fallback: None,
            is_exact,
            is_implicit: false,
            is_default_backend: false,
            pattern: None,
            traffic: TrafficSplit::single(id, None),
            has_rules,
            is_snippet: false,
            locations: None,
            rule: None,
            is_grpc: false,
        }
    }

    pub fn id(source: Option<&Source>, host: &str, path: &str, is_exact: bool) -> u64 {
        identity((source, host, path, is_exact))
    }

    /// Everything that the route can send a request to.
    pub fn members(&self) -> impl Iterator<Item = &Member> {
        self.traffic.members.iter().chain(&self.fallback)
    }

    /// The member that [`Forward::member`](crate::Forward::member) stands for.
    pub fn member(&self, index: usize) -> Option<&Member> {
        self.traffic.members.get(index).or(self.fallback.as_ref())
    }

    /// Like [`Self::member`], but gives `None` for the fallback.
    pub fn version(&self, index: usize) -> Option<&Member> {
        self.traffic.members.get(index)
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

    pub fn rewrite(&self) -> Option<&Rewrite> {
        // The catch-all backend of an Ingress without rules has no path to rewrite.
        let applies = !(self.is_implicit && self.host.is_empty());
        self.policy
            .redirects
            .rewrite
            .as_ref()
            .filter(|rewrite| applies && *rewrite.text != *self.path)
    }
}
