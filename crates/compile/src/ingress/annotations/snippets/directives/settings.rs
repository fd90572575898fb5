//! The directives for sizes, timeouts, buffering and logging. Most mean the same as an annotation.

use lodesman_route::policy::timeouts::SetTimeout;

use super::{Context, Effect, WRONG_COUNT};
use crate::ingress::{
    annotations::{ANNOTATIONS, replacements},
    declaration::all,
    policy::{IngressPolicy, block::Block},
    value::{Parser, duration},
};

/// ingress-nginx sets these in every location, so a value in a `server-snippet` is never inherited.
const OVERRIDDEN: Effect =
    Effect::NoneInNginx("each route's own setting wins over a server-snippet's");

enum Meaning {
    Setting(Parser<IngressPolicy>),
    Timeout(SetTimeout),
    ClientBodyTimeout,
    AccessLog,
    /// The directive is accepted without a warning, because it asks for nothing that we lack.
    Moot,
    NoEffect(&'static str),
}

pub(super) fn contexts(name: &str) -> Option<&'static [Context]> {
    use Context::*;
    Some(match meaning(name)? {
        Meaning::AccessLog | Meaning::Moot => &[Server, Location, LocationIf, Auth],
        _ => &[Server, Location, Auth],
    })
}

pub(super) fn read(
    name: &str,
    words: &[&str],
    context: Context,
    policy: &IngressPolicy,
    block: &mut Block,
) -> Result<Effect, String> {
    let value = words.join(" ");
    let time = || duration(&value).map_err(|invalid| invalid.message);
    match meaning(name).filter(|_| !words.is_empty()).ok_or(WRONG_COUNT)? {
        Meaning::Setting(_) | Meaning::Timeout(_) if context == Context::Server => {
            return Ok(OVERRIDDEN);
        }
        Meaning::Setting(_) if context == Context::Auth => {
            return Ok(Effect::NoneInNginx(
                "the request to the auth server has no body, and is sent once",
            ));
        }
        Meaning::Setting(parse) => {
            let value = match name {
                "proxy_next_upstream_timeout" => time()?.as_secs_f64().ceil().to_string(),
                _ => value,
            };
            parse(&mut policy.clone(), &value).map_err(|invalid| invalid.message)?;
            block.settings.push((parse, value));
        }
        Meaning::Timeout(set) => block.timeouts.push((set, time()?)),
        Meaning::ClientBodyTimeout => {
            block.timeouts.push((|timeouts, time| timeouts.client_body = Some(time), time()?));
        }
        Meaning::AccessLog if value == "off" => block.response.logs = Some(false),
        Meaning::AccessLog => {
            block.response.logs = Some(true);
            return Ok(Effect::None("the log has one format, and goes to standard output"));
        }
        Meaning::Moot => {}
        // `server_tokens off` only removes the version from `Server`, and we never send one.
        Meaning::NoEffect(_) if name == "server_tokens" && value == "off" => {}
        Meaning::NoEffect(reason) => return Ok(Effect::None(reason)),
    }
    Ok(Effect::Applied)
}

fn meaning(name: &str) -> Option<Meaning> {
    use Meaning::*;
    if let Some(equal) = all(ANNOTATIONS).find(|each| each.directive == name && !name.is_empty()) {
        return Some(Setting(equal.parse));
    }
    Some(match name {
        "proxy_cookie_domain" => Setting(replacements::add_cookie_domain),
        "proxy_cookie_path" => Setting(replacements::add_cookie_path),
        "proxy_redirect" => Setting(replacements::add_redirect),
        "proxy_connect_timeout" | "grpc_connect_timeout" => Timeout(|all, time| all.connect = time),
        "proxy_read_timeout" | "grpc_read_timeout" => Timeout(|all, time| all.read = time),
        "proxy_send_timeout" | "grpc_send_timeout" => Timeout(|all, time| all.send = time),
        "client_body_timeout" => ClientBodyTimeout,
        "access_log" => AccessLog,
        "log_not_found" | "log_subrequest" | "rewrite_log" => Moot,
        "proxy_buffering"
        | "proxy_buffer_size"
        | "proxy_buffers"
        | "proxy_busy_buffers_size"
        | "proxy_max_temp_file_size"
        | "proxy_temp_file_write_size"
        | "proxy_headers_hash_max_size"
        | "proxy_headers_hash_bucket_size"
        | "grpc_buffer_size"
        | "http2_max_field_size"
        | "http2_max_header_size"
        | "client_header_buffer_size" => Moot,
        "error_log" => NoEffect("errors go to standard error"),
        "server_tokens"
        | "keepalive_timeout"
        | "keepalive_requests"
        | "keepalive_time"
        | "large_client_header_buffers"
        | "client_header_timeout"
        | "send_timeout" => NoEffect("it is the same for all hosts"),
        _ => return None,
    })
}
