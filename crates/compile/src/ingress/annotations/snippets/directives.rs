//! Turns a snippet's directives into typed rules. One unknown directive makes the whole snippet
//! invalid, because it might have been a guard.

mod content;
mod headers;
mod limits;
mod settings;
mod traces;
mod tuning;

use std::sync::Arc;

use http::{Method, StatusCode};
use lodesman_objects::Name;
use lodesman_route::{
    Template,
    hash::identity,
    pattern::Case,
    policy::{
        access::AccessRule,
        rewrite::{Rewrite, is_url},
        script::{Flag, Statement},
    },
    template::Variables,
    template::is_free_name,
};

use super::{
    Remark, SnippetError,
    matchers::{expression, if_condition, location_matcher},
    syntax::{self, Directive},
};
use crate::ingress::{
    policy::{IngressPolicy, block::Block},
    value::{addresses::range, status},
};

/// Where a directive stands.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Context {
    /// The ConfigMap's `http-snippet`, from which every host inherits.
    Http,
    Server,
    Location,
    Auth,
    ServerIf,
    LocationIf,
    AuthIf,
    LimitExcept,
}

/// The effect of a valid directive.
enum Effect {
    Applied,
    /// It is applied, with this reservation.
    Partly(String),
    /// It is accepted, and changes nothing, for this reason.
    None(&'static str),
    /// It changes nothing, for this reason, and changes nothing in ingress-nginx either.
    NoneInNginx(&'static str),
}

struct SnippetCompiler<'a> {
    policy: &'a IngressPolicy,
    remarks: Vec<Remark>,
}

/// Returns the rules, and remarks on directives that have no effect.
pub(crate) fn compile_snippet(
    text: &str,
    context: Context,
    policy: &IngressPolicy,
) -> Result<(Block, Vec<Remark>), SnippetError> {
    compile_directives(&syntax::parse(text)?, context, policy, identity(text))
}

/// As [`compile_snippet`], for directives that are already parsed. `id` tells the block from others.
pub(crate) fn compile_directives(
    directives: &[Directive],
    context: Context,
    policy: &IngressPolicy,
    id: u64,
) -> Result<(Block, Vec<Remark>), SnippetError> {
    let mut compiler = SnippetCompiler { policy, remarks: Vec::new() };
    let block = compiler.block(directives, context, id)?;
    Ok((block, compiler.remarks))
}

/// Whether the directive is supported, and may stand in this context.
pub(crate) fn is_valid_in(name: &str, context: Context) -> bool {
    contexts(name).is_some_and(|contexts| contexts.contains(&context))
}

impl SnippetCompiler<'_> {
    fn block(
        &mut self,
        directives: &[Directive],
        context: Context,
        id: u64,
    ) -> Result<Block, SnippetError> {
        let mut block = Block { id, ..Block::default() };
        for directive in directives {
            let (name, position) = (directive.name.escape_debug(), directive.position);
            let fault = |message| SnippetError { position, message };
            let Some(contexts) = contexts(&directive.name) else {
                return Err(fault(format!("`{name}` is not a supported directive")));
            };
            if !contexts.contains(&context) {
                return Err(fault(format!("`{name}` is not allowed here")));
            }
            let words: Vec<_> = directive.words.iter().map(String::as_str).collect();
            let invalid = |cause| fault(format!("`{name}`: {cause}"));
            if directive.block.is_some()
                != matches!(&*directive.name, "if" | "location" | "limit_except")
            {
                let needs =
                    if directive.block.is_some() { "takes no block" } else { "needs a block" };
                return Err(fault(format!("`{name}` {needs}")));
            }
            match &directive.block {
                Some(inner) => {
                    let id = identity((id, position));
                    let inner = self.block(inner, context.inside(&directive.name), id)?;
                    self.compound(&directive.name, &words, inner, &mut block).map_err(invalid)?;
                }
                None => match self
                    .simple(&directive.name, &words, context, &mut block)
                    .map_err(invalid)?
                {
                    Effect::Applied => {}
                    Effect::Partly(reservation) => self
                        .remarks
                        .push(Remark { fault: invalid(reservation), holds_in_nginx: false }),
                    ref effect @ (Effect::None(reason) | Effect::NoneInNginx(reason)) => {
                        self.remarks.push(Remark {
                            fault: fault(format!("`{name}` has no effect: {reason}")),
                            holds_in_nginx: matches!(effect, Effect::NoneInNginx(_)),
                        });
                    }
                },
            }
        }
        Ok(block)
    }

