//! Which of an auth server's answers are kept, under what key, and for how long.

use std::time::{Duration, SystemTime};

use http::{HeaderMap, StatusCode, header};

use super::ExternalAuth;
use crate::{Remote, Scope, annotations::value::*};

/// nginx's `proxy_cache_valid`. `None` is any status, and the first entry that fits counts.
#[derive(Clone, Debug, Default, Hash)]
pub(super) struct Lifetimes(Vec<(Option<StatusCode>, Duration)>);

impl Lifetimes {
    pub fn parse(text: &str) -> Result<Self, Invalid> {
        let mut entries = Vec::new();
        for entry in list(text) {
            let words: Vec<_> = entry.split_whitespace().collect();
            let is_status = |word: &&&str| **word == "any" || word.parse::<u32>().is_ok();
            let (statuses, time) = words.split_at(words.iter().take_while(is_status).count());
            let time = duration(&time.join(" "))
                .map_err(|_| expected("statuses and a time, such as `200 401 5m`", entry))?;
            for word in if statuses.is_empty() { &["200", "301", "302"] } else { statuses } {
                entries
                    .push(((*word != "any").then(|| status(word, 100..=599)).transpose()?, time));
            }
        }
        Ok(Self(entries))
    }
}

impl ExternalAuth {
    /// `None` when the answer is not to be shared.
    pub(super) fn cache_key(&self, scope: &Scope, remote: &Remote) -> Option<Vec<u8>> {
        let values = self.cache_key.as_ref()?.values(scope);
        // A user whom the server knows by something else would open the route to every stranger.
        if !values.is_empty() && values.iter().all(Vec::is_empty) {
            return None;
        }
        let mut key = [self.id, scope.route?.id].map(u64::to_le_bytes).concat();
        let place = [scope.request.host()?.as_bytes().into(), remote.to_string().into_bytes()];
        for part in place.iter().chain(&values) {
            // The lengths keep `$a$b` from being the same for different values.
            key.extend(part.len().to_le_bytes());
            key.extend(part);
        }
        Some(key)
    }

    /// How long an answer may stand for others. The server can shorten that, or forbid it.
    pub fn lifetime(
        &self,
        status: StatusCode,
        headers: &HeaderMap,
        now: SystemTime,
    ) -> Option<Duration> {
        // A cookie is one client's own.
        if headers.contains_key(header::SET_COOKIE) {
            return None;
        }
        let mut entries = self.lifetimes.0.iter();
        let (_, longest) = entries.find(|(each, _)| each.is_none_or(|each| each == status))?;
        let mut ages = Vec::new();
        for line in headers.get_all(header::CACHE_CONTROL) {
            for directive in list(&line.to_str().ok()?.to_ascii_lowercase()) {
                match directive.split_once('=').unwrap_or((directive, "")) {
                    ("no-store" | "no-cache" | "private", _) => return None,
                    ("max-age" | "s-maxage", age) => ages.push(seconds(age).ok()?),
                    _ => {}
                }
            }
        }
        if let Some(age) = headers.get("x-accel-expires") {
            ages.push(seconds(age.to_str().ok()?).ok()?);
        }
        if let Some(date) = headers.get(header::EXPIRES).filter(|_| ages.is_empty()) {
            let date = httpdate::parse_http_date(date.to_str().ok()?).ok()?;
            ages.push(date.duration_since(now).ok()?);
        }
        ages.into_iter().chain([*longest]).min().filter(|time| !time.is_zero())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn kept(rules: &str, status: u16, lines: &[(&str, &str)]) -> Option<u64> {
        let auth =
            ExternalAuth { lifetimes: Lifetimes::parse(rules).unwrap(), ..Default::default() };
        let headers =
            lines.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap()));
        let status = status.try_into().unwrap();
        Some(auth.lifetime(status, &headers.collect(), SystemTime::UNIX_EPOCH)?.as_secs())
    }

    #[test]
    fn the_first_entry_for_a_status_gives_its_time() {
        let rules = "200 202 1h 30m, 401 0s, any 5s";
        assert_eq!([202, 401, 403].map(|it| kept(rules, it, &[])), [Some(5400), None, Some(5)]);
        assert_eq!([200, 202].map(|it| kept("10m", it, &[])), [Some(600), None]);
        for text in ["200", "5m 200 soon", "99 5m", "200 soon"] {
            assert!(Lifetimes::parse(text).is_err(), "{text}");
        }
    }

    #[test]
    fn the_server_can_only_shorten_the_time() {
        for (line, expected) in [
            (("cache-control", "public, Max-Age=7"), Some(7)),
            (("cache-control", "max-age=999"), Some(60)),
            (("cache-control", "max-age=9, no-store"), None),
            (("cache-control", "private"), None),
            (("x-accel-expires", "0"), None),
            (("expires", "Thu, 01 Jan 1970 00:00:08 GMT"), Some(8)),
            (("expires", "-1"), None),
            (("set-cookie", "a=b"), None),
        ] {
            assert_eq!(kept("1m", 200, &[line]), expected, "{line:?}");
        }
    }
}
