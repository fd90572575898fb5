//! Supplies the variables that only the running proxy knows, such as `$status` and
//! `$upstream_addr`, to log formats and header templates.

use std::{
    cell::RefCell,
    io::Write,
    net::SocketAddr,
    sync::LazyLock,
    time::{Duration, Instant, UNIX_EPOCH},
};

use lodesman_http::{HeaderName, Headers, header};
use lodesman_route::{Cause, Endpoint, Fact, Observer};

use super::RequestContext;
use crate::attempt::Attempt;

static HOSTNAME: LazyLock<Vec<u8>> =
    LazyLock::new(|| rustix::system::uname().nodename().to_bytes().into());

impl Observer for RequestContext {
    fn write(&self, fact: &Fact, into: &mut Vec<u8>) -> bool {
        let now = || self.ended.unwrap_or_else(Instant::now);
        let backend_ended = || self.replaced().map_or_else(now, |replaced| replaced.at);
        let kept = self.extras.as_deref();
        match fact {
            Fact::Status => number(into, self.status.into()),
            Fact::BodyBytesSent => number(into, self.sent_body),
            Fact::BytesSent => number(into, self.sent_head + self.sent_body),
            Fact::RequestId => into.extend_from_slice(self.generated_id()),
            Fact::RequestLength => number(into, self.received),
            Fact::RequestTime => seconds(into, now().duration_since(self.started)),
            Fact::Cause => {
                into.extend_from_slice(self.cause.map_or("", Cause::label).as_bytes());
                return self.cause.is_some();
            }
            Fact::TimeLocal
            | Fact::TimeIso8601
            | Fact::Milliseconds
            | Fact::Hostname
            | Fact::Process => return ambient(fact, into),
            Fact::ServerAddress => {
                return self.client.local_ip().is_some_and(|ip| write!(into, "{ip}").is_ok());
            }
            Fact::Connection => number(into, self.client.permit.serial),
            Fact::ConnectionRequests => number(into, self.client.requests().into()),
            Fact::TraceId | Fact::SpanId | Fact::Traceparent => {
                return self.trace.as_ref().map(|it| it.context.write(fact, into)).is_some();
            }
            Fact::UpstreamHeader(name) => {
                return kept.is_some_and(|kept| lines(into, &kept.backend_headers, name));
            }
            Fact::SentHeader(name) => {
                return kept.is_some_and(|kept| lines(into, &kept.sent_headers, name));
            }
            Fact::UpstreamCookie(name) => {
                return kept.is_some_and(|kept| cookie(into, &kept.backend_headers, name));
            }
            _ => {
                for (number, attempt) in (1..).zip(&self.attempts) {
                    let is_last = number == self.attempts.len();
                    self.write_of(attempt, is_last.then(backend_ended), fact, into);
                    into.extend_from_slice(if is_last { b"" } else { b", " });
                }
                return !self.attempts.is_empty();
            }
        }
        true
    }
}

impl RequestContext {
    /// Writes an `$upstream_*` variable for one attempt. `now` is given only for the last attempt.
    fn write_of(&self, attempt: &Attempt, now: Option<Instant>, fact: &Fact, into: &mut Vec<u8>) {
        let answered = attempt.header_time.filter(|_| !attempt.has_failed);
        match (fact, answered) {
            (Fact::UpstreamAddress, _) => address(into, &attempt.endpoint),
            (Fact::UpstreamStatus, _) => {
                let status = attempt.status.as_ref().map_or("-", |status| status.as_str());
                into.extend_from_slice(status.as_bytes());
            }
            (Fact::UpstreamResponseLength, _) => {
                let read = self.extras.as_ref().and_then(|extras| extras.uncompressed);
                let is_read = now.and(answered).is_some() && self.replaced().is_none();
                number(into, if is_read { read.unwrap_or(self.sent_body) } else { 0 });
            }
            (Fact::UpstreamResponseTime, _) => {
                let until_now = now.map(|now| now.duration_since(attempt.started));
                seconds(into, until_now.or(attempt.header_time).unwrap_or_default());
            }
            (Fact::UpstreamConnectTime, Some(_)) => seconds(into, attempt.connect_time),
            (Fact::UpstreamHeaderTime, Some(time)) => seconds(into, time),
            _ => into.push(b'-'),
        }
    }
}

