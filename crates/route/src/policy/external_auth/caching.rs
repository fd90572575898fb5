//! Decides which of an auth server's answers are cached, and for how long.

use std::{
    hash::Hash,
    time::{Duration, SystemTime},
};

use http::StatusCode;
use lodesman_http::{Headers, ascii_text, header};

use super::ExternalAuth;
use crate::request::comma_separated;

/// nginx's `proxy_cache_valid`. `None` is any status, and the first entry that fits counts.
#[derive(Clone, Debug, Default, Hash)]
pub struct Lifetimes(pub Vec<(Option<StatusCode>, Duration)>);

impl ExternalAuth {
    /// How long an answer may be reused. The auth server's cache headers can shorten that, or
    /// forbid it.
    pub fn lifetime(
        &self,
        status: StatusCode,
        headers: &Headers,
        now: SystemTime,
    ) -> Option<Duration> {
        // An answer that sets a cookie belongs to one client.
        if headers.contains(&header::SET_COOKIE) {
            return None;
        }
        let mut entries = self.lifetimes.0.iter();
        let (_, longest) = entries.find(|(each, _)| each.is_none_or(|each| each == status))?;
        let mut ages = Vec::new();
        for line in headers.get_all(&header::CACHE_CONTROL) {
            for directive in comma_separated(&ascii_text(line)?.to_ascii_lowercase()) {
                match directive.split_once('=').unwrap_or((directive, "")) {
                    ("no-store" | "no-cache" | "private", _) => return None,
                    ("max-age" | "s-maxage", age) => ages.push(whole_seconds(age)?),
                    _ => {}
                }
            }
        }
        if let Some(age) = headers.get(&header::X_ACCEL_EXPIRES) {
            ages.push(whole_seconds(ascii_text(age)?)?);
        }
        if let Some(date) = headers.get(&header::EXPIRES).filter(|_| ages.is_empty()) {
            let date = httpdate::parse_http_date(ascii_text(date)?).ok()?;
            ages.push(date.duration_since(now).ok()?);
        }
        ages.into_iter().chain([*longest]).min().filter(|time| !time.is_zero())
    }
}

fn whole_seconds(text: &str) -> Option<Duration> {
    Some(Duration::from_secs(text.parse::<u32>().ok()?.into()))
}
