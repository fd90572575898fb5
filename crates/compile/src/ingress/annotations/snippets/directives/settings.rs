//! The directives that set one value of a route's policy, as an annotation does: sizes, timeouts,
//! retries, TLS and so on.
//!
//! Each has a parser, the backends that it concerns, and a rule for whether a route inherits it from
//! a `server-snippet` or the `http-snippet`. That depends on what ingress-nginx writes into every
//! `location` by itself, since a level's own value always wins.

use lodesman_route::{BackendProtocol, Offer, Template, policy::timeouts::SetTimeout};

use super::{Context, Effect, WRONG_COUNT, tuning::may_cache_auth_answers};
use crate::ingress::{
    annotations::{ANNOTATIONS, fastcgi, replacements, retries::conditions},
    declaration::{all, set},
    policy::{
        IngressPolicy,
        block::{Block, HasOwn, Setting},
    },
    value::{
        tls::{set_ciphers, set_ciphers_for_clients, set_protocols},
        *,
    },
};

/// ingress-nginx sets these in every location, so a value from an outer level is never inherited.
const OVERRIDDEN: Effect = Effect::NoneInNginx("each route's own setting wins over this one");
/// What `proxy_ignore_headers` may name. Only the first does anything without a cache.
const IGNORABLE: [&str; 9] = [
    "X-Accel-Redirect",
    "X-Accel-Expires",
    "X-Accel-Limit-Rate",
    "X-Accel-Buffering",
    "X-Accel-Charset",
    "Expires",
    "Cache-Control",
    "Set-Cookie",
    "Vary",
];

enum Meaning {
    /// A setting that no route inherits.
    Own(Parser<IngressPolicy>),
    /// A setting that a route inherits, unless its annotations give it one of its own.
    Inherited(Parser<IngressPolicy>, HasOwn),
    /// A setting of the whole host.
    Host(Parser<IngressPolicy>),
    /// A timeout, which an `auth-snippet` may set too.
    Timeout(SetTimeout),
}

const NEVER: HasOwn = |_, _| false;

pub(super) fn contexts(name: &str) -> Option<&'static [Context]> {
    use Context::*;
    Some(match meaning(name)? {
        Meaning::Host(_) => &[Http, Server],
        _ => &[Http, Server, Location, Auth],
    })
}

pub(super) fn read(
    name: &str,
    words: &[&str],
    context: Context,
    policy: &IngressPolicy,
    block: &mut Block,
) -> Result<Effect, String> {
    let mut value = words.join(" ");
    let time = || duration(&value).map_err(|invalid| invalid.message);
    let is_outer = context.is_outer();
    let (parse, has_own) = match meaning(name).filter(|_| !words.is_empty()).ok_or(WRONG_COUNT)? {
        Meaning::Own(_) | Meaning::Timeout(_) if is_outer => return Ok(OVERRIDDEN),
        Meaning::Timeout(set) => {
            block.timeouts.push((set, time()?));
            return Ok(Effect::Applied);
        }
        Meaning::Own(parse) | Meaning::Host(parse) => (parse, NEVER),
        Meaning::Inherited(parse, has_own) => (parse, has_own),
    };
    if name.ends_with("_next_upstream_timeout") {
        value = time()?.as_secs_f64().ceil().to_string();
    } else if name.ends_with("_ssl_name") {
        Template::parse(&value, &policy.variables)?;
    }
    context.check_length(&value)?;
    if is_outer && name == "satisfy" && !value.eq_ignore_ascii_case("all") {
        return Err("only `all` is supported outside a route".into());
    }
    let effect = match parse(&mut policy.clone(), &value) {
        Ok(()) => Effect::Applied,
        Err(remark) if remark.is_applied => Effect::Partly(remark.message),
        Err(invalid) => return Err(invalid.message),
    };
    if context == Context::Auth {
        return in_auth_snippet(name, &value, policy);
    }
    let concerns = backends_of(name);
    block.settings.push(Setting { directive: name.into(), parse, value, concerns, has_own });
    Ok(effect)
}

fn in_auth_snippet(name: &str, value: &str, policy: &IngressPolicy) -> Result<Effect, String> {
    match (name, value) {
        ("proxy_ssl_server_name", "on") => Ok(Effect::Applied),
        ("proxy_ssl_verify", _) => Ok(Effect::None("`lodesman/auth-ssl-verify` decides that")),
        _ if name.starts_with("proxy_ssl_") => Err("it is not supported for an auth server".into()),
        ("proxy_ignore_headers", _) if may_cache_auth_answers(policy) => {
            Err("it could change which answers of the auth server are cached".into())
        }
        _ => Ok(Effect::NoneInNginx("the request to the auth server has no use for it")),
    }
}

