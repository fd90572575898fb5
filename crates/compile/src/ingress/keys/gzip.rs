//! The ConfigMap keys for compressing responses.

use lodesman_route::{pattern::Case, settings::brotli::Brotli};

use crate::ingress::{
    declaration::{Declaration, key, set},
    settings::IngressSettings,
    value::*,
};

pub(super) static KEYS: &[Declaration<IngressSettings>] = &[
    key("use-gzip", "false", "Compresses responses as they stream.", |settings, text| {
        set(&mut settings.gzip.is_enabled, boolean(text))
    }),
    key("gzip-level", "1", "The compression level, from 1 (fastest) to 9.", |settings, text| {
        set(&mut settings.gzip.level, number(text, 1..=9))
    }),
    key(
        "gzip-min-length",
        "256",
        "A response with a smaller `Content-Length` is not compressed.",
        |settings, text| set(&mut settings.gzip.min_length, count(text)),
    ),
    key(
        "gzip-types",
        "application/atom+xml application/javascript application/x-javascript application/json \
         application/rss+xml application/vnd.ms-fontobject application/x-font-ttf \
         application/x-web-app-manifest+json application/xhtml+xml application/xml font/opentype \
         image/svg+xml image/x-icon text/css text/javascript text/plain text/x-component",
        "The content types to compress besides `text/html`, separated by spaces. `*` is all.",
        |settings, text| set(&mut settings.gzip.types, types(text)),
    ),
    key(
        "gzip-disable",
        "",
        "A regular expression for the `User-Agent`s that get nothing compressed.",
        |settings, text| {
            let source = if text == "msie6" { r"MSIE [4-6]\.(?!.*SV1)" } else { text };
            set(&mut settings.gzip.spared_agents, pattern_in(source, Case::Insensitive))
        },
    ),
    key(
        "enable-brotli",
        "false",
        "Compresses responses with Brotli, for the clients that accept it. It wins over gzip.",
        |settings, text| set(&mut settings.brotli.is_enabled, boolean(text)),
    ),
    key(
        "brotli-level",
        "4",
        "The compression level, from 2 (fastest) to 6. The levels 0 and 1 work as 2, and 7 to 11 as 6.",
        |settings, text| {
            let (level, highest) = (number(text, 0..=11)?, Brotli::HIGHEST_LEVEL);
            settings.brotli.level = level.min(highest);
            match level > highest {
                true => Err(remark(format!(
                    "level {highest} is used, as a higher one would delay other requests"
                ))),
                false => Ok(()),
            }
        },
    ),
    key(
        "brotli-min-length",
        "20",
        "A response with a smaller `Content-Length` is not compressed with Brotli.",
        |settings, text| {
            set(&mut settings.brotli.min_length, size_limit(text).map(Option::unwrap_or_default))
        },
    ),
    key(
        "brotli-types",
        "application/xml+rss application/atom+xml application/javascript application/x-javascript \
         application/json application/rss+xml application/vnd.ms-fontobject application/x-font-ttf \
         application/x-web-app-manifest+json application/xhtml+xml application/xml font/opentype \
         image/svg+xml image/x-icon text/css text/javascript text/plain text/x-component",
        "Like `gzip-types`, for Brotli.",
        |settings, text| set(&mut settings.brotli.types, types(text)),
    ),
];

fn types(text: &str) -> Result<Vec<String>, Invalid> {
    let checked = |each: &str| match each == "*" || each.contains('/') {
        true => Ok(each.to_owned()),
        false => Err(expected("a type such as text/css", each)),
    };
    list(text).flat_map(str::split_whitespace).map(unquoted).map(checked).collect()
}
