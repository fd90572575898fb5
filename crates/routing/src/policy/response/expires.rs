//! nginx's `expires`: `Expires` and `Cache-Control` in one.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use http::{HeaderMap, HeaderValue, header};

use crate::annotations::value::duration;

const DAY: u64 = 86_400;
/// The last second that `max` names, at the end of 2037.
const LATEST: u64 = 2_145_916_555;
const TEN_YEARS: u64 = 3650 * DAY;

/// Times are in seconds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Expires {
    Off,
    Epoch,
    Max,
    After(i64),
    AfterModified(i64),
    /// At this time of day, in UTC.
    Daily(u64),
}

impl Expires {
    pub fn parse(words: &[&str]) -> Result<Self, String> {
        let seconds =
            |text: &str| duration(text).map(|time| time.as_secs()).map_err(|it| it.message);
        let signed = |text: &str| match text.strip_prefix('-') {
            Some(text) => seconds(text).map(|seconds| -(seconds as i64)),
            None => seconds(text.trim_start_matches('+')).map(|seconds| seconds as i64),
        };
        match *words {
            ["off"] => Ok(Self::Off),
            ["epoch"] => Ok(Self::Epoch),
            ["max"] => Ok(Self::Max),
            ["modified", time] => signed(time).map(Self::AfterModified),
            [time] => match time.strip_prefix('@') {
                Some(time) => seconds(time).map(|seconds| Self::Daily(seconds % DAY)),
                None => signed(time).map(Self::After),
            },
            _ => Err("expected a time, `epoch`, `max` or `off`".into()),
        }
    }

    pub fn apply(self, headers: &mut HeaderMap, now: SystemTime) {
        let seconds =
            |time: SystemTime| time.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs();
        let now = seconds(now);
        let modified = headers.get(header::LAST_MODIFIED).and_then(|value| value.to_str().ok());
        let modified = modified.and_then(|date| httpdate::parse_http_date(date).ok()).map(seconds);
        let at = match self {
            Self::Off => return,
            Self::Epoch => 1,
            Self::Max => LATEST,
            Self::After(time) => now.saturating_add_signed(time),
            Self::AfterModified(time) => modified.unwrap_or(now).saturating_add_signed(time),
            Self::Daily(time) => now + (time + DAY - now % DAY) % DAY,
        };
        let control = match at.checked_sub(now) {
            _ if self == Self::Max => format!("max-age={TEN_YEARS}"),
            Some(left) => format!("max-age={left}"),
            None => "no-cache".into(),
        };
        // A backend's date may be in the year 9999, past which no date can be written.
        let at = at.min(now + u64::from(u32::MAX));
        let date = httpdate::fmt_http_date(UNIX_EPOCH + Duration::from_secs(at));
        for (name, value) in [(header::EXPIRES, date), (header::CACHE_CONTROL, control)] {
            if let Ok(value) = HeaderValue::try_from(value) {
                headers.insert(name, value);
            }
        }
    }
}
