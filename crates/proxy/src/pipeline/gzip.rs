//! Compresses a response a slice at a time, and lets the worker's other requests run in between.

use std::{
    io::Write,
    pin::pin,
    task::{Context, Poll},
};

use bytes::Bytes;
use flate2::{Compression, Crc, write::DeflateEncoder};
use lodesman_http::Frame;

use crate::{
    client::SendQueue,
    upstream::{BodySource, Failure},
};

/// Compressing this much takes about a millisecond at the highest level.
const SLICE: usize = 16 << 10;

pub(super) type Next = Option<Result<Frame, Failure>>;

pub(super) struct Gzip {
    level: Compression,
    /// The encoder writes to memory, so it cannot fail. If the response may not keep its memory, it
    /// is flushed and dropped after each slice, and a new one continues. That compresses a little
    /// worse.
    encoder: Option<DeflateEncoder<Vec<u8>>>,
    checksum: Crc,
    /// Read from the source, and not compressed yet.
    input: Bytes,
    output: Vec<u8>,
    pub consumed: u64,
    since_yield: usize,
    has_unflushed: bool,
    /// How the source ended. This is yielded after the last of the data.
    end: Option<Next>,
}

impl Gzip {
    pub fn new(level: u32) -> Self {
        Self {
            level: Compression::new(level),
            encoder: None,
            checksum: Crc::new(),
            input: Bytes::new(),
            output: header(level).into(),
            consumed: 0,
            since_yield: 0,
            has_unflushed: false,
            end: None,
        }
    }

    pub fn poll_frame(
        &mut self,
        source: &mut BodySource,
        send_queue: Option<&SendQueue>,
        cx: &mut Context<'_>,
    ) -> Poll<Next> {
        loop {
            if !self.output.is_empty() {
                return Poll::Ready(Some(Ok(Frame::Data(std::mem::take(&mut self.output).into()))));
            }
            if let Some(end) = &mut self.end {
                return Poll::Ready(end.take());
            }
            if self.since_yield >= SLICE {
                self.since_yield = 0;
                // This wakes the task again only after the worker has looked at its sockets.
                if pin!(tokio::task::yield_now()).poll(cx).is_pending() {
                    return Poll::Pending;
                }
            }
            if !self.input.is_empty() {
                self.compress_slice(send_queue.is_some_and(SendQueue::keep_encoder));
                continue;
            }
            match source.poll_frame(cx) {
                // The backend has paused, so the client gets what has been compressed so far.
                Poll::Pending if self.has_unflushed => self.flush(),
                Poll::Pending => return Poll::Pending,
                Poll::Ready(Some(Ok(Frame::Data(data)))) => {
                    self.input = data;
                    self.consumed += self.input.len() as u64;
                }
                Poll::Ready(end) => {
                    match end {
                        // A response that was cut off gets no checksum, so that the client sees it
                        // is incomplete.
                        Some(Err(_)) => self.flush(),
                        _ => self.finish(),
                    }
                    self.end = Some(end);
                }
            }
        }
    }

    fn compress_slice(&mut self, keeps_encoder: bool) {
        let slice = self.input.split_to(self.input.len().min(SLICE));
        self.checksum.update(&slice);
        self.encode(|encoder| encoder.write_all(&slice));
        self.since_yield += slice.len();
        self.has_unflushed = true;
        if !keeps_encoder {
            self.flush();
            // Making an encoder is itself work, however short the slice.
            (self.encoder, self.since_yield) = (None, SLICE);
        }
    }

    fn flush(&mut self) {
        self.encode(Write::flush);
        self.has_unflushed = false;
    }

    fn finish(&mut self) {
        self.encode(DeflateEncoder::try_finish);
        self.encoder = None;
        self.output.extend(self.checksum.sum().to_le_bytes());
        self.output.extend(self.checksum.amount().to_le_bytes());
    }

    fn encode(&mut self, step: impl FnOnce(&mut DeflateEncoder<Vec<u8>>) -> std::io::Result<()>) {
        let encoder =
            self.encoder.get_or_insert_with(|| DeflateEncoder::new(Vec::new(), self.level));
        drop(step(encoder));
        self.output.append(encoder.get_mut());
    }
}

/// The gzip header of RFC 1952, with no file name, time or operating system. One byte marks the
/// fastest and the best level.
fn header(level: u32) -> [u8; 10] {
    let mark = match level {
        ..=1 => 4,
        9.. => 2,
        _ => 0,
    };
    [0x1f, 0x8b, 8, 0, 0, 0, 0, 0, mark, 255]
}

#[cfg(test)]
mod tests {
    use std::{future::poll_fn, io::Read};

    use super::*;

    #[tokio::test]
    async fn a_source_that_is_always_ready_still_yields_after_every_slice() {
        let content = vec![b'x'; 10 * SLICE];
        let (mut gzip, mut source) = (Gzip::new(1), BodySource::Whole(content.clone().into()));
        let (mut packed, mut unpacked, mut yields) = (Vec::new(), Vec::new(), 0);
        let mut poll = |cx: &mut Context<'_>| {
            let next = gzip.poll_frame(&mut source, None, cx);
            yields += usize::from(next.is_pending());
            next
        };
        while let Some(frame) = poll_fn(&mut poll).await {
            packed.extend(frame.unwrap().into_data().unwrap());
        }
        flate2::read::GzDecoder::new(&packed[..]).read_to_end(&mut unpacked).unwrap();
        assert!(unpacked == content);
        assert_eq!(yields, 10);
    }
}
