//! Compiles the matches of a rule, and ranks each by Gateway API's rules of precedence.

use std::{cmp::Reverse, sync::Arc};

use lodesman_http::HeaderName;
use lodesman_objects::{FieldPath, Kind, Name, gateway};
use lodesman_route::{
    Route,
    pattern::{Case, Pattern},
    table::{OrderedRule, PathMatch, ValueMatch},
};

use super::{Compiler, Invalid};

/// The precedence of a match among those of one host. The lowest is tried first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Rank {
    kind: PathKind,
    /// The length of the path, or of a gRPC service's name.
    path: Reverse<u16>,
    /// Whether there is an HTTP method, or the length of a gRPC method's name.
    method: Reverse<u16>,
    headers: Reverse<u16>,
    query: Reverse<u16>,
}

/// The specification leaves the place of expressions open. After prefixes, a rule for `/` would hide
/// them all.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum PathKind {
    Exact,
    Regex,
    Prefix,
}

/// The path by which logs and metrics describe a rule, and whether it is exact.
pub(super) fn first_path(rule: &gateway::Rule) -> (Name, bool) {
    match rule.matches.first().map(|first| &first.path) {
        Some(gateway::PathMatch::Exact(path)) => (path.clone(), true),
        Some(gateway::PathMatch::Prefix(path) | gateway::PathMatch::Regex(path)) => {
            (path.clone(), false)
        }
        Some(gateway::PathMatch::Grpc { service: Some(service), method, .. }) => {
            (format!("/{service}/{}", method.as_deref().unwrap_or("")).into(), method.is_some())
        }
        _ => ("/".into(), false),
    }
}

impl Compiler<'_> {
    /// The matches that could be compiled, and the fault of the first that could not.
    pub(super) fn matches(
        &mut self,
        rule: &gateway::Rule,
        field: &FieldPath,
        route: &Arc<Route>,
    ) -> (Vec<(Rank, OrderedRule)>, Option<Name>) {
        let everything = rule.matches.is_empty().then(|| gateway::Match {
            path: match self.route.kind {
                Kind::GRPCRoute => {
                    gateway::PathMatch::Grpc { service: None, method: None, is_regex: false }
                }
                _ => gateway::PathMatch::Prefix("/".into()),
            },
            method: None,
            headers: Box::default(),
            query: Box::default(),
        });
        let (mut compiled, mut first_fault) = (Vec::new(), None);
        for (index, written) in rule.matches.iter().chain(&everything).enumerate() {
            match ordered_rule(written, &field.clone().field("matches").index(index), route) {
                Ok(rule) => compiled.push((rank(written, &rule), rule)),
                Err(invalid) => {
                    let fault = self.note(invalid, "this match is left out");
                    first_fault.get_or_insert(fault);
                }
            }
        }
        (compiled, first_fault)
    }
}

fn ordered_rule(
    written: &gateway::Match,
    field: &FieldPath,
    route: &Arc<Route>,
) -> Result<OrderedRule, Invalid> {
    let at = |name: &str| field.clone().field(name);
    let method = written.method.as_deref().map(|method| {
        let message = format!("{method:?} is not a method");
        method.parse().map_err(|_| Invalid { field: at("method"), message })
    });
    let header_name = |name: &Name| name.parse::<HeaderName>().ok();
    Ok(OrderedRule {
        path: path_match(&written.path, field)?,
        method: method.transpose()?,
        headers: value_matches(&written.headers, &at("headers"), header_name)?,
        query: value_matches(&written.query, &at("queryParams"), |name| Some(name.clone()))?,
        route: route.clone(),
    })
}

