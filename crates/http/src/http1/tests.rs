//! Tests the codec without sockets. The fuzz targets compare it with hyper, and the proxy's tests
//! with nginx.

use bytes::{Bytes, BytesMut};
use proptest::{prelude::*, test_runner::RngSeed};

use super::*;
use crate::{Malformed, header};

const LIMIT: usize = 64 << 10;

fn request(bytes: impl AsRef<[u8]>) -> Result<Option<RequestStart>, Malformed> {
    HeadReader::default().request(bytes.as_ref(), LIMIT).map_err(|refused| refused.cause)
}

fn response(lines: impl AsRef<[u8]>) -> Result<Option<ResponseStart>, Malformed> {
    HeadReader::default().response(&[b"HTTP/1.1 200 OK\r\n", lines.as_ref(), b"\r\n\r\n"].concat())
}

/// The body, whether it ended, and what was left unread.
fn decode(
    text: &[u8],
    step: usize,
    sender: Sender,
) -> Result<(Vec<u8>, bool, BytesMut), Malformed> {
    let mut decoder = Decoder::new(Framing::Chunked, sender);
    let (mut buffer, mut body) = (BytesMut::new(), Vec::new());
    for piece in text.chunks(step) {
        buffer.extend_from_slice(piece);
        while let Some(frame) = decoder.decode(&mut buffer)? {
            body.extend(frame.into_data().unwrap_or_default());
        }
    }
    Ok((body, decoder.is_done(), buffer))
}

#[test]
fn no_stray_byte_leaves_a_framing_header_unnoticed() {
    for line in ["Content-Length: 5", "Transfer-Encoding: chunked"] {
        for (at, byte) in (0..=line.len()).flat_map(|at| (0..=u8::MAX).map(move |byte| (at, byte)))
        {
            // With one of these, the line is a well-formed header, or two lines.
            let is_token = http::Method::from_bytes(&[byte]).is_ok();
            if is_token
                || b":\n".contains(&byte)
                || b" \t".contains(&byte) && at > line.find(':').unwrap()
            {
                continue;
            }
            let line = [&line.as_bytes()[..at], &[byte], &line.as_bytes()[at..]].concat();
            let head = [b"POST / HTTP/1.1\r\n", &*line, b"\r\n\r\n"].concat();
            assert!(request(head).is_err() && response(&line).is_err(), "{}", line.escape_ascii());
        }
    }
    assert_eq!(response("Tranſfer-Encodıng: chunked"), Err(Malformed::FramingLookalike));
}

#[test]
fn a_response_that_could_be_framed_in_two_ways_is_refused() {
    for lines in [
        "content-length: 1\r\ncontent-length: 2",
        "content-length: 1\r\ntransfer-encoding: chunked",
        "content-length: +1",
        "content-length: 1, 1",
        "content-length:",
        "content-length : 1",
        "content-length: 9223372036854775808",
        "transfer-encoding: gzip, chunked",
        "transfer-encoding: chunked\r\ntransfer-encoding: chunked",
    ] {
        assert!(response(lines).is_err(), "{lines}");
    }
}

#[test]
fn a_refusal_says_what_is_wrong() {
    let many = "A: 1\r\n".repeat(256) + "A: 1";
    assert_eq!(response(many), Err(Malformed::ManyHeaders));
    assert_eq!(response("a b: 1"), Err(Malformed::HeaderName));
    assert_eq!(response("a: \0"), Err(Malformed::StrayByte));
    assert_eq!(response("a: ".to_owned() + &"a".repeat(LIMIT)), Err(Malformed::EndlessHead));
    assert_eq!(request("GET / HTTP/2.0\r\n"), Err(Malformed::Version));
    assert_eq!(request("GET /a b HTTP/1.1\r\n"), Err(Malformed::Target));
    assert_eq!(request("GET /".to_owned() + &"a".repeat(LIMIT)), Err(Malformed::LongFirstLine));
}

#[test]
fn another_protocol_is_refused_before_any_line_ends() {
    assert_eq!(request(b"\x16\x03\x01"), Err(Malformed::FirstLine));
    assert_eq!(HeadReader::default().response(b"SSH-2.0"), Err(Malformed::FirstLine));
}

