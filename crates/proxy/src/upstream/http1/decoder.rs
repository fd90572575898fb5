//! Reads the body of a backend's HTTP/1.1 response and finds where it ends (RFC 9112, sections 6.3
//! and 7.1).

use bytes::{Buf, Bytes, BytesMut};
use http::{HeaderMap, HeaderName, HeaderValue};
use http_body::Frame;

/// The limits on a response's head, which also apply to its trailers.
pub(super) const HEAD_LIMIT: usize = 64 << 10;
pub(super) const HEADER_COUNT_LIMIT: usize = 256;
const SIZE_LINE_LIMIT: usize = 4 << 10;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Decoder {
    /// This many bytes are left; 0 is the end, whatever the framing was.
    Length(u64),
    UntilClose,
    ChunkSize,
    ChunkData(u64),
    ChunkEnd,
    Trailers,
}

impl Decoder {
    /// Takes the next frame from `buffer`. `None` means that the body has ended or more bytes are
    /// needed.
    pub fn decode(&mut self, buffer: &mut BytesMut) -> Result<Option<Frame<Bytes>>, &'static str> {
        while !buffer.is_empty() {
            match *self {
                Self::Length(0) => break,
                Self::Length(left) => {
                    let (data, left) = take(buffer, left);
                    *self = Self::Length(left);
                    return Ok(Some(data));
                }
                Self::UntilClose => return Ok(Some(take(buffer, u64::MAX).0)),
                Self::ChunkData(left) => {
                    let (data, left) = take(buffer, left);
                    *self = if left == 0 { Self::ChunkEnd } else { Self::ChunkData(left) };
                    return Ok(Some(data));
                }
                Self::ChunkEnd => match buffer[..] {
                    [b'\r'] => break,
                    [b'\r', b'\n', ..] => {
                        buffer.advance(2);
                        *self = Self::ChunkSize;
                    }
                    _ => return Err("a chunk is longer than its size"),
                },
                Self::ChunkSize => match httparse::parse_chunk_size(buffer) {
                    Ok(httparse::Status::Complete((length, size)))
                        if buffer[0].is_ascii_hexdigit() =>
                    {
                        buffer.advance(length);
                        *self = if size == 0 { Self::Trailers } else { Self::ChunkData(size) };
                    }
                    Ok(httparse::Status::Partial) if buffer.len() <= SIZE_LINE_LIMIT => break,
                    _ => return Err("a chunk's size is invalid"),
                },
                Self::Trailers => return self.trailers(buffer),
            }
        }
        Ok(None)
    }

    pub fn is_done(self) -> bool {
        self == Self::Length(0)
    }

    pub fn remaining(self) -> Option<u64> {
        if let Self::Length(left) = self { Some(left) } else { None }
    }

    /// Whether the backend's close is the body's end, rather than a cut.
    pub fn end_at_close(&mut self) -> bool {
        if *self == Self::UntilClose {
            *self = Self::Length(0);
        }
        self.is_done()
    }

    fn trailers(&mut self, buffer: &mut BytesMut) -> Result<Option<Frame<Bytes>>, &'static str> {
        const INVALID: &str = "its trailers are invalid";
        let room = if buffer.starts_with(b"\r\n") { 0 } else { HEADER_COUNT_LIMIT };
        let mut space = vec![httparse::EMPTY_HEADER; room];
        let (length, lines) = match httparse::parse_headers(buffer, &mut space) {
            Ok(httparse::Status::Complete(parsed)) => parsed,
            Ok(httparse::Status::Partial) if buffer.len() <= HEAD_LIMIT => return Ok(None),
            _ => return Err(INVALID),
        };
        let fields = lines.iter().map(|line| {
            Some((HeaderName::try_from(line.name).ok()?, HeaderValue::from_bytes(line.value).ok()?))
        });
        let trailers = fields.collect::<Option<HeaderMap>>().ok_or(INVALID)?;
        buffer.advance(length);
        *self = Self::Length(0);
        Ok((!trailers.is_empty()).then(|| Frame::trailers(trailers)))
    }
}

/// Up to `left` bytes, and how many are left after them.
fn take(buffer: &mut BytesMut, left: u64) -> (Frame<Bytes>, u64) {
    let length = left.min(buffer.len() as u64);
    (Frame::data(buffer.split_to(length as usize).freeze()), left - length)
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    /// The body, whether it ended, and what was left unread.
    fn decode(text: &[u8], step: usize) -> Result<(Vec<u8>, bool, BytesMut), &'static str> {
        let (mut decoder, mut buffer, mut body) = (Decoder::ChunkSize, BytesMut::new(), Vec::new());
        for piece in text.chunks(step) {
            buffer.extend_from_slice(piece);
            while let Some(frame) = decoder.decode(&mut buffer)? {
                body.extend(frame.into_data().unwrap_or_default());
            }
        }
        Ok((body, decoder.is_done(), buffer))
    }

    #[test]
    fn bad_chunks_are_refused() {
        for text in [
            "\r\n",
            "x\r\n",
            "1\r\nab\r\n",
            "-1\r\n",
            "10000000000000000\r\n",
            "0\r\nno colon\r\n\r\n",
        ] {
            assert!(decode(text.as_bytes(), 1).is_err(), "{text:?}");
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
            let followed = decode(format!("{text}next").as_bytes(), step);
            prop_assert_eq!(followed, Ok((body.into_bytes(), true, "next".into())));
            prop_assert!(!decode(&text.as_bytes()[..text.len() - 1], step).unwrap().1);
        }
    }
}
