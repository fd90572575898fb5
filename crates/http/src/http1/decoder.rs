//! Reads a message's body, and finds where it ends (RFC 9112, sections 6.3 and 7.1).

use bytes::{Buf, BytesMut};

use super::{
    framing::Framing,
    lines::{self, HEADER_COUNT_LIMIT, Lines, has_control_byte},
};
use crate::{frame::Frame, headers::Headers, malformed::Malformed};

/// A client's chunk extensions may take this much in all, and so may its trailers.
const CLIENT_LIMIT: usize = 16 << 10;
/// A backend's stream may have any number of extensions, so only each line is limited.
const BACKEND_LINE_LIMIT: usize = 4 << 10;
const BACKEND_TRAILERS_LIMIT: usize = 64 << 10;
/// A line may have this many bytes for its size before the rest counts as an extension.
const SIZE_DIGITS: usize = 16;

/// Who sent a body. Clients get tighter limits, and no leeway in their trailers.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Sender {
    Client,
    Backend,
}

#[derive(Debug)]
pub struct Decoder {
    state: State,
    sender: Sender,
    /// The bytes that are still allowed for extensions, or for trailers once those have begun.
    allowance: usize,
    trailers: Option<Box<Headers>>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum State {
    /// This many bytes are left. 0 is the end, whatever the framing was.
    Length(u64),
    UntilClose,
    ChunkSize,
    ChunkData(u64),
    ChunkEnd,
    Trailers,
}

impl Decoder {
    #[inline]
    pub fn new(framing: Framing, sender: Sender) -> Self {
        let state = match framing {
            Framing::Length(length) => State::Length(length),
            Framing::Chunked => State::ChunkSize,
            Framing::UntilClose => State::UntilClose,
        };
        let allowance = if sender == Sender::Client { CLIENT_LIMIT } else { BACKEND_LINE_LIMIT };
        Self { state, sender, allowance, trailers: None }
    }

    /// Takes the next frame from `buffer`. `None` means that the body has ended or more bytes are
    /// needed.
    pub fn decode(&mut self, buffer: &mut BytesMut) -> Result<Option<Frame>, Malformed> {
        while !buffer.is_empty() {
            match self.state {
                State::Length(0) => break,
                State::Length(left) => {
                    let (data, left) = take(buffer, left);
                    self.state = State::Length(left);
                    return Ok(Some(data));
                }
                State::UntilClose => return Ok(Some(take(buffer, u64::MAX).0)),
                State::ChunkData(left) => {
                    let (data, left) = take(buffer, left);
                    self.state = if left == 0 { State::ChunkEnd } else { State::ChunkData(left) };
                    return Ok(Some(data));
                }
                State::ChunkEnd => match buffer[..] {
                    [b'\r'] => break,
                    [b'\r', b'\n', ..] => {
                        buffer.advance(2);
                        self.state = State::ChunkSize;
                    }
                    _ => return Err(Malformed::ChunkEnd),
                },
                State::ChunkSize => match self.read_size(buffer)? {
                    Some(length) => buffer.advance(length),
                    None => break,
                },
                State::Trailers => match self.read_trailer(buffer)? {
                    Some(length) => buffer.advance(length),
                    None => break,
                },
            }
        }
        Ok(self.trailers.take_if(|_| self.state == State::Length(0)).map(Frame::Trailers))
    }

    #[inline]
    pub fn is_done(&self) -> bool {
        self.state == State::Length(0)
    }

    /// The bytes that are still to come, if that is known.
    #[inline]
    pub fn remaining(&self) -> Option<u64> {
        if let State::Length(left) = self.state { Some(left) } else { None }
    }

    /// Notes that `count` of the [remaining](Self::remaining) bytes were passed on unread.
    pub fn skip(&mut self, count: u64) {
        if let State::Length(left) = &mut self.state {
            *left = left.saturating_sub(count);
        }
    }

    /// Whether the sender's close is the body's end, rather than a cut.
    pub fn end_at_close(&mut self) -> bool {
        if self.state == State::UntilClose {
            self.state = State::Length(0);
        }
        self.is_done()
    }

    /// Reads the line that starts a chunk, and returns its length. It must end in CRLF, since a
    /// program that reads past a lone LF would take the chunk's data for an extension.
    fn read_size(&mut self, bytes: &[u8]) -> Result<Option<usize>, Malformed> {
        let end = memchr::memchr2(b'\r', b'\n', bytes).unwrap_or(bytes.len());
        let (line, ending) = bytes.split_at(end);
        let digits = line.iter().take(SIZE_DIGITS).take_while(|byte| byte.is_ascii_hexdigit());
        let (size, rest) = line.split_at(digits.count());
        if size.is_empty() || rest.len() >= self.allowance {
            return Err(Malformed::ChunkSize);
        }
        match ending {
            [] | [b'\r'] => return Ok(None),
            [b'\r', b'\n', ..] => {}
            _ => return Err(Malformed::ChunkSize),
        }
        if rest.iter().find(|byte| !matches!(byte, b' ' | b'\t')).is_some_and(|&byte| byte != b';')
        {
            return Err(Malformed::ChunkSize);
        }
        let digit = |byte: &u8| u64::from(char::from(*byte).to_digit(16).unwrap_or(0));
        let size = size.iter().fold(0, |sum, byte| sum << 4 | digit(byte));
        (self.state, self.allowance) = match (size, self.sender) {
            (0, Sender::Client) => (State::Trailers, CLIENT_LIMIT),
            (0, Sender::Backend) => (State::Trailers, BACKEND_TRAILERS_LIMIT),
            (_, Sender::Client) => (State::ChunkData(size), self.allowance - rest.len()),
            (_, Sender::Backend) => (State::ChunkData(size), self.allowance),
        };
        Ok(Some(end + 2))
    }

    /// Reads one trailer, or the empty line that ends the body, and returns its length.
    fn read_trailer(&mut self, bytes: &[u8]) -> Result<Option<usize>, Malformed> {
        let mut lines = Lines::new(bytes);
        let line = lines.next_line().map_err(|_| Malformed::Trailers)?;
        let length = if line.is_some() { lines.position } else { bytes.len() };
        if length >= self.allowance {
            return Err(Malformed::Trailers);
        }
        let Some(line) = line else { return Ok(None) };
        self.allowance -= length;
        let is_strict = self.sender == Sender::Client;
        if is_strict && (length != line.end + 2 || has_control_byte(&bytes[line.clone()])) {
            return Err(Malformed::Trailers);
        }
        if line.is_empty() {
            self.state = State::Length(0);
            return Ok(Some(length));
        }
        let field = lines::header(bytes, line).map_err(|_| Malformed::Trailers)?;
        let trailers = self.trailers.get_or_insert_default();
        if trailers.fields.len() == HEADER_COUNT_LIMIT || is_strict && !field.key.is_token() {
            return Err(Malformed::Trailers);
        }
        let field = trailers.store(&bytes[field.name()], field.key, &bytes[field.value()]);
        trailers.push(field);
        Ok(Some(length))
    }
}

/// Up to `left` bytes, and how many are left after them.
#[inline]
fn take(buffer: &mut BytesMut, left: u64) -> (Frame, u64) {
    let length = left.min(buffer.len() as u64);
    (Frame::Data(buffer.split_to(length as usize).freeze()), left - length)
}