/// nginx has a module for each protocol, and reads only the directives of the one that it uses.
fn backends_of(name: &str) -> fn(BackendProtocol) -> bool {
    match name.split_once('_') {
        Some(("grpc", _)) => BackendProtocol::is_grpc,
        Some(("fastcgi", _)) => |protocol| protocol == BackendProtocol::Fcgi,
        Some(("proxy", _)) => |protocol| !protocol.is_grpc(),
        _ => |_| true,
    }
}

fn meaning(name: &str) -> Option<Meaning> {
    let as_annotation = || {
        let equal = all(ANNOTATIONS).find(|each| each.directive == name && !name.is_empty())?;
        Some(match name {
            "client_body_buffer_size" => Meaning::Inherited(equal.parse, |own, global| {
                own.sending.memory != global.sending.memory
            }),
            "fastcgi_index" => {
                Meaning::Inherited(equal.parse, |own, _| own.fastcgi.index.is_some())
            }
            _ => Meaning::Own(equal.parse),
        })
    };
    (of_proxying(name).or_else(|| of_backend_tls(name)))
        .or_else(|| of_clients(name))
        .or_else(as_annotation)
}

fn of_proxying(name: &str) -> Option<Meaning> {
    use Meaning::*;
    let [connect, read, send]: [Parser<IngressPolicy>; 3] = [
        |it, text| set(&mut it.timeouts.connect, duration(text)),
        |it, text| set(&mut it.timeouts.read, duration(text)),
        |it, text| set(&mut it.timeouts.send, duration(text)),
    ];
    Some(match name {
        "proxy_cookie_domain" => Own(replacements::add_cookie_domain),
        "proxy_cookie_path" => Own(replacements::add_cookie_path),
        "fastcgi_param" => Own(fastcgi::add_parameter),
        "proxy_redirect" => Own(replacements::add_redirect),
        "proxy_connect_timeout" => Timeout(|all, time| all.connect = time),
        "proxy_read_timeout" => Timeout(|all, time| all.read = time),
        "proxy_send_timeout" => Timeout(|all, time| all.send = time),
        "grpc_connect_timeout" => Own(connect),
        "grpc_read_timeout" => Own(read),
        "grpc_send_timeout" => Own(send),
        "fastcgi_connect_timeout" => Inherited(connect, NEVER),
        "fastcgi_read_timeout" => Inherited(read, NEVER),
        "fastcgi_send_timeout" => Inherited(send, NEVER),
        // The annotation's line stands in the same block, and nginx adds the two lists together.
        "proxy_next_upstream" => Own(|it, text| {
            let both = it.retries.on.together_with(conditions(text)?);
            set(&mut it.retries.on, Ok(both))
        }),
        "grpc_next_upstream" | "fastcgi_next_upstream" => {
            Inherited(|it, text| set(&mut it.retries.on, conditions(text)), NEVER)
        }
        "grpc_next_upstream_tries" | "fastcgi_next_upstream_tries" => {
            Inherited(|it, text| set(&mut it.retries.tries, count(text)), NEVER)
        }
        "grpc_next_upstream_timeout" | "fastcgi_next_upstream_timeout" => {
            Inherited(|it, text| set(&mut it.retries.time_limit, seconds(text)), NEVER)
        }
        "proxy_intercept_errors" => Inherited(intercept_errors, |own, _| {
            !own.error_pages.statuses.is_empty() && !own.error_pages.spares_backends
        }),
        "grpc_intercept_errors" | "fastcgi_intercept_errors" => Inherited(intercept_errors, NEVER),
        "proxy_ignore_headers" | "grpc_ignore_headers" => Inherited(ignore_headers, NEVER),
        _ => return None,
    })
}