    fn compound(
        &self,
        name: &str,
        words: &[&str],
        inner: Block,
        block: &mut Block,
    ) -> Result<(), String> {
        match name {
            "if" => {
                let condition = if_condition(words, &self.policy.variables)?;
                let response = inner.response.has_any().then(|| Arc::new(inner.response));
                block.script.push(Statement::If(Box::new(condition), inner.script, response));
            }
            "location" => block.locations.push((location_matcher(words)?, Arc::new(inner))),
            _ if block.by_method.is_some() => return Err("it is given twice".into()),
            _ => block.by_method = Some((methods(words)?, inner.access)),
        }
        Ok(())
    }

    fn simple(
        &self,
        name: &str,
        words: &[&str],
        context: Context,
        block: &mut Block,
    ) -> Result<Effect, String> {
        let defined = &self.policy.variables;
        match (name, words) {
            ("set", ["$args", value]) => {
                block.script.push(Statement::SetQuery(Template::parse(value, defined)?))
            }
            ("set", [name, value]) => {
                let name = variable(name)?;
                let steers =
                    STEERING.contains(&&*name) || &*name == "cors" && self.policy.cors.is_enabled();
                block.script.push(Statement::Set(name, Template::parse(value, defined)?));
                if steers {
                    return Ok(Effect::None(
                        "ingress-nginx acts on this variable, but here it is only a value",
                    ));
                }
            }
            ("auth_request_set", [name, value]) => {
                let assignment = (variable(name)?, Template::parse(value, defined)?);
                if context.is_outer() {
                    return Ok(NOT_INHERITED);
                }
                block.auth_variables.push(assignment);
            }
            ("return", [_] | [_, _]) => block.script.push(answer(words, defined)?),
            ("rewrite", [source, target, flag @ ..]) => {
                block.script.push(rewrite(source, target, flag, defined)?)
            }
            ("break", []) => block.script.push(Statement::Break),
            ("internal", []) => block.is_internal = true,
            ("allow" | "deny", [whom]) => {
                let range = (*whom != "all").then(|| range(whom)).transpose()?;
                block.access.push(AccessRule { range, allows: name == "allow" });
            }
            _ if headers::contexts(name).is_some() => {
                return headers::read(name, words, context, defined, block);
            }
            _ if settings::contexts(name).is_some() => {
                return settings::read(name, words, context, self.policy, block);
            }
            _ if content::contexts(name).is_some() => {
                return content::read(name, words, block).map_err(|invalid| invalid.message);
            }
            _ if limits::contexts(name).is_some() => {
                return limits::read(name, words, self.policy, &mut block.limits);
            }
            _ if traces::contexts(name).is_some() => {
                return traces::read(name, words, context, self.policy, block);
            }
            _ => return tuning::read(name, words, context, self.policy),
        }
        Ok(Effect::Applied)
    }
}

/// The variables that change how nginx or ingress-nginx's Lua code behaves. Here they do not.
const STEERING: [&str; 7] = [
    "limit_rate",
    "loggable",
    "ssl_redirect",
    "force_ssl_redirect",
    "force_no_ssl_redirect",
    "preserve_trailing_slash",
    "use_port_in_redirects",
];
const WRONG_COUNT: &str = "it has the wrong number of arguments";
/// ingress-nginx writes such a directive into every location, so one at an outer level is idle.
const NOT_INHERITED: Effect = Effect::NoneInNginx("routes do not inherit it from here");
/// An inherited value is parsed again for each route of the host, so its length is bounded.
const INHERITED_LENGTH: usize = 4096;

