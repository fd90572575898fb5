//! Logs and counts the requests that h2 refuses by itself. It tells us of none of them, so they are
//! read from the frames that it sends: a `RST_STREAM` or a `GOAWAY` that blames the client.

use std::{collections::VecDeque, rc::Rc};

use h2::Reason;
use http::Version;
use lodesman_http::{Malformed, Request};

use crate::{client::Client, request::RequestContext};

const FRAME_HEADER_LENGTH: usize = 9;
const RST_STREAM: u8 = 3;
const GOAWAY: u8 = 7;
/// The proxy's own resets use none of these.
const BLAMING: [Reason; 6] = [
    Reason::PROTOCOL_ERROR,
    Reason::FLOW_CONTROL_ERROR,
    Reason::FRAME_SIZE_ERROR,
    Reason::REFUSED_STREAM,
    Reason::COMPRESSION_ERROR,
    Reason::ENHANCE_YOUR_CALM,
];
const REMEMBERED_STREAMS: usize = 128;

#[derive(Default)]
pub(super) struct Refusals {
    /// The current frame's header, and its error code if it has one.
    start: [u8; FRAME_HEADER_LENGTH + 8],
    filled: usize,
    /// The bytes of the last frame that are still to come.
    to_skip: usize,
    /// The stream of each refusal that is not reported yet. Stream 0 is the whole connection.
    found: Vec<u32>,
    /// The latest streams that became requests. Each of those logs itself, even if it is reset.
    accepted: VecDeque<u32>,
}

impl Refusals {
    /// Takes the next bytes that go to the client.
    pub fn watch(&mut self, mut bytes: &[u8]) {
        while let Some(rest @ [_, ..]) = bytes.get(self.to_skip..) {
            let taken;
            (taken, bytes) = rest.split_at(rest.len().min(self.wanted() - self.filled));
            self.start[self.filled..][..taken.len()].copy_from_slice(taken);
            (self.filled, self.to_skip) = (self.filled + taken.len(), 0);
            if self.filled == self.wanted() {
                self.end_frame();
            }
        }
        self.to_skip -= bytes.len();
    }

    pub fn note_accepted(&mut self, stream: u32) {
        self.accepted.truncate(REMEMBERED_STREAMS - 1);
        self.accepted.push_front(stream);
    }

    pub fn report(&mut self, client: &Rc<Client>) {
        for stream in self.found.drain(..).filter(|stream| !self.accepted.contains(stream)) {
            let cause =
                if stream == 0 { Malformed::Http2Connection } else { Malformed::Http2Stream };
            let request = Request::unreadable(b"- - HTTP/2.0", Version::HTTP_2);
            let mut context = RequestContext::open(client, request);
            (context.malformed, context.status) = (Some(cause), cause.status().as_u16());
        }
    }

    /// How much of the current frame has to be read.
    fn wanted(&self) -> usize {
        match self.start[3] {
            RST_STREAM if self.filled >= FRAME_HEADER_LENGTH => FRAME_HEADER_LENGTH + 4,
            GOAWAY if self.filled >= FRAME_HEADER_LENGTH => FRAME_HEADER_LENGTH + 8,
            _ => FRAME_HEADER_LENGTH,
        }
    }

    fn end_frame(&mut self) {
        let number = |bytes: &[u8]| bytes.iter().fold(0, |sum, &byte| sum << 8 | u32::from(byte));
        let (header, payload) = self.start[..self.filled].split_at(FRAME_HEADER_LENGTH);
        if payload.last_chunk::<4>().is_some_and(|code| BLAMING.contains(&number(code).into())) {
            self.found.push(number(&header[5..]));
        }
        self.to_skip = (number(&header[..3]) as usize).saturating_sub(payload.len());
        self.filled = 0;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_frames_that_blame_the_client_are_found_however_they_are_cut() {
        let frame = |kind, stream, payload: &[u8]| {
            [&[0, 0, payload.len() as u8, kind, 0, 0, 0, 0, stream], payload].concat()
        };
        let refusal = frame(RST_STREAM, 5, &[0, 0, 0, 1]);
        let bytes = [
            frame(4, 0, &[]),
            frame(0, 1, &refusal),
            frame(RST_STREAM, 3, &[0, 0, 0, 8]),
            refusal,
            frame(GOAWAY, 0, &[0, 0, 0, 1, 0, 0, 0, 0]),
            frame(GOAWAY, 0, b"\0\0\0\0\0\0\0\x0bwhy"),
        ]
        .concat();
        for step in 1..=bytes.len() {
            let mut refusals = Refusals::default();
            bytes.chunks(step).for_each(|piece| refusals.watch(piece));
            assert_eq!(refusals.found, [5, 0], "{step} bytes at a time");
        }
    }
}
