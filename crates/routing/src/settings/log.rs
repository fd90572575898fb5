//! The access log's format.

use crate::{
    Escape, Settings, Template,
    annotations::{Declaration, declare, set, value::*},
};

#[derive(Clone, Debug, Default)]
pub struct Log {
    pub is_disabled: bool,
    pub has_unclaimed: bool,
    pub format: Template,
    pub reads_response: bool,
    /// Targets that are not logged.
    pub skipped: Vec<String>,
    escapes_json: bool,
    escapes_nothing: bool,
}

pub(super) static KEYS: &[Declaration<Settings>] = &[
    declare::<Settings>(
        "disable-access-log",
        "false",
        "Turns the access log off.",
        |settings, text| set(&mut settings.log.is_disabled, boolean(text)),
    ),
    declare(
        "enable-access-log-for-default-backend",
        "false",
        "Also logs the requests that no Ingress claims.",
        |settings, text| set(&mut settings.log.has_unclaimed, boolean(text)),
    ),
    declare(
        "log-format-upstream",
        "$remote_addr - $remote_user [$time_local] \"$request\" $status $body_bytes_sent \
         \"$http_referer\" \"$http_user_agent\" $request_length $request_time \
         [$proxy_upstream_name] [$proxy_alternative_upstream_name] $upstream_addr \
         $upstream_response_length $upstream_response_time $upstream_status $req_id",
        "The access log's line. Line breaks in it become spaces.",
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
    declare(
        "log-format-escape-json",
        "false",
        "Escapes its values for JSON strings.",
        |settings, text| set(&mut settings.log.escapes_json, boolean(text)),
    ),
    declare(
        "log-format-escape-none",
        "false",
        "Escapes only control characters.",
        |settings, text| set(&mut settings.log.escapes_nothing, boolean(text)),
    ),
    declare(
        "skip-access-log-urls",
        "",
        "Targets, separated by commas, that are not logged.",
        |settings, text| {
            set(&mut settings.log.skipped, Ok(list(text).map(String::from).collect::<Vec<_>>()))
        },
    ),
];

impl Log {
    pub fn escape(&self) -> Escape {
        match (self.escapes_nothing, self.escapes_json) {
            (true, _) => Escape::BareLog,
            (_, true) => Escape::Json,
            _ => Escape::Log,
        }
    }
}
