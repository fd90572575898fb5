//! The rewrite rules of a route, in the form of nginx's `set`, `return`, `rewrite` and `if`.
//!
//! This is only their data. `apply::script` runs them.

use std::sync::Arc;

use http::StatusCode;

use super::{response::ResponseRules, rewrite::Rewrite};
use crate::{name::Name, pattern::Pattern, template::Template};

/// What a route's snippets do at request time, apart from changing headers.
#[derive(Clone, Debug, Default)]
pub struct Snippets {
    /// The rewrite rules of a route.
    pub script: Vec<Statement>,
    /// The variables that `auth_request_set` sets from the auth server's response.
    pub auth_variables: Vec<(Name, Template)>,
    /// `internal`: only a rewritten request gets here.
    pub is_internal: bool,
    /// Some rule can refuse a request for another reason than the client's address.
    pub judges_requests: bool,
}

/// The condition of an `if`.
#[derive(Clone, Debug)]
pub struct IfCondition {
    pub subject: Template,
    pub test: IfTest,
    pub is_negated: bool,
}

#[derive(Clone, Debug)]
pub enum IfTest {
    /// Neither empty nor `0`.
    IsSet,
    Equals(Template),
    Matches(Pattern),
}

/// One rewrite directive.
#[derive(Clone, Debug)]
pub enum Statement {
    Set(Name, Template),
    SetQuery(Template),
    /// The text is the `Location` for a redirect, and otherwise the body.
    Return(StatusCode, Option<Template>),
    Rewrite(Pattern, Rewrite, Flag),
    Break,
    If(Box<IfCondition>, Vec<Statement>, Option<Arc<ResponseRules>>),
}

/// The last argument of `rewrite`, which says what happens after it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Flag {
    None,
    Last,
    Break,
    Redirect(StatusCode),
}

impl Statement {
    /// Whether the statement can keep a request from reaching its backend.
    pub fn may_refuse(&self) -> bool {
        match self {
            Self::Return(status, _) => status.as_u16() >= 300,
            Self::Rewrite(_, _, flag) => matches!(flag, Flag::Redirect(_)),
            Self::If(_, statements, _) => statements.iter().any(Self::may_refuse),
            Self::Set(..) | Self::SetQuery(_) | Self::Break => false,
        }
    }
}
