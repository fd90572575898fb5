//! FastCGI's wire format. Both sides send records, each of which is an 8-byte header, up to 65,535
//! bytes of content, and some padding.

use bytes::{Buf, Bytes, BytesMut};
use http::StatusCode;
use lodesman_http::Malformed;

const VERSION: u8 = 1;
/// A connection carries only one request.
const REQUEST_ID: u8 = 1;
const HEADER_LENGTH: usize = 8;

const BEGIN_REQUEST: u8 = 1;
const END_REQUEST: u8 = 3;
const PARAMS: u8 = 4;
const STDIN: u8 = 5;
const STDOUT: u8 = 6;
const STDERR: u8 = 7;

/// Asks for the role of a responder, which closes the connection when it is done.
const RESPONDER: [u8; 8] = [0, 1, 0, 0, 0, 0, 0, 0];
/// The size of the records that carry a request's body.
const STDIN_LENGTH: usize = 32 << 10;

/// Splits what a backend sends into the script's output and its errors. It holds no bytes itself, so
/// a long record is passed on while it still arrives.
#[derive(Default)]
pub(super) struct RecordReader {
    /// The type of the current record, and how much of it is still to come.
    kind: u8,
    content: usize,
    padding: usize,
    has_ended: bool,
}

/// The records that come before the body.
///
/// php-fpm cannot read a parameter that is split between records. So, as in nginx, all of them must
/// fit into one.
pub(super) fn request_start(parameters: &[(Vec<u8>, Vec<u8>)]) -> Result<Vec<u8>, StatusCode> {
    let mut pairs = Vec::new();
    for (name, value) in parameters {
        for length in [name.len(), value.len()] {
            match length {
                ..128 => pairs.push(length as u8),
                _ => pairs.extend((length as u32 | 1 << 31).to_be_bytes()),
            }
        }
        pairs.extend_from_slice(name);
        pairs.extend_from_slice(value);
    }
    if pairs.len() > usize::from(u16::MAX) {
        return Err(StatusCode::REQUEST_HEADER_FIELDS_TOO_LARGE);
    }
    let mut start = Vec::with_capacity(pairs.len() + 5 * HEADER_LENGTH);
    write(&mut start, BEGIN_REQUEST, &RESPONDER);
    write(&mut start, PARAMS, &pairs);
    write(&mut start, PARAMS, &[]);
    Ok(start)
}

/// The records for a piece of the body, or with `None` for its end.
pub(super) fn standard_input(piece: Option<&[u8]>) -> Bytes {
    let length = piece.map_or(0, <[u8]>::len);
    let mut records = Vec::with_capacity(length + (length / STDIN_LENGTH + 1) * HEADER_LENGTH);
    match piece {
        Some(piece) => piece.chunks(STDIN_LENGTH).for_each(|it| write(&mut records, STDIN, it)),
        None => write(&mut records, STDIN, &[]),
    }
    records.into()
}

fn write(into: &mut Vec<u8>, kind: u8, content: &[u8]) {
    let [high, low] = (content.len() as u16).to_be_bytes();
    into.extend([VERSION, kind, 0, REQUEST_ID, high, low, 0, 0]);
    into.extend_from_slice(content);
}

impl RecordReader {
    /// Whether the backend has said that the output is complete. If it closes before that, the
    /// output is cut off.
    pub fn has_ended(&self) -> bool {
        self.has_ended
    }

    /// Takes all that it can from `input`.
    pub fn read(
        &mut self,
        input: &mut BytesMut,
        output: &mut BytesMut,
        errors: &mut Vec<u8>,
    ) -> Result<(), Malformed> {
        loop {
            let content = self.content.min(input.len());
            match self.kind {
                STDOUT if !self.has_ended => output.extend_from_slice(&input[..content]),
                STDERR => errors.extend_from_slice(&input[..content]),
                _ => {}
            }
            let padding = self.padding.min(input.len() - content);
            input.advance(content + padding);
            (self.content, self.padding) = (self.content - content, self.padding - padding);

            let Some(&header) = input.first_chunk::<HEADER_LENGTH>() else { return Ok(()) };
            let [
                VERSION,
                kind @ (STDOUT | STDERR | END_REQUEST),
                0,
                REQUEST_ID,
                high,
                low,
                padding,
                _,
            ] = header
            else {
                return Err(Malformed::FastCgiRecord);
            };
            input.advance(HEADER_LENGTH);
            (self.kind, self.padding) = (kind, padding.into());
            self.content = u16::from_be_bytes([high, low]).into();
            self.has_ended |= kind == END_REQUEST || kind == STDOUT && self.content == 0;
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*, test_runner::RngSeed};

    use super::*;

    #[test]
    fn an_http_response_is_not_taken_for_records() {
        let (mut input, mut output) = (BytesMut::from("HTTP/1.1 400 Bad Request"), BytesMut::new());
        let read = RecordReader::default().read(&mut input, &mut output, &mut Vec::new());
        assert_eq!(read, Err(Malformed::FastCgiRecord));
    }

    #[test]
    fn parameters_that_overflow_one_record_are_refused() {
        let start = |length| request_start(&[(b"A".to_vec(), vec![b'x'; length])]);
        assert_eq!(start(65_529).unwrap()[20..30], [255, 255, 0, 0, 1, 128, 0, 255, 249, b'A']);
        assert_eq!(start(65_530), Err(StatusCode::REQUEST_HEADER_FIELDS_TOO_LARGE));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn the_streams_are_the_same_however_the_bytes_arrive(
            records in vec((any::<bool>(), vec(any::<u8>(), 1..300), any::<u8>()), 0..8),
            piece in 1..400_usize,
        ) {
            let (mut wire, mut expected) = (Vec::new(), [Vec::new(), Vec::new()]);
            for (is_error, content, padding) in &records {
                let start = wire.len();
                write(&mut wire, if *is_error { STDERR } else { STDOUT }, content);
                wire[start + 6] = *padding;
                wire.resize(wire.len() + usize::from(*padding), 0);
                expected[usize::from(*is_error)].extend_from_slice(content);
            }
            let (mut reader, mut errors) = (RecordReader::default(), Vec::new());
            let (mut input, mut output) = (BytesMut::new(), BytesMut::new());
            let mut end = Vec::new();
            write(&mut end, END_REQUEST, &[0; 8]);
            for piece in wire.chunks(piece).chain([&end[..]]) {
                prop_assert!(!reader.has_ended());
                input.extend_from_slice(piece);
                reader.read(&mut input, &mut output, &mut errors).unwrap();
            }
            prop_assert!(reader.has_ended());
            prop_assert_eq!([output.to_vec(), errors], expected);
        }
    }
}
