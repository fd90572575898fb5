//! `rewrite-target`: a new path for the backend, or a redirect.

use crate::{
    path::{PATH_ESCAPES, QUERY_ESCAPES, URL_ESCAPES, escape},
    template::{Origin, Scope, Template},
};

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
    pub fn parse(text: &str) -> Result<Self, String> {
        if let Some(unfit) = text.chars().find(|c| c.is_control() || c.is_whitespace()) {
            return Err(format!("a target cannot hold {unfit:?}"));
        }
        let target = text.strip_suffix('?').unwrap_or(text);
        let (path, query) = match target.split_once('?') {
            Some((path, query)) => (path, Some(Template::parse(query)?)),
            None => (target, None),
        };
        Ok(Self {
            text: text.into(),
            is_redirect: ["http://", "https://", "$scheme"].iter().any(|s| text.starts_with(s)),
            path: Template::parse(path)?,
            query,
            keeps_query: target.len() == text.len(),
        })
    }

    pub fn highest_capture(&self) -> Option<usize> {
        self.path.highest_capture().max(self.query.as_ref().and_then(Template::highest_capture))
    }

    /// The escaped target, which is safe in a request line and in a header.
    pub fn apply(&self, scope: &Scope) -> String {
        let mut target = String::with_capacity(scope.request.target().len() + self.text.len());
        self.path.expand(scope, |bytes, origin| {
            let is_url_text = self.is_redirect && origin == Origin::Verbatim;
            escape(bytes, if is_url_text { URL_ESCAPES } else { PATH_ESCAPES }, &mut target);
        });
        if !self.is_redirect && !target.starts_with('/') {
            target.insert(0, '/');
        }
        if let Some(query) = &self.query {
            target.push('?');
            query.expand(scope, |bytes, origin| match origin {
                Origin::Verbatim => escape(bytes, URL_ESCAPES, &mut target),
                Origin::Decoded => escape(bytes, QUERY_ESCAPES, &mut target),
            });
        }
        let own_query = scope.request.uri.query().filter(|query| !query.is_empty());
        if let Some(query) = own_query.filter(|_| self.keeps_query) {
            target.push(if self.query.is_some() { '&' } else { '?' });
            target.push_str(query);
        }
        target
    }
}
