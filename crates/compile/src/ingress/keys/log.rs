//! The ConfigMap keys for the access log and the error log.

mod format;

use lodesman_route::{
    Escape, Template,
    pattern::Case,
    settings::{
        blocks::BlockedValue,
        log::{Log, LogLevel},
        stream_log::StreamLog,
    },
};

use self::format::{Format, strings};
use crate::ingress::{
    declaration::{Declaration, key, set},
    settings::IngressSettings,
    value::*,
};

pub(super) static KEYS: &[Declaration<IngressSettings>] = &[
    key("disable-access-log", "false", "Turns the access log off.", |settings, text| {
        set(&mut settings.log.is_disabled, boolean(text))
    }),
    key(
        "disable-http-access-log",
        "false",
        "Turns the access log off for HTTP requests.",
        |settings, text| set(&mut settings.log.omits_requests, boolean(text)),
    ),
    key(
        "disable-stream-access-log",
        "false",
        "Turns the access log off for TCP and UDP sessions, and for TLS connections that are relayed.",
        |settings, text| set(&mut settings.stream_log.is_disabled, boolean(text)),
    ),
    key(
        "enable-access-log-for-default-backend",
        "false",
        "Also logs the requests that no Ingress claims.",
        |settings, text| set(&mut settings.log.has_unclaimed, boolean(text)),
    ),
    key(
        "log-format-upstream",
        "$remote_addr - $remote_user [$time_local] \"$request\" $status $body_bytes_sent \
         \"$http_referer\" \"$http_user_agent\" $request_length $request_time \
         [$proxy_upstream_name] [$proxy_alternative_upstream_name] $upstream_addr \
         $upstream_response_length $upstream_response_time $upstream_status $req_id",
        "The [format](observability.md#access-log) of a line in the access log.",
        set_format,
    ),
    key(
        "log-format-stream",
        "[$remote_addr] [$time_local] $protocol $status $bytes_sent $bytes_received $session_time",
        "The [format](observability.md#tcp-udp-and-tls-sessions) of a session's line in the access log.",
        |settings, text| set_stream_format(&mut settings.stream_log, text),
    ),
    key(
        "log-format-escape-json",
        "false",
        "Escapes the log's values for use in JSON strings.",
        |settings, text| set(&mut settings.log.escapes_json, boolean(text)),
    ),
    key(
        "log-format-escape-none",
        "false",
        "Escapes only control characters in the log's values.",
        |settings, text| set(&mut settings.log.escapes_nothing, boolean(text)),
    ),
    key(
        "skip-access-log-urls",
        "",
        "The request URLs (path and query) that are not logged, separated by commas. Each is a whole URL in any case, `~EXPRESSION` or `~*EXPRESSION`.",
        |settings, text| set_skipped(&mut settings.log, text),
    ),
    key(
        "error-log-level",
        "notice",
        "The [least severe](observability.md#the-level-of-the-error-log) of the messages about traffic that are logged.",
        |settings, text| set(&mut settings.log.level, one_of(text, &LEVELS)),
    ),
];

/// nginx's levels. To nginx a backend that fails is an error, and to us it is a warning. So `error`
/// has to keep our warnings, or it would hide what operators set it to see.
const LEVELS: [(&str, LogLevel); 8] = [
    ("debug", LogLevel::Debug),
    ("info", LogLevel::Info),
    ("notice", LogLevel::Info),
    ("warn", LogLevel::Warn),
    ("error", LogLevel::Warn),
    ("crit", LogLevel::Error),
    ("alert", LogLevel::Error),
    ("emerg", LogLevel::Error),
];

fn set_format(settings: &mut IngressSettings, text: &str) -> Result<(), Invalid> {
    let Format { text, escape, fault } = Format::read(text)?;
    let format = Template::parse_leniently(&text, &settings.policy.variables)?;
    let log = &mut settings.log;
    let unknown: Vec<_> = format.custom_variables().map(|name| format!("`${name}`")).collect();
    (log.reads_response, log.format, log.format_escape) = (format.reads_response(), format, escape);
    let unknown = (!unknown.is_empty())
        .then(|| format!("only a snippet can give a value to {}", unknown.join(", ")));
    warn_of(fault.into_iter().chain(unknown).collect())
}

fn set_stream_format(log: &mut StreamLog, text: &str) -> Result<(), Invalid> {
    let Format { text, escape, fault } = Format::read(text)?;
    log.set_format(&text)?;
    log.leaves_gaps_empty = escape != Escape::Log;
    let unknown = log.unknown_variables().map(|name| format!("`${}`", name.escape_debug()));
    let unknown = unknown.map(|name| format!("a session has no value for {name}"));
    warn_of(fault.into_iter().chain(unknown).collect())
}

/// ingress-nginx pastes each entry into a `map`, so nginx takes off its quotes and escapes.
fn set_skipped(log: &mut Log, text: &str) -> Result<(), Invalid> {
    let (mut skipped, mut faults) = (Vec::new(), Vec::new());
    for entry in list(text) {
        let word = match strings(entry).as_deref() {
            Some([word]) => word.clone(),
            _ => {
                faults.push(format!("{entry:?} is not one word to nginx, and is taken as written"));
                entry.to_owned()
            }
        };
        skipped.push(match marked_pattern(&word, Case::Sensitive) {
            Some(pattern) => BlockedValue::Pattern(pattern?),
            None => BlockedValue::Whole(word.strip_prefix('\\').unwrap_or(&word).into()),
        });
    }
    log.skipped = skipped;
    warn_of(faults)
}

fn warn_of(faults: Vec<String>) -> Result<(), Invalid> {
    if faults.is_empty() { Ok(()) } else { Err(remark(faults.join("; "))) }
}
