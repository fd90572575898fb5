//! The target of `rewrite-target` or of a snippet's `rewrite`: a new path, or a redirect.

use crate::template::{Template, Variables};

#[derive(Clone, Debug, PartialEq)]
pub struct Rewrite {
    pub text: Box<str>,
    pub is_redirect: bool,
    pub path: Template,
    pub query: Option<Template>,
    /// As in nginx, a final `?` drops the request's own query.
    pub keeps_query: bool,
}

impl Rewrite {
    pub fn parse(text: &str, defined: &Variables) -> Result<Self, String> {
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
}

pub fn is_url(text: &str) -> bool {
    ["http://", "https://", "$scheme"].iter().any(|start| text.starts_with(start))
}
