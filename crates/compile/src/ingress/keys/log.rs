//! The ConfigMap keys for the access log.

use lodesman_route::Template;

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
        "The format of a line in the access log. Line breaks in it become spaces.",
        |settings, text| {
            let lines: Vec<_> = text.lines().map(str::trim).collect();
            let format = Template::parse_leniently(&lines.join(" "))?;
            let unknown: Vec<_> =
                format.custom_variables().map(|name| format!("`${name}`")).collect();
            (settings.log.reads_response, settings.log.format) = (format.reads_response(), format);
            match unknown.is_empty() {
                true => Ok(()),
                false => Err(remark(format!(
                    "only a snippet can give a value to {}",
                    unknown.join(", ")
                ))),
            }
        },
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
        "The request URLs (path and query) that are not logged, separated by commas.",
        |settings, text| {
            set(&mut settings.log.skipped, Ok(list(text).map(String::from).collect::<Vec<_>>()))
        },
    ),
];
