//! Where Lodesman differs from nginx on purpose. Each departure turns what nginx did into exactly
//! what Lodesman must do, so it excuses nothing else about the same case.

use bytes::Bytes;

use super::case::{Case, Part, Seen};

/// The reason, and the change to what nginx did.
type Departure = (&'static str, fn(&Case, &mut Seen));

pub const DEPARTURES: [Departure; 11] = [
    ("A backend's header is kept even if its name has only odd bytes.", |case, seen| {
        let is_odd = |byte: &u8| !byte.is_ascii_alphanumeric() && !b"-_".contains(byte);
        if case.part == Part::ResponseHeader && seen.status == "200" {
            // nginx hashes only a name's usual bytes, and takes a hash of 0 for a deleted header.
            let sent = case.lines().into_iter().skip(1).filter_map(|line| {
                let colon = line.iter().position(|&byte| byte == b':')?;
                let value = &line[colon + 1..];
                let spaces = value.iter().take_while(|&&byte| byte == b' ').count();
                Some((line.slice(..colon), line.slice(colon + 1 + spaces..)))
            });
            seen.response_headers.extend(sent.filter(|(name, _)| name.iter().all(is_odd)));
        }
    }),
    ("A fragment is cut off, since backends disagree on what `/a#/../b` means.", |_, seen| {
        let length = seen.target.iter().take_while(|&&byte| byte != b'#').count();
        seen.target.truncate(length);
    }),
    ("Tabs around a value are no part of it (RFC 9110, section 5.5).", |_, seen| {
        let is_blank = |byte: &&u8| matches!(**byte, b' ' | b'\t');
        for (_, value) in seen.request_headers.iter_mut().chain(&mut seen.response_headers) {
            if value.starts_with(b"\t") || value.ends_with(b"\t") {
                let rest = value.slice(value.iter().take_while(is_blank).count()..);
                *value = rest.slice(..rest.len() - rest.iter().rev().take_while(is_blank).count());
            }
        }
    }),
    ("Spaces before a reason phrase count as the one that parts it from the status.", |_, seen| {
        let spaces = seen.reason.iter().take_while(|&&byte| byte == b' ').count();
        seen.reason = seen.reason.slice(spaces..);
    }),
    ("An empty reason phrase is replaced by the standard one.", |_, seen| {
        if seen.status == "200" && seen.reason.is_empty() {
            seen.reason = "OK".into();
        }
    }),
    ("A request line without a version is refused: HTTP/0.9 has no Host.", |case, seen| {
        refuse_if(case.part == Part::Target && case.text.contains(&b'\n'), case, seen);
    }),
    ("A line without a colon is refused, since programs disagree on what it is.", |case, seen| {
        refuse_if(case.lines().iter().skip(1).any(|line| !line.contains(&b':')), case, seen);
    }),
    ("A header that ends in CR CR LF is refused: some see the head's end there.", |case, seen| {
        refuse_if(case.lines().iter().skip(1).any(|line| line.ends_with(b"\r")), case, seen);
    }),
    (
        "A reason phrase with NUL or CR is refused, so that neither reaches a client.",
        |case, seen| {
            let is_stray = |byte: &u8| matches!(*byte, 0 | b'\r');
            refuse_if(
                case.part == Part::Reason && case.lines()[0].iter().any(is_stray),
                case,
                seen,
            );
        },
    ),
    ("An odd name that another program could take for framing is refused.", |case, seen| {
        refuse_if(FRAMING_LOOKALIKES.contains(&&case.text[..]), case, seen);
    }),
    ("Connection or Upgrade with a control byte is refused as ambiguous.", |case, seen| {
        refuse_if(ODD_OPTIONS.contains(&&case.text[..]), case, seen);
    }),
];

const FRAMING_LOOKALIKES: [&[u8]; 3] = [
    b"Content-Length\xa0: 0",
    b"[Transfer-Encoding]: chunked",
    b"Tran\xc5\xbffer-Encoding: chunked",
];
const ODD_OPTIONS: [&[u8]; 2] = [b"Connection: close\x0b", b"Upgrade: websocket\x0b"];

/// The departures that no single byte brings about.
pub fn whole_cases() -> Vec<Case> {
    let mut cases = vec![Case { part: Part::Reason, text: Bytes::new() }];
    for line in FRAMING_LOOKALIKES.into_iter().chain(ODD_OPTIONS) {
        let parts = [Part::RequestHeader, Part::ResponseHeader];
        cases.extend(parts.map(|part| Case { part, text: Bytes::from_static(line) }));
    }
    cases
}

/// A refused request never reaches the backend, and nothing of a refused response gets through.
fn refuse_if(is_refused: bool, case: &Case, seen: &mut Seen) {
    if is_refused && case.is_request() {
        *seen = Seen { status: "400".into(), ..Seen::default() };
    } else if is_refused {
        (seen.status, seen.reason) = ("502".into(), Bytes::new());
        seen.response_headers.clear();
    }
}
