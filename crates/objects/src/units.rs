//! Reads the times and rates that users type, in flags and in annotations alike.

use std::time::Duration;

/// Parses a positive duration, such as `15s` or `1m30s`.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    let parsed = text
        .parse::<jiff::SignedDuration>()
        .ok()
        .and_then(|parsed| Duration::try_from(parsed).ok());
    let is_sane =
        |duration: &Duration| !duration.is_zero() && duration.as_secs() <= u32::MAX.into();
    parsed.filter(is_sane).ok_or_else(|| "expected a time such as 15s or 1m30s".into())
}

/// Parses a share of requests, written as `0.01` or `1%`.
pub fn parse_rate(text: &str) -> Result<f64, &'static str> {
    let rate = match text.strip_suffix('%') {
        Some(percent) => percent.parse::<f64>().map(|percent| percent / 100.0),
        None => text.parse(),
    };
    // Refuse a bare 1: it is more likely a mistake for 1% than a wish to allow every request to
    // fail.
    rate.ok()
        .filter(|rate| (0.0..1.0).contains(rate))
        .ok_or("expected a rate from 0 to below 1, such as 0.01 or 1%")
}
