//! ingress-nginx's access log format.

use std::{
    io::Write,
    time::{Duration, Instant},
};

use base64::{Engine, engine::general_purpose::STANDARD};
use http::{HeaderName, header};

use super::{Record, record::Attempt};

pub(super) fn write(line: &mut Vec<u8>, time: &str, record: &Record, now: Instant) {
    let (head, mut line) = (&record.head, Line(line));
    let header =
        |name: HeaderName| head.headers.get(name).map_or(&[][..], |value| value.as_bytes());
    let target = head.uri.path_and_query().map_or("/", |target| target.as_str());
    let version = match head.version {
        http::Version::HTTP_10 => " HTTP/1.0\" ",
        http::Version::HTTP_2 => " HTTP/2.0\" ",
        _ => " HTTP/1.1\" ",
    };
    line.text(&record.client.address).text(" - ").value(&user(header(header::AUTHORIZATION)));
    line.text(" [").text(time).text("] \"").text(head.method.as_str()).text(" ");
    line.value(target.as_bytes()).text(version).number(record.status.into()).text(" ");
    line.number(record.sent_body).text(" \"").value(header(header::REFERER)).text("\" \"");
    line.value(header(header::USER_AGENT)).text("\" ").number(record.received).text(" ");
    line.seconds(now.duration_since(record.started));

    let first =
        record.route.as_ref().and_then(|route| route.members().find(|member| member.is_stable));
    let (upstream, alternative) = match (record.chosen().or(first), first) {
        // For a `canary-*` Ingress the first name stays the primary's.
        (Some(chosen), Some(first)) if chosen.service_label != chosen.backend.service.name => {
            (&*first.backend.name, &*chosen.backend.name)
        }
        (Some(chosen), _) => {
            (&*chosen.backend.name, if chosen.is_stable { "" } else { &chosen.backend.name })
        }
        (None, _) if record.route.is_some() => ("upstream-default-backend", ""),
        (None, _) => ("", ""),
    };
    line.text(" [").text(upstream).text("] [").text(alternative).text("]");

    line.attempts(record, |line, attempt, _| drop(write!(line.0, "{}", attempt.endpoint)));
    line.attempts(record, |line, attempt, is_last| {
        let was_relayed = is_last && attempt.status.is_some() && !attempt.has_failed;
        line.number(if was_relayed { record.sent_body } else { 0 });
    });
    line.attempts(record, |line, attempt, is_last| {
        line.seconds(
            attempt.header_time.filter(|_| !is_last).unwrap_or(now.duration_since(attempt.started)),
        );
    });
    line.attempts(record, |line, attempt, _| {
        line.text(attempt.status.as_ref().map_or("-", |status| status.as_str()));
    });
    line.text(" ").value(record.routed_head().request_id).text("\n");
}

fn user(authorization: &[u8]) -> Vec<u8> {
    let credentials = authorization
        .split_at_checked(6)
        .filter(|(scheme, _)| scheme.eq_ignore_ascii_case(b"basic "));
    let mut user = credentials
        .and_then(|(_, encoded)| STANDARD.decode(encoded.trim_ascii()).ok())
        .unwrap_or_default();
    user.truncate(memchr::memchr(b':', &user).unwrap_or(0));
    user
}

struct Line<'a>(&'a mut Vec<u8>);

impl Line<'_> {
    fn text(&mut self, text: &str) -> &mut Self {
        self.0.extend_from_slice(text.as_bytes());
        self
    }

    /// A client's text, which can neither end the line nor close a quote.
    fn value(&mut self, value: &[u8]) -> &mut Self {
        if value.is_empty() {
            return self.text("-");
        }
        let is_unsafe = |byte: &u8| !matches!(byte, b' '..=b'~') || matches!(byte, b'"' | b'\\');
        for piece in value.split_inclusive(is_unsafe) {
            match piece.split_last() {
                Some((last, before)) if is_unsafe(last) => {
                    self.0.extend_from_slice(before);
                    drop(write!(self.0, "\\x{last:02X}"));
                }
                _ => self.0.extend_from_slice(piece),
            }
        }
        self
    }

    fn number(&mut self, number: u64) -> &mut Self {
        self.text(itoa::Buffer::new().format(number))
    }

    fn seconds(&mut self, time: Duration) -> &mut Self {
        let mut thousandths = itoa::Buffer::new();
        self.number(time.as_secs())
            .text(".")
            .text(&thousandths.format(1000 + time.subsec_millis())[1..])
    }

    /// One field, with a value for each try.
    fn attempts(&mut self, record: &Record, field: impl Fn(&mut Self, &Attempt, bool)) {
        self.text(if record.attempts.is_empty() { " -" } else { " " });
        for (number, attempt) in (1..).zip(&record.attempts) {
            let is_last = number == record.attempts.len();
            field(self, attempt, is_last);
            self.text(if is_last { "" } else { ", " });
        }
    }
}
