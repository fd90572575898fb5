//! Describes the route that won a request, and says why each of the others lost.

use std::{borrow::Cow, sync::Arc};

use super::{Candidate, ExplainedRoute, MatchKind};
use crate::{
    request::RequestHead,
    table::{
        RouteTable,
        host::{Host, HostRules},
        nginx::NginxRules,
        ordered::{Mismatch, OrderedRule, PathMatch, ValueMatch},
        route::Route,
    },
};

/// A request, and the route that [`decide`](crate::decide()) found for it.
pub(super) struct Located<'a> {
    pub host: &'a Host,
    pub request: &'a RequestHead<'a>,
    pub route: &'a Arc<Route>,
    pub name: Cow<'a, str>,
    pub path: Cow<'a, [u8]>,
}

impl Located<'_> {
    pub fn describe(&self) -> ExplainedRoute {
        let rule = match &self.host.rules {
            HostRules::Ordered(rules) => self.winning_rule(rules),
            HostRules::Nginx(_) => None,
        };
        rule.map_or_else(|| describe(self.host, self.route), describe_rule)
    }

    pub fn candidates(&self, table: &RouteTable) -> Vec<Candidate> {
        let mut candidates = match &self.host.rules {
            HostRules::Nginx(rules) => self.among_paths(rules),
            HostRules::Ordered(rules) => self.among_ordered(rules),
        };
        for route in table.hosts_for(&self.name).skip(1).flat_map(describe_all) {
            let reason = format!("the host {} is more specific", self.route.host);
            candidates.push(Candidate { route, reason });
        }
        candidates
    }

    fn among_paths(&self, rules: &NginxRules) -> Vec<Candidate> {
        let (paths, winner) = (&rules.paths, self.route);
        let routes = || paths.routes().iter().enumerate();
        let won_by_path = routes().any(|(index, route)| {
            Arc::ptr_eq(route, winner) && paths.could_serve(index, &self.path)
        });
        let losers =
            routes().filter(|(_, route)| !route.is_implicit && !Arc::ptr_eq(route, winner));
        let losers = losers.map(|(index, route)| {
            let reason = match describe(self.host, winner).path_type {
                _ if !paths.could_serve(index, &self.path) => "the path does not match".into(),
                _ if !won_by_path => "a snippet takes the request elsewhere".into(),
                MatchKind::Exact => "an Exact path wins".into(),
                MatchKind::Prefix => format!("{} is a longer prefix", winner.path),
                _ => format!(
                    "{} is tried first: expressions go by length, longest first",
                    winner.path
                ),
            };
            (route, reason)
        });
        let shadowed = rules.shadowed.iter().map(|route| {
            let kind = route.source.as_ref().map_or("rule", |source| source.kind);
            (route, format!("an older {kind} has the same path"))
        });
        let all = losers.chain(shadowed);
        all.map(|(route, reason)| Candidate { route: describe(self.host, route), reason }).collect()
    }

    fn among_ordered(&self, rules: &[OrderedRule]) -> Vec<Candidate> {
        let winner = self.winning_rule(rules);
        let losers = rules.iter().filter(|rule| winner.is_none_or(|it| !std::ptr::eq(it, *rule)));
        let candidate = |rule: &OrderedRule| {
            let reason = match rule.mismatch(self.request, &self.path) {
                Ok(Some(mismatch)) => describe_mismatch(&mismatch),
                Ok(None) | Err(_) => "an earlier rule matches".into(),
            };
            Candidate { route: describe_rule(rule), reason }
        };
        losers.map(candidate).collect()
    }

    /// Of the rules that lead to the route, the first that matches.
    fn winning_rule<'t>(&self, rules: &'t [OrderedRule]) -> Option<&'t OrderedRule> {
        let mut own = rules.iter().filter(|rule| Arc::ptr_eq(&rule.route, self.route));
        own.find(|rule| matches!(rule.mismatch(self.request, &self.path), Ok(None)))
    }
}

pub(super) fn describe(host: &Host, route: &Route) -> ExplainedRoute {
    let path_type = match route {
        Route { is_snippet: true, .. } => MatchKind::Snippet,
        Route { is_implicit: true, .. } => MatchKind::Default,
        Route { is_exact: true, pattern: None, .. } => MatchKind::Exact,
        _ if host.has_regex_paths() => MatchKind::Regex,
        _ => MatchKind::Prefix,
    };
    let Route { source, host, path, .. } = route.clone();
    ExplainedRoute { source, rule: None, host, path, path_type, conditions: Vec::new() }
}

/// A TLS or TCP route.
pub(super) fn describe_stream(route: &Route) -> ExplainedRoute {
    let Route { source, rule, host, .. } = route.clone();
    let (path, conditions) = Default::default();
    ExplainedRoute { source, rule, host, path, path_type: MatchKind::Connection, conditions }
}

pub(super) fn describe_mismatch(mismatch: &Mismatch) -> String {
    match mismatch {
        Mismatch::Path => "the path does not match".into(),
        Mismatch::Method(method) => format!("the method is not {method}"),
        Mismatch::Header(name) => format!("the header {name} does not match"),
        Mismatch::Query(name) => format!("the query parameter {name} does not match"),
    }
}

pub(super) fn describe_rule(rule: &OrderedRule) -> ExplainedRoute {
    let (path, path_type) = match &rule.path {
        PathMatch::Exact(path) => (path.clone(), MatchKind::Exact),
        PathMatch::Prefix(path) => (path.clone(), MatchKind::Prefix),
        PathMatch::Regex(pattern) => (pattern.to_string().into(), MatchKind::Regex),
    };
    let wanted = |value: &ValueMatch| match value {
        ValueMatch::Exact(text) => format!("= {text}"),
        ValueMatch::Regex(pattern) => format!("~ {pattern}"),
    };
    let method = rule.method.iter().map(|method| format!("method {method}"));
    let headers = rule.headers.iter().map(|(name, it)| format!("header {name} {}", wanted(it)));
    let query = rule.query.iter().map(|(name, it)| format!("query {name} {}", wanted(it)));
    ExplainedRoute {
        source: rule.route.source.clone(),
        rule: rule.route.rule.clone(),
        conditions: method.chain(headers).chain(query).collect(),
        host: rule.route.host.clone(),
        path,
        path_type,
    }
}

/// Every rule that somebody wrote for the host.
fn describe_all(host: &Host) -> Vec<ExplainedRoute> {
    match &host.rules {
        HostRules::Nginx(rules) => {
            let written = rules.paths.routes().iter().filter(|route| !route.is_implicit);
            written.map(|route| describe(host, route)).collect()
        }
        HostRules::Ordered(rules) => rules.iter().map(describe_rule).collect(),
    }
}
