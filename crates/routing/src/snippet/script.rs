//! Runs rewrite rules in their order, as nginx's rewrite phase does.

use std::sync::Arc;

use http::StatusCode;
use lodesman_objects::Name;

use super::condition::{Condition, Test};
use crate::{
    Escape, Reply, RequestHead, ResponseRules, Route, Scope, Template, Visit, budget,
    pattern::{Pattern, StepLimit},
    rewrite::Rewrite,
};

/// Rules that double a value in a loop must not fill the memory.
const VALUE_LIMIT: usize = 64 << 10;
/// What running a directive costs, beside its searches and values.
const DIRECTIVE_STEPS: usize = 16;

#[derive(Clone, Debug)]
pub(crate) enum Step {
    Set(Name, Template),
    SetQuery(Template),
    /// With a location if the status is a redirect's, and else with a body.
    Return(StatusCode, Option<Template>),
    Rewrite(Pattern, Rewrite, Flag),
    Break,
    If(Box<Condition>, Vec<Step>, Option<Arc<ResponseRules>>),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Flag {
    None,
    Last,
    Break,
    Redirect(StatusCode),
}

/// How far the rules of one route have come.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Flow {
    /// No further rule of the route runs.
    pub has_stopped: bool,
    /// The route has to be found anew.
    pub has_new_path: bool,
}

struct Runner<'a> {
    request: &'a RequestHead<'a>,
    route: &'a Route,
    visit: &'a mut Visit,
    flow: Flow,
}

/// An error is the answer that a rule gave.
pub(crate) fn run(
    steps: &[Step],
    request: &RequestHead,
    route: &Route,
    visit: &mut Visit,
) -> Result<Flow, Reply> {
    let mut runner = Runner { request, route, visit, flow: Flow::default() };
    runner.run(steps)?;
    Ok(runner.flow)
}

impl Step {
    /// Whether the step can keep a request from its backend.
    pub fn may_refuse(&self) -> bool {
        match self {
            Self::Return(status, _) => status.as_u16() >= 300,
            Self::Rewrite(_, _, flag) => matches!(flag, Flag::Redirect(_)),
            Self::If(_, steps, _) => steps.iter().any(Self::may_refuse),
            Self::Set(..) | Self::SetQuery(_) | Self::Break => false,
        }
    }
}

impl Runner<'_> {
    fn run(&mut self, steps: &[Step]) -> Result<(), Reply> {
        for step in steps {
            budget::spend(DIRECTIVE_STEPS)?;
            match step {
                _ if self.flow.has_stopped => break,
                Step::Set(name, value) => {
                    let value = bounded(value.bytes(&self.scope(), Escape::None))?;
                    self.visit.set_variable(name, value);
                }
                Step::SetQuery(value) => {
                    let query = bounded(value.bytes(&self.scope(), Escape::Url))?;
                    self.visit.query = String::from_utf8(query).ok();
                    self.visit.is_rewritten = true;
                }
                Step::Return(status, text) => return Err(self.reply(*status, text.as_ref())),
                Step::Rewrite(pattern, target, flag) => self.rewrite(pattern, target, *flag)?,
                Step::Break => self.flow = Flow { has_stopped: true, has_new_path: false },
                Step::If(condition, steps, response) => {
                    if self.holds(condition)? {
                        // As in nginx, only the last `if` that holds lends its rules.
                        self.visit.branch.clone_from(response);
                        self.run(steps)?;
                    }
                }
            }
        }
        Ok(())
    }

    fn rewrite(&mut self, pattern: &Pattern, target: &Rewrite, flag: Flag) -> Result<(), Reply> {
        if !self.visit.search(pattern, self.visit.path.clone())? {
            return Ok(());
        }
        if let Flag::Redirect(status) = flag {
            let scope = self.scope();
            return Err(Reply::redirect(
                &scope,
                status,
                target.location(&scope),
                "a snippet redirects",
            ));
        }
        self.visit.rewrite(target, self.request, self.route)?;
        self.flow = Flow { has_stopped: flag != Flag::None, has_new_path: flag != Flag::Break };
        Ok(())
    }

    fn holds(&mut self, condition: &Condition) -> Result<bool, StepLimit> {
        let value = condition.subject.bytes(&self.scope(), Escape::None);
        let holds = match &condition.test {
            Test::IsSet => !matches!(&value[..], b"" | b"0"),
            Test::Equals(other) => value == other.bytes(&self.scope(), Escape::None),
            Test::Matches(pattern) => {
                let is_raw = !condition.subject.is_decoded(&self.scope());
                let is_match = self.visit.search(pattern, value)?;
                self.visit.has_raw_captures = is_raw;
                is_match
            }
        };
        Ok(holds != condition.is_negated)
    }

    fn reply(&self, status: StatusCode, text: Option<&Template>) -> Reply {
        let (scope, reason) = (self.scope(), "a snippet answers");
        match text {
            Some(text) if matches!(status.as_u16(), 301..=303 | 307 | 308) => {
                Reply::redirect(&scope, status, text.url(&scope), reason)
            }
            Some(text) => Reply::text(&scope, status, text.bytes(&scope, Escape::None), reason),
            None => Reply::new(status, reason),
        }
    }

    fn scope(&self) -> Scope<'_> {
        Scope {
            request: self.request,
            route: Some(self.route),
            member: None,
            visit: Some(self.visit),
        }
    }
}

impl Visit {
    /// Any search, whether or not it matches, replaces the captures of the one before.
    pub(crate) fn search(&mut self, pattern: &Pattern, text: Vec<u8>) -> Result<bool, StepLimit> {
        // The text is a copy, even if the search reads little of it.
        budget::spend(text.len() / 64)?;
        let Some(groups) = pattern.captures(&text)? else {
            self.set_captures(Vec::new(), Default::default());
            return Ok(false);
        };
        self.set_captures(text, groups);
        self.name_captures(&pattern.named_groups());
        Ok(true)
    }

    pub(crate) fn rewrite(
        &mut self,
        target: &Rewrite,
        request: &RequestHead,
        route: &Route,
    ) -> Result<(), Reply> {
        let scope = Scope { request, route: Some(route), member: None, visit: Some(self) };
        let (path, query) = (bounded(target.path(&scope))?, bounded(target.query(&scope))?);
        // `/static../admin` must not become `/files/../admin`, which a backend would resolve.
        if crate::path::climbs(&path) {
            return Err(Reply::new(StatusCode::BAD_REQUEST, "the rewritten path climbs with `..`"));
        }
        (self.path, self.query) = (path, Some(query));
        (self.is_rewritten, self.is_internal) = (true, true);
        Ok(())
    }
}

fn bounded<T: AsRef<[u8]>>(value: T) -> Result<T, Reply> {
    match value.as_ref().len() <= VALUE_LIMIT {
        true => Ok(value),
        false => {
            Err(Reply::new(StatusCode::INTERNAL_SERVER_ERROR, "a rewritten value is over 64 KiB"))
        }
    }
}