/// Writes a variable that depends on no request, and returns whether `fact` is one.
#[inline]
pub(crate) fn ambient(fact: &Fact, into: &mut Vec<u8>) -> bool {
    match fact {
        Fact::TimeLocal => clock(into, 0, "%d/%b/%Y:%H:%M:%S +0000"),
        Fact::TimeIso8601 => clock(into, 1, "%Y-%m-%dT%H:%M:%S+00:00"),
        Fact::Milliseconds => seconds(into, UNIX_EPOCH.elapsed().unwrap_or_default()),
        Fact::Hostname => into.extend_from_slice(&HOSTNAME),
        Fact::Process => number(into, std::process::id().into()),
        _ => return false,
    }
    true
}

fn number(into: &mut Vec<u8>, number: u64) {
    into.extend_from_slice(itoa::Buffer::new().format(number).as_bytes());
}

pub(crate) fn seconds(into: &mut Vec<u8>, time: Duration) {
    number(into, time.as_secs());
    let digit = |place: u32| b'0' + (time.subsec_millis() / place % 10) as u8;
    into.extend_from_slice(&[b'.', digit(100), digit(10), digit(1)]);
}

/// IPv4 addresses are written by hand, since `Display` would take a tenth of the time of a log
/// line.
fn address(into: &mut Vec<u8>, endpoint: &Endpoint) {
    let Endpoint::Address(SocketAddr::V4(address)) = endpoint else {
        return drop(write!(into, "{endpoint}"));
    };
    for (octet, after) in address.ip().octets().into_iter().zip(*b"...:") {
        number(into, octet.into());
        into.push(after);
    }
    number(into, address.port().into());
}

/// Writes the current time. The text of each format is cached in its `slot` for a second.
fn clock(into: &mut Vec<u8>, slot: usize, format: &str) {
    thread_local!(static TEXTS: RefCell<[(u64, String); 2]> = RefCell::default());
    let second = UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
    TEXTS.with_borrow_mut(|texts| {
        if texts[slot].0 != second {
            let time = jiff::Timestamp::from_second(second as i64).unwrap_or_default();
            texts[slot] = (second, time.strftime(format).to_string());
        }
        into.extend_from_slice(texts[slot].1.as_bytes());
    });
}

/// Writes all values of a header, joined by commas. Returns whether the header is present.
pub(crate) fn lines(into: &mut Vec<u8>, headers: &Headers, name: &HeaderName) -> bool {
    for (index, value) in headers.get_all(name).enumerate() {
        into.extend_from_slice(if index == 0 { b"" } else { b", " });
        into.extend_from_slice(value);
    }
    headers.contains(name)
}

/// Writes the value that a response's `Set-Cookie` gives to a cookie. Returns whether there is one.
pub(crate) fn cookie(into: &mut Vec<u8>, headers: &Headers, name: &str) -> bool {
    let value = headers.get_all(&header::SET_COOKIE).find_map(|line| {
        let pair = line.split(|&byte| byte == b';').next()?;
        let (key, value) = pair.split_at(memchr::memchr(b'=', pair)?);
        key.trim_ascii().eq_ignore_ascii_case(name.as_bytes()).then(|| value[1..].trim_ascii())
    });
    into.extend_from_slice(value.unwrap_or_default());
    value.is_some()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_and_times_are_spelt_as_usual() {
        for text in ["10.0.200.1:8080", "[fd00::1]:80"] {
            let mut line = Vec::new();
            address(&mut line, &Endpoint::Address(text.parse().unwrap()));
            assert_eq!(line, text.as_bytes());
        }
        let mut line = Vec::new();
        seconds(&mut line, Duration::from_micros(12_047_900));
        assert_eq!(line, b"12.047");
    }
}
