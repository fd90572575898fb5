//! The codec towards HTTP/1.1 clients, compared with hyper's server. The input is two bytes that
//! choose where it is cut, and then what a client sends.

mod hyper_server;

use bytes::{Buf, BytesMut};
use http::{Method, Version};
use lodesman_http::{
    Request, Target,
    http1::{Decoder, HeadReader, Sender},
};

const HEAD_LIMIT: usize = 64 << 10;
/// Follows a request, to show whether hyper ends that request where we do.
const NEXT: &[u8] = b"GET /next HTTP/1.1\r\n\r\n";

/// A request that our codec has read to its end.
#[derive(Debug, PartialEq)]
struct Message {
    request: Request,
    body: Vec<u8>,
    keeps_alive: bool,
    /// Where its head starts, where its body starts, and where it ends.
    bounds: [usize; 3],
}

pub fn check(input: &[u8]) {
    let Some((seed, bytes)) = input.split_first_chunk() else { return };
    let pieces = cut(bytes, u16::from_le_bytes(*seed));
    let ours = read(&pieces);
    assert_eq!(ours, read(&[bytes]), "it depends on how the bytes arrive");
    for (ours, theirs) in ours.iter().zip(hyper_server::read(&pieces)) {
        is_read_alike(ours, &theirs);
    }
    for message in &ours {
        stays_on_its_lines(&message.request);
        is_framed_as_by_hyper(message, bytes);
    }
}

/// The seed sets both the longest piece and the length of each.
fn cut(mut bytes: &[u8], seed: u16) -> Vec<&[u8]> {
    let (longest, mut state, mut pieces) = (1 << (seed % 11), u32::from(seed), Vec::new());
    while !bytes.is_empty() {
        state = state.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
        let piece;
        (piece, bytes) = bytes.split_at(bytes.len().min(1 + (state >> 16) as usize % longest));
        pieces.push(piece);
    }
    pieces
}

/// Reads requests as the proxy does, until one is refused or closes the connection.
fn read(pieces: &[&[u8]]) -> Vec<Message> {
    let (mut messages, mut buffer, mut received) = (Vec::<Message>::new(), BytesMut::new(), 0);
    let (mut reader, mut current) = (HeadReader::default(), None);
    for piece in pieces {
        buffer.extend_from_slice(piece);
        received += piece.len();
        while messages.last().is_none_or(|last| last.keeps_alive) {
            let Some((Message { body, bounds, .. }, decoder)) = &mut current else {
                let start = match reader.request(&buffer, HEAD_LIMIT) {
                    Ok(Some(start)) => start,
                    Ok(None) => break,
                    Err(refused) => {
                        stays_on_its_lines(&refused.request);
                        return messages;
                    }
                };
                let at = received - buffer.len();
                let (request, keeps_alive) = (start.request, start.keeps_alive);
                let bounds = [at, at + start.length, 0];
                let message = Message { request, body: Vec::new(), keeps_alive, bounds };
                current = Some((message, Decoder::new(start.framing, Sender::Client)));
                buffer.advance(start.length);
                continue;
            };
            match decoder.decode(&mut buffer) {
                Ok(Some(frame)) => body.extend(frame.into_data().unwrap_or_default()),
                Ok(None) if decoder.is_done() => {
                    bounds[2] = received - buffer.len();
                    messages.extend(current.take().map(|(message, _)| message));
                }
                Ok(None) => break,
                Err(_) => return messages,
            }
        }
    }
    messages
}