fn of_backend_tls(name: &str) -> Option<Meaning> {
    // With `proxy-ssl-secret`, ingress-nginx writes most of the `proxy_` forms into the location.
    let (option, has_own): (_, HasOwn) = match name.split_once("_ssl_")? {
        ("proxy", "name") => {
            ("name", |own, _| own.backend_tls.secret.is_some() && own.backend_tls.name.is_some())
        }
        ("proxy", option) => (option, |own, _| own.backend_tls.secret.is_some()),
        ("grpc", option) => (option, NEVER),
        _ => return None,
    };
    let parse: Parser<IngressPolicy> = match option {
        // The variables are checked where the directive stands. A route that inherits it may belong
        // to another Ingress, which does not know them.
        "name" => |it, text| {
            let name = Template::parse_leniently(one_word(text)?, &it.variables)?;
            set(&mut it.backend_handshake.name, Ok(name))
        },
        "server_name" => |it, text| set(&mut it.backend_handshake.sends_name, switch(text)),
        "protocols" => {
            |it, text| set_protocols(it.backend_handshake.versions.insert(Offer::default()), text)
        }
        "ciphers" => {
            |it, text| set_ciphers(it.backend_handshake.ciphers.insert(Offer::default()), text)
        }
        "verify" => |it, text| match switch(text)? {
            true => Err("it needs a file; use the `proxy-ssl-*` annotations".to_owned().into()),
            // An annotation that asks for verification is a guard, and stays in force.
            false => {
                it.backend_tls.verifies.get_or_insert(false);
                Ok(())
            }
        },
        _ => return None,
    };
    Some(Meaning::Inherited(parse, has_own))
}

fn of_clients(name: &str) -> Option<Meaning> {
    use Meaning::*;
    Some(match name {
        "client_body_timeout" => {
            Inherited(|it, text| set(&mut it.timeouts.client_body, duration(text)), NEVER)
        }
        "limit_rate" => Inherited(
            |it, text| set(&mut it.limits.pace.bytes_per_second, bytes(text)),
            |own, _| own.limits.pace.bytes_per_second != 0,
        ),
        "limit_rate_after" => Inherited(
            |it, text| set(&mut it.limits.pace.free_bytes, bytes(text)),
            |own, _| own.limits.pace.free_bytes != 0,
        ),
        "absolute_redirect" => Inherited(
            |it, text| set(&mut it.redirects.are_relative, switch(text).map(|is_on| !is_on)),
            |own, global| own.redirects.are_relative && !global.redirects.are_relative,
        ),
        // No route inherits these two, but the host's own rules and locations follow them.
        "port_in_redirect" => {
            Inherited(|it, text| set(&mut it.redirects.name_the_port, switch(text)), |_, _| true)
        }
        "satisfy" => Inherited(satisfy, |_, _| true),
        "underscores_in_headers" => {
            Host(|it, text| set(&mut it.headers.allows_underscores, switch(text)))
        }
        "ignore_invalid_headers" => {
            Host(|it, text| set(&mut it.headers.allows_odd_names, switch(text).map(|is_on| !is_on)))
        }
        "ssl_ciphers" => Host(|it, text| set_ciphers_for_clients(&mut it.handshake.offer, text)),
        "ssl_prefer_server_ciphers" => {
            Host(|it, text| set(&mut it.handshake.prefers_own_ciphers, switch(text)))
        }
        "ssl_protocols" => Host(client_protocols),
        _ => return None,
    })
}

fn bytes(text: &str) -> Result<u64, Invalid> {
    Ok(size_limit(text)?.unwrap_or(0))
}

fn intercept_errors(policy: &mut IngressPolicy, text: &str) -> Result<(), Invalid> {
    set(&mut policy.error_pages.spares_backends, switch(text).map(|is_on| !is_on))
}

fn ignore_headers(policy: &mut IngressPolicy, text: &str) -> Result<(), Invalid> {
    let choices = IGNORABLE.map(|name| (name, name == IGNORABLE[0]));
    for word in text.split(' ') {
        policy.headers.ignores_internal_redirects |= one_of(word, &choices)?;
    }
    Ok(())
}

fn satisfy(policy: &mut IngressPolicy, text: &str) -> Result<(), Invalid> {
    policy.access.satisfies_any = one_of(text, &[("all", false), ("any", true)])?;
    if policy.access.satisfies_any {
        policy.add_guard("satisfy any");
    }
    Ok(())
}

/// A host can do without TLS 1.2, which may be meant as a guard. It cannot do without TLS 1.3.
fn client_protocols(policy: &mut IngressPolicy, text: &str) -> Result<(), Invalid> {
    let offer = &mut policy.handshake.offer;
    set_protocols(offer, text)?;
    let message = match (offer.lacks_tls12, offer.lacks_tls13) {
        (true, _) => "clients need TLS 1.3, where nginx goes by its default server's versions",
        (_, true) => "only the key `ssl-protocols` can turn TLS 1.3 off",
        _ => return Ok(()),
    };
    Err(remark(message.into()))
}
