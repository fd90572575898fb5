//! Reads a `server` block of the `http-snippet`.
//!
//! Beside `listen` and `server_name`, it may hold what a `server-snippet` may. Such a block has no
//! backend, so it can only redirect, answer or refuse.

use lodesman_route::{
    Template,
    hash::identity,
    pattern::{Case, Pattern},
    policy::script::{IfCondition, IfTest, Statement},
    template::{group_names, map::TextKeys},
};

use super::{Finding, KEY, Kind};
use crate::ingress::{
    annotations::snippets::{
        SnippetError,
        directives::{Context, compile_directives},
        syntax::Directive,
        variables_set_by,
    },
    policy::{IngressPolicy, block::Block},
    settings::servers::{Listen, SnippetServer},
};

/// Where nginx listens if it is not told, when it does not run as root.
const DEFAULT_PORT: u16 = 8000;
const EXPRESSION_LIMIT: usize = 64;

/// The options of `listen` that only tune the socket, or ask for what every port has.
const TUNING: &str = "
    backlog bind deferred fastopen http2 ipv6only rcvbuf reuseport sndbuf so_keepalive";

/// A server that cannot be honoured comes back without rules, and is reported in `findings`.
pub(super) fn read(
    directive: Directive,
    policy: &IngressPolicy,
    findings: &mut Vec<Finding>,
) -> SnippetServer {
    let (mut server, mut rules, mut fault) = (SnippetServer::default(), Vec::new(), None);
    let mut remarks = Vec::new();
    for inner in directive.block.unwrap_or_default() {
        let read = match (&*inner.name, &inner.words[..]) {
            ("listen", [address, options @ ..]) => {
                listen(address, options).map(|listen| server.listens.push(listen))
            }
            ("server_name", names) => names.iter().try_for_each(|it| add_name(&mut server, it)),
            // The first is how ingress-nginx picks an Ingress's certificate, as we always do. The
            // second only keeps its log format from reading a variable that has no value.
            ("ssl_certificate_by_lua_block" | "ssl_certificate_by_lua_file", _) => Ok(()),
            ("set", [name, _]) if name == "$proxy_upstream_name" => Ok(()),
            ("ssl_certificate" | "ssl_certificate_key", _) => {
                let cause = "the certificate is an Ingress's for the name, or else the default one";
                remarks.push(Finding::about(&inner, Kind::Unsupported, cause));
                Ok(())
            }
            _ => {
                rules.push(inner);
                continue;
            }
        };
        if let Err(cause) = read {
            fault.get_or_insert(Finding::about(&inner, Kind::Unsupported, &cause).fault);
        }
    }
    if server.listens.is_empty() && fault.is_none() {
        server.listens.push(Listen { port: DEFAULT_PORT, ..Listen::default() });
    }
    let id = identity((KEY, directive.position));
    match fault.map_or_else(|| compile(&server, &rules, policy, id, &mut remarks), Err) {
        Ok(block) => {
            server.block = Some(block);
            findings.append(&mut remarks);
        }
        Err(SnippetError { position, message }) => {
            let message = format!("this `server` is not served: {message}");
            let fault = SnippetError { position, message };
            findings.push(Finding { fault, kind: Kind::Unsupported });
        }
    }
    server
}

fn compile(
    server: &SnippetServer,
    rules: &[Directive],
    policy: &IngressPolicy,
    id: u64,
    findings: &mut Vec<Finding>,
) -> Result<Block, SnippetError> {
    let mut policy = policy.clone();
    policy.variables.extend(variables_set_by(rules));
    for expression in &server.expressions {
        policy.variables.extend(group_names(&expression.to_string()));
    }
    let (mut block, remarks) = compile_directives(rules, Context::Server, &policy, id)?;
    findings.extend(remarks.into_iter().map(Finding::from));
    // The groups of the expression that matches the host are variables of the rules. Searching the
    // expressions again, until one matches, sets them.
    let host = Template::parse_leniently("$host", &policy.variables).unwrap_or_default();
    let searches = server.expressions.iter().rev().fold(Vec::new(), |otherwise, expression| {
        let test = IfTest::Matches(expression.clone());
        let condition = IfCondition { subject: host.clone(), test, is_negated: true };
        vec![Statement::If(Box::new(condition), otherwise, None)]
    });
    block.script.splice(..0, searches);
    Ok(block)
}

fn add_name(server: &mut SnippetServer, name: &str) -> Result<(), String> {
    match name.strip_prefix('~') {
        Some(_) if server.expressions.len() == EXPRESSION_LIMIT => {
            return Err(format!("a server may have {EXPRESSION_LIMIT} expressions as names"));
        }
        Some(source) => server.expressions.push(
            Pattern::new(source, Case::Insensitive)
                .map_err(|cause| format!("the regular expression is invalid: {cause}"))?,
        ),
        None => {
            TextKeys::of_hostnames().insert(name, 0)?;
            server.names.push(name.into());
        }
    }
    Ok(())
}

fn listen(address: &str, options: &[String]) -> Result<Listen, String> {
    let port = match ["*", "0.0.0.0", "[::]"].iter().find_map(|all| address.strip_prefix(all)) {
        Some("") => Some("80"),
        Some(rest) => rest.strip_prefix(':'),
        None => Some(address),
    };
    // Opening the port on all addresses would expose what was meant for one, such as loopback.
    let port = (port.and_then(|port| port.parse().ok()).filter(|port| *port != 0))
        .ok_or_else(|| format!("expected a port on all addresses, found {address:?}"))?;
    let mut listen = Listen { port, ..Listen::default() };
    for option in options {
        match option.split('=').next().unwrap_or_default() {
            "default_server" | "default" => listen.is_default = true,
            "ssl" => listen.is_secure = true,
            "proxy_protocol" => listen.expects_proxy_header = true,
            name if TUNING.split_whitespace().any(|each| each == name) => {}
            _ => return Err(format!("{option:?} is not supported")),
        }
    }
    Ok(listen)
}
