//! Converts the matches of HTTPRoutes and GRPCRoutes. A match of an unknown type is read as an
//! exact one, which takes the fewest requests.

use super::syntax;
use crate::{
    convert::{FieldRef, Findings, names},
    gateway::{Match, PathMatch, ValueMatch, api},
    intern,
};

impl Findings {
    pub(super) fn http_match(&mut self, at: FieldRef, found: &api::HttpMatch) -> Match {
        let method = found.method.as_deref();
        if let Some(method) = method {
            self.word(at.field("method"), method, &syntax::METHODS);
        }
        Match {
            path: self.path_match(at.field("path"), &found.path),
            method: method.map(intern::name),
            headers: self.value_matches(at.field("headers"), &found.headers, 4096),
            query: self.value_matches(at.field("queryParams"), &found.query_params, 1024),
        }
    }

    pub(super) fn grpc_match(&mut self, at: FieldRef, found: &api::GrpcMatch) -> Match {
        let path = match &found.method {
            Some(method) => self.method_match(at.field("method"), method),
            None => PathMatch::Grpc { service: None, method: None, is_regex: false },
        };
        let headers = self.value_matches(at.field("headers"), &found.headers, 4096);
        Match { path, method: None, headers, query: Box::default() }
    }

    fn path_match(&mut self, at: FieldRef, found: &api::PathMatch) -> PathMatch {
        const TYPES: [&str; 3] = ["PathPrefix", "RegularExpression", "Exact"];
        let kind = found.r#type.as_deref().unwrap_or("PathPrefix");
        let is_known = self.word(at.field("type"), kind, &TYPES).is_some();
        let path = self.sized(at.field("value"), found.value.as_deref().unwrap_or("/"), 0..=1024);
        if kind == "RegularExpression" {
            return PathMatch::Regex(path);
        }
        if let Some(problem) = syntax::path_problem(&path).filter(|_| is_known) {
            self.error(at.field("value"), format!("path {path:?} {problem}"));
            if path.contains(['^', '[', '\\', '|']) {
                self.help("a pattern needs `type: RegularExpression`");
            } else if path.contains('?') {
                self.help("match the query with `queryParams`");
            }
        }
        if kind == "PathPrefix" { PathMatch::Prefix(path) } else { PathMatch::Exact(path) }
    }

    fn method_match(&mut self, at: FieldRef, found: &api::MethodMatch) -> PathMatch {
        let is_regex = self.is_regex(at, &found.r#type);
        if found.service.is_none() && found.method.is_none() {
            self.error(at, "a service, a method or both are required");
        }
        let mut part = |field, text: &Option<String>, rule: names::Rule| {
            let text = match is_regex {
                true => self.sized(at.field(field), text.as_deref()?, 0..=1024),
                false => self.text(at.field(field), field, text.as_deref()?, rule),
            };
            (!text.is_empty()).then_some(text)
        };
        PathMatch::Grpc {
            service: part("service", &found.service, syntax::grpc_service),
            method: part("method", &found.method, syntax::grpc_method),
            is_regex,
        }
    }

    fn value_matches(
        &mut self,
        at: FieldRef,
        found: &[api::ValueMatch],
        longest: usize,
    ) -> Box<[ValueMatch]> {
        self.unique(at, Some("name"), found, |each| Some(&each.name));
        self.list(at, found, 0..=16, |findings, at, each| ValueMatch {
            name: findings.text(at.field("name"), "name", &each.name, syntax::token),
            value: findings.sized(at.field("value"), &each.value, 1..=longest),
            is_regex: findings.is_regex(at, &each.r#type),
        })
    }

    fn is_regex(&mut self, at: FieldRef, kind: &Option<String>) -> bool {
        let kind = kind.as_deref().unwrap_or("Exact");
        self.word(at.field("type"), kind, &["Exact", "RegularExpression"]) == Some(1)
    }
}
