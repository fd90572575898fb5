//! nginx's `expires` directive, which sets both `Expires` and `Cache-Control`.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use lodesman_http::{Headers, header};

use crate::{duration, template::Template};

const DAY: u64 = 86_400;
/// The last second that `max` names, at the end of 2037.
const LATEST: u64 = 2_145_916_555;
const TEN_YEARS: u64 = 3650 * DAY;

#[derive(Clone, Debug)]
pub enum ExpiresRule {
    Fixed(Expires),
    /// The arguments have variables, so they are read for each response. As in nginx, the response
    /// is left alone if they are then invalid.
    Computed(Template),
}

/// Times are in seconds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Expires {
    Off,
    Epoch,
    Max,
    After(i64),
    AfterModified(i64),
    /// At this time of day, in UTC.
    Daily(u64),
}

impl Expires {
    /// Reads the directive's arguments, joined by a space.
    pub fn parse(text: &str) -> Option<Self> {
        let seconds = |text: &str| duration::parse(text).map(|time| time.as_secs());
        let signed = |text: &str| match text.strip_prefix('-') {
            Some(text) => seconds(text).map(|seconds| -(seconds as i64)),
            None => seconds(text.trim_start_matches('+')).map(|seconds| seconds as i64),
        };
        match (text, text.strip_prefix("modified "), text.strip_prefix('@')) {
            ("off", ..) => Some(Self::Off),
            ("epoch", ..) => Some(Self::Epoch),
            ("max", ..) => Some(Self::Max),
            (_, Some(time), _) => signed(time).map(Self::AfterModified),
            (_, _, Some(time)) => seconds(time).map(|seconds| Self::Daily(seconds % DAY)),
            _ => signed(text).map(Self::After),
        }
    }

    pub fn apply(self, headers: &mut Headers, now: SystemTime) {
        let seconds =
            |time: SystemTime| time.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs();
        let now = seconds(now);
        let modified = headers.text(&header::LAST_MODIFIED);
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
        headers.insert(&header::EXPIRES, date);
        headers.insert(&header::CACHE_CONTROL, control);
    }
}