impl Context {
    /// Whether this level stands around routes, which may inherit from it.
    fn is_outer(self) -> bool {
        matches!(self, Self::Http | Self::Server)
    }

    fn check_length(self, value: &str) -> Result<(), String> {
        match self.is_outer() && value.len() > INHERITED_LENGTH {
            true => Err(format!("its value may be {INHERITED_LENGTH} bytes long")),
            false => Ok(()),
        }
    }

    fn inside(self, directive: &str) -> Self {
        match (directive, self) {
            ("if", Self::Server) => Self::ServerIf,
            ("if", Self::Auth) => Self::AuthIf,
            ("if", _) => Self::LocationIf,
            ("location", _) => Self::Location,
            _ => Self::LimitExcept,
        }
    }
}

/// Where a directive may stand; `None` if it is not supported.
fn contexts(name: &str) -> Option<&'static [Context]> {
    use Context::*;
    Some(match name {
        "set" | "return" | "break" => &[Server, Location, Auth, ServerIf, LocationIf, AuthIf],
        "rewrite" => &[Server, Location, ServerIf, LocationIf],
        "if" => &[Server, Location, Auth],
        "location" => &[Server, Location],
        "limit_except" | "internal" => &[Location],
        "auth_request_set" => &[Http, Server, Location],
        "allow" | "deny" => &[Http, Server, Location, LimitExcept],
        _ => {
            let anywhere: &[_] = &[Http, Server, Location, LocationIf, Auth];
            return (headers::contexts(name).or_else(|| settings::contexts(name)))
                .or_else(|| content::contexts(name))
                .or_else(|| limits::contexts(name))
                .or_else(|| traces::contexts(name))
                .or_else(|| tuning::is_known(name).then_some(anywhere));
        }
    })
}

fn variable(word: &str) -> Result<Name, String> {
    let name = word.strip_prefix('$').filter(|name| is_free_name(name));
    let name = name.ok_or_else(|| format!("{word:?} is not a variable that a snippet can set"))?;
    Ok(name.to_ascii_lowercase().into())
}

fn answer(words: &[&str], defined: &Variables) -> Result<Statement, String> {
    let (code, text) = match *words {
        [url] if is_url(url) => ("302", Some(url)),
        [code] => (code, None),
        [code, text] => (code, Some(text)),
        _ => return Err(WRONG_COUNT.into()),
    };
    let text = text.map(|text| Template::parse(text, defined)).transpose()?;
    Ok(Statement::Return(status(code, 200..=999).map_err(|invalid| invalid.message)?, text))
}

fn rewrite(
    source: &str,
    target: &str,
    flag: &[&str],
    defined: &Variables,
) -> Result<Statement, String> {
    let target = Rewrite::parse(target, defined)?;
    let flag = match flag {
        ["permanent"] => Flag::Redirect(StatusCode::MOVED_PERMANENTLY),
        ["redirect"] => Flag::Redirect(StatusCode::FOUND),
        [] | ["last" | "break"] if target.is_redirect => Flag::Redirect(StatusCode::FOUND),
        [] => Flag::None,
        ["last"] => Flag::Last,
        ["break"] => Flag::Break,
        _ => return Err("its flag is none of last, break, redirect and permanent".into()),
    };
    Ok(Statement::Rewrite(expression(source, Case::Sensitive)?, target, flag))
}

fn methods(words: &[&str]) -> Result<Vec<Method>, String> {
    let method = |word: &&str| {
        word.to_ascii_uppercase().parse().map_err(|_| format!("{word:?} is not an HTTP method"))
    };
    let mut methods = words.iter().map(method).collect::<Result<Vec<Method>, _>>()?;
    if methods.contains(&Method::GET) {
        methods.push(Method::HEAD);
    }
    if methods.is_empty() { Err(WRONG_COUNT.into()) } else { Ok(methods) }
}
