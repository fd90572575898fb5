//! The target of `rewrite-target` or of a snippet's `rewrite`: a new path, or a redirect.

use lodesman_objects::Name;

use crate::{Escape, Scope, Template};

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Rewrite {
    pub text: Box<str>,
    pub is_redirect: bool,
    path: Template,
    query: Option<Template>,
    /// As in nginx, a final `?` drops the request's own query.
    keeps_query: bool,
}

impl Rewrite {
    pub fn parse(text: &str, defined: &[Name]) -> Result<Self, String> {
        if let Some(unfit) = text.chars().find(|c| c.is_control()) {
            return Err(format!("a target cannot hold {unfit:?}"));
        }
        let target = text.strip_suffix('?').unwrap_or(text);
        let (path, query) = match target.split_once('?') {
            Some((path, query)) => (path, Some(Template::parse(query, defined)?)),
            None => (target, None),
        };
        Ok(Self {
            text: text.into(),
            is_redirect: is_url(text),
            path: Template::parse(path, defined)?,
            query,
            keeps_query: target.len() == text.len(),
        })
    }

    pub fn highest_capture(&self) -> Option<usize> {
        self.path.highest_capture().max(self.query.as_ref().and_then(Template::highest_capture))
    }

    /// The new path, not escaped.
    pub fn path(&self, scope: &Scope) -> Vec<u8> {
        let mut path = self.path.bytes(scope, Escape::None);
        if !path.starts_with(b"/") {
            path.insert(0, b'/');
        }
        path
    }

    /// The new query, escaped.
    pub fn query(&self, scope: &Scope) -> String {
        let written = self.query.as_ref().map(|query| query.bytes(scope, Escape::Query));
        let written = written.and_then(|query| String::from_utf8(query).ok());
        let own = scope.query().filter(|_| self.keeps_query);
        [written.as_deref(), own].into_iter().flatten().collect::<Vec<_>>().join("&")
    }

    pub fn location(&self, scope: &Scope) -> String {
        let (path, query) = (self.path.url(scope), self.query(scope));
        if query.is_empty() { path } else { format!("{path}?{query}") }
    }
}

pub(crate) fn is_url(text: &str) -> bool {
    ["http://", "https://", "$scheme"].iter().any(|start| text.starts_with(start))
}