fn path_match(written: &gateway::PathMatch, field: &FieldPath) -> Result<PathMatch, Invalid> {
    let at = |outer: &str, inner: &str| field.clone().field(outer).field(inner);
    let (service, method, is_regex) = match written {
        gateway::PathMatch::Exact(path) => return Ok(PathMatch::Exact(path.clone())),
        gateway::PathMatch::Prefix(path) => return Ok(PathMatch::Prefix(path.clone())),
        gateway::PathMatch::Regex(source) => {
            return whole(source, at("path", "value")).map(PathMatch::Regex);
        }
        gateway::PathMatch::Grpc { service, method, is_regex } => (service, method, *is_regex),
    };
    // A gRPC call's path is `/SERVICE/METHOD`.
    Ok(match (service.as_deref(), method.as_deref(), is_regex) {
        (None, None, _) => PathMatch::Prefix("/".into()),
        (Some(service), None, false) => PathMatch::Prefix(format!("/{service}").into()),
        (Some(service), Some(method), false) => {
            PathMatch::Exact(format!("/{service}/{method}").into())
        }
        (service, method, _) => {
            let part = |text: Option<&str>, name| match text {
                None => Ok("[^/]+".to_owned()),
                Some(text) if !is_regex => Ok(regex::escape(text)),
                // Each name is matched whole, so anchors around it add nothing.
                Some(text) => whole(text, at("method", name)).map(|_| {
                    let text = text.strip_prefix('^').unwrap_or(text);
                    text.strip_suffix('$').unwrap_or(text).to_owned()
                }),
            };
            let source =
                format!("/(?:{})/(?:{})", part(service, "service")?, part(method, "method")?);
            PathMatch::Regex(whole(&source, field.clone().field("method"))?)
        }
    })
}

/// Of several entries with the same name, only the first counts.
fn value_matches<N: PartialEq>(
    written: &[gateway::ValueMatch],
    field: &FieldPath,
    parse_name: impl Fn(&Name) -> Option<N>,
) -> Result<Box<[(N, ValueMatch)]>, Invalid> {
    let mut compiled = Vec::<(N, ValueMatch)>::new();
    for (index, each) in written.iter().enumerate() {
        let at = |name: &str| field.clone().index(index).field(name);
        let name = parse_name(&each.name).ok_or_else(|| Invalid {
            field: at("name"),
            message: format!("{:?} is not a valid name", each.name),
        })?;
        if compiled.iter().all(|(earlier, _)| *earlier != name) {
            let value = match each.is_regex {
                true => ValueMatch::Regex(whole(&each.value, at("value"))?),
                false => ValueMatch::Exact(each.value.clone()),
            };
            compiled.push((name, value));
        }
    }
    Ok(compiled.into())
}

/// Compiles an expression that must match the whole of a text.
fn whole(source: &str, field: FieldPath) -> Result<Pattern, Invalid> {
    // It is first compiled alone, since `a)|(b` would be valid between the brackets.
    Pattern::new(source, Case::Sensitive)
        .and_then(|_| Pattern::new(&format!(r"^(?:{source})\z"), Case::Sensitive))
        .map_err(|cause| Invalid { field, message: format!("the expression is invalid: {cause}") })
}

fn rank(written: &gateway::Match, rule: &OrderedRule) -> Rank {
    let most_first = |count: usize| Reverse(u16::try_from(count).unwrap_or(u16::MAX));
    let has_method = usize::from(rule.method.is_some());
    let length = |name: &Option<Name>| name.as_ref().map_or(0, |name| name.len());
    let (kind, path, method) = match &written.path {
        gateway::PathMatch::Exact(path) => (PathKind::Exact, path.len(), has_method),
        gateway::PathMatch::Regex(source) => (PathKind::Regex, source.len(), has_method),
        gateway::PathMatch::Prefix(path) => (PathKind::Prefix, path.len(), has_method),
        gateway::PathMatch::Grpc { service, method, .. } => {
            (PathKind::Prefix, length(service), length(method))
        }
    };
    Rank {
        kind,
        path: most_first(path),
        method: most_first(method),
        headers: most_first(rule.headers.len()),
        query: most_first(rule.query.len()),
    }
}
