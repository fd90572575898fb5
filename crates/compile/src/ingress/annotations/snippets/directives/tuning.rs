//! The directives that change nothing here: they tune a part of nginx that Lodesman does not have,
//! or ask for what it does anyway. Their arguments are checked all the same.

use self::{Stance::*, Takes::*};
use super::{Context, Effect, WRONG_COUNT};
use crate::ingress::{
    policy::IngressPolicy,
    value::{Invalid, count, duration, one_of, size_limit, switch},
};

/// The arguments of a directive.
#[derive(Clone, Copy)]
enum Takes {
    Switch,
    Size,
    Time,
    Count,
    /// A number and a size.
    Buffers,
    /// A time, and perhaps a second one.
    Times,
    /// Statuses or `any`, and then a time.
    Lifetime,
    OneOf(&'static str),
    SomeOf(&'static str),
    /// Any text, in at most this many words.
    Words(usize),
}

/// What becomes of a directive whose arguments are valid.
#[derive(Clone, Copy)]
enum Stance {
    Quiet,
    /// Clients or operators may notice that it has no effect, for this reason.
    Warn(&'static str),
    /// The first text is the value that restates what we do. Any other gets the warning.
    WarnUnless(&'static str, &'static str),
    /// This value restates what we do. Any other asks for something that we lack, and is an error.
    Only(&'static str),
}

const MANY: usize = usize::MAX;
const SAME_FOR_ALL: &str = "it is the same for all hosts";
const LEVELS: &str = "info notice warn error";
const STALE: &str = "error timeout invalid_header updating http_500 http_502 http_503 http_504 \
    http_403 http_404 http_429 off";

/// Each row starts with the names of its directives.
static DIRECTIVES: &[(&str, Takes, Stance)] = &[
    // Buffers, tables and temporary files.
    (
        "proxy_busy_buffers_size proxy_max_temp_file_size \
         proxy_temp_file_write_size grpc_buffer_size fastcgi_buffer_size fastcgi_busy_buffers_size \
         fastcgi_max_temp_file_size fastcgi_temp_file_write_size client_header_buffer_size \
         connection_pool_size request_pool_size subrequest_output_buffer_size postpone_output \
         gzip_window brotli_window gzip_hash postpone_gzipping ssl_buffer_size",
        Size,
        Quiet,
    ),
    (
        "proxy_buffers fastcgi_buffers output_buffers gzip_buffers gunzip_buffers brotli_buffers",
        Buffers,
        Quiet,
    ),
    (
        "proxy_buffering fastcgi_buffering client_body_in_single_buffer gzip_no_buffer",
        Switch,
        Quiet,
    ),
    (
        "proxy_headers_hash_max_size proxy_headers_hash_bucket_size types_hash_max_size \
         types_hash_bucket_size variables_hash_max_size variables_hash_bucket_size \
         server_names_hash_max_size server_names_hash_bucket_size map_hash_max_size \
         map_hash_bucket_size",
        Count,
        Quiet,
    ),
    ("client_body_temp_path proxy_temp_path", Words(4), Quiet),
    ("client_body_in_file_only", OneOf("on clean off"), Quiet),
    // Sockets and framing.
    (
        "tcp_nodelay tcp_nopush reset_timedout_connection proxy_socket_keepalive \
         grpc_socket_keepalive fastcgi_socket_keepalive fastcgi_keep_conn \
         chunked_transfer_encoding msie_padding",
        Switch,
        Quiet,
    ),
    ("send_lowat proxy_send_lowat", Size, Quiet),
    ("lingering_close", OneOf("on off always"), Quiet),
    ("lingering_time lingering_timeout resolver_timeout", Time, Quiet),
    ("keepalive_disable", SomeOf("none msie6 safari"), Quiet),
    ("keepalive_timeout", Times, Warn(SAME_FOR_ALL)),
    ("keepalive_time client_header_timeout send_timeout", Time, Warn(SAME_FOR_ALL)),
    ("keepalive_requests", Count, Warn(SAME_FOR_ALL)),
    ("large_client_header_buffers", Buffers, Warn(SAME_FOR_ALL)),
    (
        "proxy_ignore_client_abort",
        Switch,
        WarnUnless("off", "a request ends when its client leaves"),
    ),
    ("resolver", Words(MANY), Warn("names are looked up as the controller's pod is set up to")),
    // HTTP/2. nginx itself ignores the obsolete ones among these, such as those for pushing.
    (
        "http2_max_field_size http2_max_header_size http2_chunk_size http2_body_preread_size \
         http2_recv_buffer_size http2_pool_size",
        Size,
        Quiet,
    ),
    (
        "http2_max_concurrent_streams http2_max_concurrent_pushes http2_max_requests \
         http2_streams_index_size",
        Count,
        Quiet,
    ),
    ("http2_idle_timeout http2_recv_timeout", Time, Quiet),
    ("http2_push_preload", Switch, Quiet),
    ("http2_push", Words(1), Quiet),
    // TLS. Without DHE ciphers, nothing reads the file of `ssl_dhparam`.
    (
        "ssl_session_tickets ssl_early_data ssl_stapling_verify proxy_ssl_session_reuse \
         grpc_ssl_session_reuse",
        Switch,
        Quiet,
    ),
    ("ssl_session_cache", Words(2), Quiet),
    ("ssl_session_timeout", Time, Quiet),
    ("ssl_dhparam", Words(1), Quiet),
    ("proxy_ssl_verify_depth grpc_ssl_verify_depth", Count, Quiet),
    ("ssl_ecdh_curve", Words(1), WarnUnless("auto", SAME_FOR_ALL)),
    ("ssl_stapling", Switch, WarnUnless("off", "no OCSP response is stapled")),
    // Logs. `server_tokens off` only takes the version out of `Server`, and we never send one.
    ("log_not_found log_subrequest rewrite_log uninitialized_variable_warn", Switch, Quiet),
    ("limit_conn_log_level limit_req_log_level", OneOf(LEVELS), Quiet),
    ("open_log_file_cache", Words(4), Quiet),
    ("error_log", Words(MANY), Warn("errors go to standard error")),
    ("server_tokens", OneOf("on off build"), WarnUnless("off", SAME_FOR_ALL)),
    // These concern only files and cached responses, and nginx leaves a backend's responses alone.
    (
        "sendfile aio_write etag autoindex open_file_cache_errors open_file_cache_events",
        Switch,
        Quiet,
    ),
    ("sendfile_max_chunk read_ahead directio_alignment", Size, Quiet),
    ("aio directio", Words(1), Quiet),
    ("open_file_cache disable_symlinks", Words(2), Quiet),
    ("open_file_cache_valid", Time, Quiet),
    ("open_file_cache_min_uses max_ranges", Count, Quiet),
    ("if_modified_since", OneOf("off exact before"), Quiet),
    ("gzip_static brotli_static", OneOf("on off always"), Quiet),
    ("index", Words(MANY), Quiet),
    // These only adjust `proxy_cache`, `sub_filter` or `error_page`, which a snippet cannot turn on.
    ("proxy_cache_bypass proxy_no_cache", Words(MANY), Quiet),
    ("proxy_cache_key", Words(1), Quiet),
    ("proxy_cache_valid", Lifetime, Quiet),
    ("proxy_cache_use_stale", SomeOf(STALE), Quiet),
    ("proxy_cache_methods", SomeOf("GET HEAD POST"), Quiet),
    ("proxy_cache_min_uses", Count, Quiet),
    ("proxy_cache_max_range_offset", Size, Quiet),
    ("proxy_cache_lock_age proxy_cache_lock_timeout", Time, Quiet),
    (
        "proxy_cache_lock proxy_cache_revalidate proxy_cache_background_update \
         proxy_cache_convert_head sub_filter_once sub_filter_last_modified",
        Switch,
        Quiet,
    ),
    ("sub_filter_types", Words(MANY), Quiet),
    // Features that we lack, turned off. A guard that an annotation sets stays in force.
    (
        "proxy_cache proxy_store proxy_bind grpc_bind proxy_force_ranges proxy_pass_trailers \
         gunzip ssi mirror msie_refresh server_name_in_redirect override_charset source_charset \
         recursive_error_pages auth_basic auth_request modsecurity ssl_verify_client \
         ssl_reject_handshake",
        Words(MANY),
        Only("off"),
    ),
    ("proxy_pass_request_headers proxy_pass_request_body merge_slashes http2", Switch, Only("on")),
    ("proxy_limit_rate", Size, Only("0")),
];

pub(super) fn is_known(name: &str) -> bool {
    row(name).is_some()
}

pub(super) fn read(
    name: &str,
    words: &[&str],
    context: Context,
    policy: &IngressPolicy,
) -> Result<Effect, String> {
    let (takes, mut stance) = row(name).ok_or(WRONG_COUNT)?;
    takes.check(words).map_err(|invalid| invalid.message)?;
    if matches!(context, Context::Auth | Context::AuthIf) {
        if name.contains("cache") && may_cache_auth_answers(policy) {
            return Err("it could change which answers of the auth server are cached".into());
        }
        if name == "proxy_pass_request_body" {
            stance = Only("off");
        }
    }
    let is = |value: &str| matches!(words, [word] if word.eq_ignore_ascii_case(value));
    match stance {
        Quiet => Ok(Effect::Applied),
        WarnUnless(value, _) | Only(value) if is(value) => Ok(Effect::Applied),
        Warn(reason) | WarnUnless(_, reason) => Ok(Effect::None(reason)),
        Only(value) => Err(format!("only `{value}` is supported")),
    }
}

/// The ConfigMap's auth snippet is read without its other keys, so there we cannot tell.
pub(super) fn may_cache_auth_answers(policy: &IngressPolicy) -> bool {
    policy.external_auth.cache_key.is_some() || !policy.external_auth.is_on()
}

fn row(name: &str) -> Option<(Takes, Stance)> {
    let row = DIRECTIVES.iter().find(|(names, ..)| names.split(' ').any(|each| each == name))?;
    Some((row.1, row.2))
}

impl Takes {
    fn check(self, words: &[&str]) -> Result<(), Invalid> {
        let choose = |word: &str, choices: &str| {
            one_of(word, &choices.split(' ').map(|choice| (choice, ())).collect::<Vec<_>>())
        };
        match (self, words) {
            (Switch, [word]) => switch(word).map(drop),
            (Size, [word]) => size_limit(word).map(drop),
            (Count, [word]) => count(word).map(drop),
            (Time | Times, [word]) => duration(word).map(drop),
            (Times, [first, second]) => duration(first).and(duration(second)).map(drop),
            (Buffers, [number, size]) => count(number).and(size_limit(size)).map(drop),
            (Lifetime, [statuses @ .., time]) => {
                let mut codes = statuses.iter().filter(|status| **status != "any");
                codes.try_for_each(|code| count(code).map(drop)).and(duration(time)).map(drop)
            }
            (OneOf(choices), [word]) => choose(word, choices),
            (SomeOf(choices), [_, ..]) => words.iter().try_for_each(|word| choose(word, choices)),
            (Words(most), [_, ..]) if words.len() <= most => Ok(()),
            _ => Err(WRONG_COUNT.to_owned().into()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_directive_has_one_row() {
        let names: Vec<_> = DIRECTIVES.iter().flat_map(|(names, ..)| names.split(' ')).collect();
        for (index, name) in names.iter().enumerate() {
            assert!(!name.is_empty() && !names[..index].contains(name), "{name:?}");
        }
    }
}
