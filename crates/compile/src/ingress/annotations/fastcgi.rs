//! The annotations for a FastCGI backend such as php-fpm, and the parameters that it always gets.

use std::sync::LazyLock;

use lodesman_objects::Name;
use lodesman_route::{BackendProtocol, Template, policy::fastcgi::Parameter};

use crate::ingress::{
    declaration::{Declaration, annotation, set},
    policy::{Closes, IngressPolicy},
    resolver::{Resolver, Unusable},
    risk::Risk,
    value::*,
};

const INDEX: &str = "fastcgi-index";
const PARAMETERS: &str = "fastcgi-params-configmap";

/// What nginx's stock `fastcgi_params` sends. The proxy fills in `CONTENT_LENGTH` itself.
const STANDARD: [(&str, &str); 19] = [
    ("GATEWAY_INTERFACE", "CGI/1.1"),
    // Applications such as WordPress look for nginx's name before they use paths without
    // `index.php`. This is the version in ingress-nginx 1.15.
    ("SERVER_SOFTWARE", "nginx/1.27.1"),
    ("SERVER_NAME", "$server_name"),
    ("SERVER_ADDR", "$server_addr"),
    ("SERVER_PORT", "$server_port"),
    ("SERVER_PROTOCOL", "$server_protocol"),
    ("REMOTE_ADDR", "$remote_addr"),
    ("REMOTE_PORT", "$remote_port"),
    ("HTTPS", "$https"),
    ("REQUEST_SCHEME", "$scheme"),
    ("REQUEST_METHOD", "$request_method"),
    ("REQUEST_URI", "$request_uri"),
    ("QUERY_STRING", "$query_string"),
    ("DOCUMENT_ROOT", "$document_root"),
    ("DOCUMENT_URI", "$document_uri"),
    ("SCRIPT_NAME", "$fastcgi_script_name"),
    ("CONTENT_TYPE", "$content_type"),
    ("CONTENT_LENGTH", ""),
    ("REDIRECT_STATUS", "200"),
];

pub(super) static ANNOTATIONS: &[Declaration<IngressPolicy>] = &[
    annotation(
        INDEX,
        "",
        "The file name that `$fastcgi_script_name` gains when the path ends in a slash.",
        |policy, text| {
            let name = is_plain(text).then(|| Name::from(text));
            let name = name.ok_or_else(|| expected("a file name such as index.php", text));
            set(&mut policy.fastcgi.index, name)
        },
    )
    .directive("fastcgi_index")
    .risk(Risk::Medium),
    annotation(
        PARAMETERS,
        "",
        "A ConfigMap of further parameters, such as `SCRIPT_FILENAME`. Its values may hold variables.",
        |policy, text| set(&mut policy.fastcgi_parameters, reference(text)),
    )
    .risk(Risk::Medium)
    .guards_route(),
];

/// How ingress-nginx treats this value of `backend-protocol` differently.
pub(super) fn difference(protocol: &str) -> Option<String> {
    let message = "the script gets the `X-Forwarded-*` headers and the `proxy-*` settings of an \
        HTTP backend, where ingress-nginx passes the client's own headers and ignores those settings";
    protocol.trim().eq_ignore_ascii_case("FCGI").then(|| message.into())
}

/// Reads the words of a snippet's `fastcgi_param NAME VALUE [if_not_empty]`.
pub(crate) fn add_parameter(policy: &mut IngressPolicy, words: &str) -> Result<(), Invalid> {
    let (name, value) =
        words.split_once(' ').ok_or_else(|| expected("a name and a value", words))?;
    let optional = value.strip_suffix(" if_not_empty");
    let mut added = parameter(policy, name, optional.unwrap_or(value))?;
    added.is_optional |= optional.is_some();
    policy.fastcgi.parameters.push(added);
    Ok(())
}

/// A snippet's parameters come first, then the standard ones, and then the ConfigMap's. That is
/// ingress-nginx's order, and it decides which of two values for one name a backend uses.
pub(super) fn resolve(policy: &mut IngressPolicy, resolver: &mut Resolver) {
    static PARSED: LazyLock<Vec<Parameter>> = LazyLock::new(|| {
        let parse = |&(name, value): &(&str, &str)| {
            let value = Template::parse(value, &Default::default()).ok()?;
            Some(Parameter { name: name.into(), value, is_optional: name == "HTTPS" })
        };
        STANDARD.iter().filter_map(parse).collect()
    });
    let reference = policy.fastcgi_parameters.clone();
    if policy.protocol != BackendProtocol::Fcgi {
        let given = [(INDEX, policy.fastcgi.index.is_some()), (PARAMETERS, reference.is_some())];
        for (name, _) in given.into_iter().filter(|(_, is_given)| *is_given) {
            resolver.warn_moot(name, "it has no effect without `backend-protocol: FCGI`");
        }
        return;
    }
    policy.sending.needs_length = true;
    policy.fastcgi.parameters.extend_from_slice(&PARSED);
    match reference.map(|reference| from_config_map(policy, &reference, resolver)) {
        None => {}
        Some(Ok(parameters)) => policy.fastcgi.parameters.extend(parameters),
        Some(Err(cause)) => drop(resolver.close(policy, Closes::Route, PARAMETERS, cause)),
    }
}

fn from_config_map(
    policy: &IngressPolicy,
    reference: &str,
    resolver: &mut Resolver,
) -> Result<Vec<Parameter>, Unusable> {
    let map = resolver.config_map(reference)?;
    let read = |(name, value): (&String, &String)| {
        parameter(policy, name, value.trim()).map_err(|Invalid { message, .. }| {
            format!("the ConfigMap {} cannot be used: {name}: {message}", map.key).into()
        })
    };
    map.data.iter().map(read).collect()
}

fn parameter(policy: &IngressPolicy, name: &str, text: &str) -> Result<Parameter, Invalid> {
    if !is_plain(name) {
        return Err(expected("a parameter's name", name));
    }
    if text.contains('\0') {
        return Err(expected("text without NUL", text));
    }
    let value = policy.template(text)?;
    // php-fpm reads these two as lines of php.ini, to which a variable would let a client add.
    if matches!(name, "PHP_VALUE" | "PHP_ADMIN_VALUE") && value.breadth() > 0 {
        return Err(expected("settings without variables", text));
    }
    // As in nginx, an empty value removes a client's header.
    let is_optional = name.starts_with("HTTP_") && text.is_empty();
    Ok(Parameter { name: name.into(), value, is_optional })
}

fn is_plain(name: &str) -> bool {
    let is_fit = |byte: u8| byte.is_ascii_alphanumeric() || matches!(byte, b'.' | b'-' | b'_');
    name.bytes().all(is_fit) && name.bytes().any(|byte| byte != b'.')
}