fn is_read_alike(ours: &Message, theirs: &http::Request<Vec<u8>>) {
    let Request { method, target, version, headers } = &ours.request;
    assert_eq!((method, *version, &ours.body), (theirs.method(), theirs.version(), theirs.body()));
    // `*` is no path for us, and gets 400 when it is routed.
    if theirs.uri() != "*" {
        let (mut parts, ()) = http::Request::new(()).into_parts();
        parts.uri = theirs.uri().clone();
        assert_eq!(*target, Request::from(&parts).target);
    }
    // hyper drops a length that is repeated or overruled.
    let is_compared = |name: &[u8]| !name.eq_ignore_ascii_case(b"content-length");
    let count = theirs.headers().iter().filter(|(name, _)| is_compared(name.as_ref())).count();
    assert_eq!(headers.iter().filter(|header| is_compared(header.name())).count(), count);
    for name in theirs.headers().keys().filter(|name| is_compared(name.as_ref())) {
        let values = theirs.headers().get_all(name).iter().map(|value| value.as_bytes());
        assert!(headers.get_all(&name.as_str().parse().unwrap()).eq(values), "{name} differs");
    }
}

fn stays_on_its_lines(Request { target, headers, .. }: &Request) {
    let in_target = [target.authority(), Some(target.path_and_query())].into_iter().flatten();
    let words = in_target.chain(headers.iter().map(|header| header.name()));
    assert!(words.flatten().all(|&byte| byte > b' ' && byte != 0x7f));
    let values = headers.iter().map(|header| header.value()).chain(target.unreadable_line());
    assert!(values.flatten().all(|byte| !b"\r\n\0".contains(byte)));
}

/// We accept more than hyper does, but never in framing. So once the bytes that we tolerate are
/// replaced by letters, hyper must accept the request too, and end it at the same byte.
fn is_framed_as_by_hyper(message: &Message, bytes: &[u8]) {
    let [start, body, end] = message.bounds;
    let tamed = tame(&bytes[start..body], &message.request);
    let theirs = hyper_server::read(&[&tamed, &bytes[body..end], NEXT]);
    assert_eq!(
        theirs.first().map(|it| it.body()),
        Some(&message.body),
        "hyper frames it otherwise"
    );
    let next: Vec<_> = theirs[1..].iter().map(|it| Request::from(it.clone().map(drop))).collect();
    let expected = Request { target: Target::parse(b"/next").unwrap(), ..Request::default() };
    assert!(next == [expected] || next.is_empty() && !message.keeps_alive, "{next:?} follows");
}

/// The head with a plain first line, and with `x` for each odd byte of a name or a value.
fn tame(head: &[u8], request: &Request) -> Vec<u8> {
    let (mut tamed, mut is_first) = (Vec::new(), true);
    for line in head.split_inclusive(|&byte| byte == b'\n') {
        let (text, ending) =
            line.split_at(line.len() - if line.ends_with(b"\r\n") { 2 } else { 1 });
        if !text.is_empty() && std::mem::take(&mut is_first) {
            let version = if request.version == Version::HTTP_10 { "1.0" } else { "1.1" };
            tamed.extend(format!("{} / HTTP/{version}", request.method).bytes());
        } else {
            let colon = text.iter().position(|&byte| byte == b':').unwrap_or(0);
            tamed.extend(text.iter().enumerate().map(|(at, &byte)| {
                let is_tolerated = match at < colon {
                    true => byte > b' ' && byte != 0x7f && Method::from_bytes(&[byte]).is_err(),
                    false => byte.is_ascii_control() && !b"\t\r\0".contains(&byte),
                };
                if is_tolerated { b'x' } else { byte }
            }));
        }
        tamed.extend(ending);
    }
    tamed
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    const LINE: &str = "(GET|POST) /(a|\\?\"|#b|<)? HTTP/1\\.[011]\r?\n";
    const HEADER: &str = "(Content-Length: ?[012]|Transfer-Encoding: chunked|\
        Connection: (close|keep-alive)|[aA]\\[?: \x01?b)[ \x0b]?\r?\n";
    const BODY: &str = "(a{0,2}|(1(;a)?\r?\na\r\n)?0\r\n(a: b\r?\n)?\r?\n)";

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 2000, ..Default::default() })]

        #[test]
        fn requests_that_are_nearly_right_are_read_as_by_hyper(
            seed: [u8; 2],
            text in prop::string::string_regex(&format!("({LINE}({HEADER}){{0,2}}\r\n{BODY}){{1,3}}")).unwrap(),
        ) {
            super::check(&[&seed, text.as_bytes()].concat());
        }
    }
}