#[test]
fn a_refused_request_keeps_what_could_be_read() {
    let refuse = |text: &str| HeadReader::default().request(text.as_bytes(), LIMIT).unwrap_err();
    let late = refuse("GET /a HTTP/1.1\r\nHost: b\r\nno colon\r\n").request;
    assert_eq!((late.target.path(), late.headers.text(&header::HOST)), (&b"/a"[..], Some("b")));
    let early = refuse("GET /a\0 b\r\nHost: b\r\n").request;
    assert_eq!(early.target.unreadable_line(), Some(&b"GET /a%00 b"[..]));
}

#[test]
fn a_first_line_may_have_spare_spaces_as_for_nginx() {
    let start = HeadReader::default().response(b"HTTP/1.1  404  No Such\r\n\r\n").unwrap().unwrap();
    assert_eq!((start.status.as_u16(), start.reason.as_deref()), (404, Some(&b"No Such"[..])));
    assert_eq!(
        request("GET  /a  HTTP/1.1 \r\n\r\n").unwrap().unwrap().request.target.path(),
        b"/a"
    );
}

#[test]
fn bad_chunks_are_refused() {
    for text in [
        "\r\n",
        "x\r\n",
        "1\r\nab\r\n",
        "-1\r\n",
        "1;a\nb\r\n",
        "10000000000000000\r\n",
        "0\r\nno colon\r\n\r\n",
    ] {
        for sender in [Sender::Client, Sender::Backend] {
            assert!(decode(text.as_bytes(), 1, sender).is_err(), "{text:?}");
        }
    }
    let padded = format!("1;{}\r\na\r\n", "x".repeat(1000)).repeat(17);
    for text in ["0\r\n\n", "0\r\na: b\n\r\n", "0\r\na/b: c\r\n\r\n", &padded] {
        assert!(decode(text.as_bytes(), 1, Sender::Client).is_err(), "{text:.20?}");
        assert!(decode(text.as_bytes(), 1, Sender::Backend).is_ok(), "{text:.20?}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn chunks_decode_alike_however_they_arrive_and_never_end_early(
        chunks in prop::collection::vec(("[0\r\na]{1,20}", "(;x=y)?"), 0..5),
        trailers in "(A: b\r\n){0,2}",
        step in 1..40usize,
    ) {
        let framed = chunks.iter().map(|(data, extension)| format!("{:X}{extension}\r\n{data}\r\n", data.len()));
        let text = format!("{}0\r\n{trailers}\r\n", framed.collect::<String>());
        let body: String = chunks.into_iter().map(|(data, _)| data).collect();
        let followed = decode(format!("{text}next").as_bytes(), step, Sender::Client);
        prop_assert_eq!(followed, Ok((body.into_bytes(), true, "next".into())));
        prop_assert!(!decode(&text.as_bytes()[..text.len() - 1], step, Sender::Client).unwrap().1);
    }

    #[test]
    fn an_encoded_body_is_whole_however_little_each_write_takes(
        steps in prop::collection::vec((prop_oneof![0..3usize, 4000..4200usize], 0..5000usize), 0..8),
    ) {
        let (mut encoder, mut wire, mut body) = (Encoder::new(Vec::new(), true), Vec::new(), Vec::new());
        let mut write = |encoder: &mut Encoder<Bytes>, most: usize| {
            let (slices, count) = encoder.slices();
            let before = wire.len();
            wire.extend(slices[..count].iter().flat_map(|slice| slice.iter()).take(most));
            encoder.advance(wire.len() - before);
        };
        for (number, (length, most)) in (0..).zip(steps) {
            body.extend(vec![number; length]);
            encoder.push(Bytes::from(vec![number; length]));
            write(&mut encoder, most);
        }
        encoder.finish(None);
        while !encoder.is_empty() {
            write(&mut encoder, 2049);
        }
        prop_assert_eq!(decode(&wire, 1000, Sender::Client), Ok((body, true, BytesMut::new())));
    }
}
