//! Works out which Ingresses a part of the ConfigMap's `http-snippet` would affect, when that part
//! is not honoured.

use lodesman_objects::{Diagnostic, Reason};

use crate::ingress::{
    annotations::snippets::syntax::{Directive, parse_http},
    catalog::Reach,
};

/// The variables from which ingress-nginx makes every backend's headers, and that a snippet can
/// define anew.
const SENT_TO_BACKENDS: [&str; 4] =
    ["$connection_upgrade", "$forwarded_for_proxy_protocol", "$full_x_forwarded_for", "$req_id"];

/// The reach of the directive that `diagnostic` is about. Unless the names are empty, it covers only
/// the Ingresses that get requests for one of them.
pub(super) fn reach(text: &str, diagnostic: &Diagnostic) -> (Reach, Vec<String>) {
    let directives = parse_http(text).unwrap_or_default();
    let around = diagnostic.within.and_then(|at| directives.iter().rfind(|it| it.position <= at));
    let defined = around.and_then(defined_variable);
    let reach = match around.map(|directive| (&*directive.name, directive)) {
        _ if defined.as_deref().is_some_and(|name| SENT_TO_BACKENDS.contains(&name)) => Reach::All,
        // A declaration does nothing by itself, and an Ingress that uses it gets an error of its own.
        _ if diagnostic.reason != Reason::NotHonoured => Reach::Nothing,
        _ if defined.as_deref() == Some("$loggable") => Reach::Nothing,
        Some(("server", server)) => return reach_of_server(server),
        Some(("access_log" | "error_log" | "open_log_file_cache", _)) => Reach::Nothing,
        Some((name, _)) if name.starts_with("ssl_") => Reach::Https,
        Some((name, _)) if name.starts_with("grpc_") => Reach::Grpc,
        _ => Reach::All,
    };
    (reach, Vec::new())
}

fn defined_variable(directive: &Directive) -> Option<String> {
    let name = match &*directive.name {
        "map" | "geo" | "split_clients" => directive.words.last(),
        "js_set" | "js_var" => directive.words.first(),
        _ => None,
    };
    name.map(|name| name.to_ascii_lowercase())
}

fn reach_of_server(server: &Directive) -> (Reach, Vec<String>) {
    let inner = server.block.as_deref().unwrap_or_default();
    let named = |name: &'static str| inner.iter().filter(move |it| it.name == name);
    let is_shared = |address: &String| matches!(address.rsplit(':').next(), Some("80" | "443"));
    let shares_port = named("listen").any(|listen| listen.words.first().is_some_and(is_shared));
    // A server on a port of its own, such as a status page, is no way to an Ingress unless it sends
    // its requests on.
    if !shares_port && !sends_on(inner) {
        return (Reach::Nothing, Vec::new());
    }
    let names: Vec<_> = named("server_name").flat_map(|it| it.words.clone()).collect();
    let is_plain =
        |name: &String| name.contains('.') && !name.starts_with('.') && !name.contains(['*', '~']);
    // On a port of its own, a server may also get the requests for any other name.
    let is_limited = shares_port && names.iter().all(is_plain);
    (Reach::All, if is_limited { names } else { Vec::new() })
}

fn sends_on(directives: &[Directive]) -> bool {
    directives.iter().any(|directive| {
        let is_redirect = directive.name == "return"
            && directive.words.first().is_some_and(|code| !code.starts_with(['2', '4', '5']));
        is_redirect
            || directive.name == "rewrite"
            || directive.name.ends_with("_pass")
            || directive.block.as_deref().is_some_and(sends_on)
    })
}
