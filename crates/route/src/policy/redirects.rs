//! A route's redirects, and the rewrite of its path.

use http::StatusCode;

use super::rewrite::Rewrite;
use crate::template::Template;

#[derive(Clone, Debug, Default)]
pub struct Redirects {
    pub rewrite: Option<Rewrite>,
    pub app_root: Option<Template>,
    pub to_https: bool,
    pub forces_https: bool,
    pub keeps_trailing_slash: bool,
    /// A redirect to a path is sent as it is, without scheme and host.
    pub are_relative: bool,
    pub name_the_port: bool,
    pub permanent: (Option<Template>, StatusCode),
    pub temporal: (Option<Template>, StatusCode),
}

impl Redirects {
    /// The redirect that answers every request, with its status and a reason for `explain`.
    pub fn fixed(&self) -> Option<(&Template, StatusCode, &'static str)> {
        match (&self.temporal, &self.permanent) {
            ((Some(target), status), _) => Some((target, *status, "`temporal-redirect` is set")),
            (_, (Some(target), status)) => Some((target, *status, "`permanent-redirect` is set")),
            _ => None,
        }
    }

    /// A copy without any redirect, for a snippet's `location`, which inherits none.
    pub fn none(&self) -> Self {
        Self {
            are_relative: self.are_relative,
            name_the_port: self.name_the_port,
            ..Self::default()
        }
    }
}
