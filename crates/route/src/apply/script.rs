//! Runs rewrite rules in their order, as nginx's rewrite phase does.

use http::StatusCode;
use lodesman_http::url_text;

use crate::{
    budget::{self, StepLimit},
    path,
    pattern::Pattern,
    policy::{
        rewrite::Rewrite,
        script::{Flag, IfCondition, IfTest, Statement},
    },
    reply::{Cause, Reply},
    request::RequestHead,
    scope::Scope,
    table::route::Route,
    template::{Template, escape::Escape},
    visit::Visit,
};

/// Rules that double a value in a loop must not fill the memory.
const VALUE_LIMIT: usize = 64 << 10;
/// What running a directive costs, beside its searches and values.
const DIRECTIVE_STEPS: usize = 16;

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

/// Runs the statements. An `Err` is a reply that one of them gave, as with `return 403`.
pub(crate) fn run_script(
    statements: &[Statement],
    request: &RequestHead,
    route: &Route,
    visit: &mut Visit,
) -> Result<Flow, Reply> {
    let mut runner = Runner { request, route, visit, flow: Flow::default() };
    runner.run(statements)?;
    Ok(runner.flow)
}

impl Runner<'_> {
    fn run(&mut self, statements: &[Statement]) -> Result<(), Reply> {
        for statement in statements {
            budget::spend(DIRECTIVE_STEPS)?;
            match statement {
                _ if self.flow.has_stopped => break,
                Statement::Set(name, value) => {
                    let value = bounded(value.bytes(&self.scope(), Escape::None))?;
                    self.visit.set_variable(name, value);
                }
                Statement::SetQuery(value) => {
                    let query = bounded(value.bytes(&self.scope(), Escape::Url))?;
                    self.visit.query = Some(query);
                    self.visit.is_rewritten = true;
                }
                Statement::Return(status, text) => return Err(self.reply(*status, text.as_ref())),
                Statement::Rewrite(pattern, target, flag) => {
                    self.rewrite(pattern, target, *flag)?
                }
                Statement::Break => self.flow = Flow { has_stopped: true, has_new_path: false },
                Statement::If(condition, statements, response) => {
                    if self.holds(condition)? {
                        // As in nginx, only the last `if` that holds has its response rules
                        // applied.
                        self.visit.branch.clone_from(response);
                        self.run(statements)?;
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

    fn holds(&mut self, condition: &IfCondition) -> Result<bool, StepLimit> {
        let value = condition.subject.bytes(&self.scope(), Escape::None);
        let holds = match &condition.test {
            IfTest::IsSet => !matches!(&value[..], b"" | b"0"),
            IfTest::Equals(other) => value == other.bytes(&self.scope(), Escape::None),
            IfTest::Matches(pattern) => {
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
        let reply = match text {
            Some(text) if matches!(status.as_u16(), 301..=303 | 307 | 308) => {
                Reply::redirect(&scope, status, text.url(&scope), reason)
            }
            Some(text) => Reply::text(&scope, status, text.bytes(&scope, Escape::None), reason),
            None => Reply::new(status, reason),
        };
        reply.because(Cause::Snippet)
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
        // Copying the text takes time too, even if the search reads little of it.
        budget::spend(text.len() / 64)?;
        let Some(groups) = pattern.captures(&text)? else {
            self.set_captures(Vec::new(), Default::default());
            return Ok(false);
        };
        self.set_captures(text, groups);
        self.name_captures(&pattern.named_groups());
        Ok(true)
    }

    pub fn rewrite(
        &mut self,
        target: &Rewrite,
        request: &RequestHead,
        route: &Route,
    ) -> Result<(), Reply> {
        let scope = Scope { request, route: Some(route), member: None, visit: Some(self) };
        let (path, query) = (bounded(target.path(&scope))?, bounded(target.query(&scope))?);
        // `/static../admin` must not become `/files/../admin`, which a backend would resolve.
        if path::climbs(&path) {
            return Err(Reply::new(StatusCode::BAD_REQUEST, "the rewritten path climbs with `..`")
                .because(Cause::AmbiguousPath));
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
            Err(Reply::new(StatusCode::INTERNAL_SERVER_ERROR, "a rewritten value is over 64 KiB")
                .because(Cause::RuleLimit))
        }
    }
}

impl Rewrite {
    /// The new path, not escaped.
    pub fn path(&self, scope: &Scope) -> Vec<u8> {
        let mut path = self.path.bytes(scope, Escape::None);
        if !path.starts_with(b"/") {
            path.insert(0, b'/');
        }
        path
    }

    /// The new query, escaped.
    pub fn query(&self, scope: &Scope) -> Vec<u8> {
        let written = self.query.as_ref().map(|query| query.bytes(scope, Escape::Query));
        let own = scope.query().filter(|_| self.keeps_query);
        [written.as_deref(), own].into_iter().flatten().collect::<Vec<_>>().join(&b'&')
    }

    pub fn location(&self, scope: &Scope) -> String {
        let (path, query) = (self.path.url(scope), self.query(scope));
        if query.is_empty() { path } else { format!("{path}?{}", url_text(&query)) }
    }
}
