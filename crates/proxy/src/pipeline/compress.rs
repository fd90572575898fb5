//! Compresses a response a slice at a time, and lets the worker's other requests run in between.
//! The submodules are the two formats.

mod brotli;
mod gzip;

use std::{
    pin::pin,
    task::{Context, Poll},
};

use bytes::Bytes;
use lodesman_http::Frame;

use self::{brotli::Brotli, gzip::Gzip};
use crate::{
    client::SendQueue,
    upstream::{BodySource, Failure},
};

/// Compressing this much takes about a millisecond at gzip's highest level.
const SLICE: usize = 16 << 10;

pub(super) type Next = Option<Result<Frame, Failure>>;

/// A compressed format. Each method appends what it produces to `output`.
trait Format {
    /// About how many bytes the encoder's tables take.
    fn memory(&self) -> usize;
    fn write(&mut self, slice: &[u8], output: &mut Vec<u8>);
    /// Afterwards, the client can decode all that has been written.
    fn flush(&mut self, output: &mut Vec<u8>);
    /// Frees the tables after a flush. A new encoder continues the stream, which compresses a little
    /// worse.
    fn drop_encoder(&mut self);
    fn finish(&mut self, output: &mut Vec<u8>);
}

pub(super) struct Compressor {
    format: Box<dyn Format>,
    /// Read from the source, and not compressed yet.
    input: Bytes,
    output: Vec<u8>,
    pub consumed: u64,
    since_yield: usize,
    has_unflushed: bool,
    /// How the source ended. This is yielded after the last of the data.
    end: Option<Next>,
}

impl Compressor {
    pub fn gzip(level: u32) -> Self {
        Self::new(Box::new(Gzip::new(level)), gzip::header(level).into())
    }

    pub fn brotli(level: u32) -> Self {
        Self::new(Box::new(Brotli::new(level)), Vec::new())
    }

    fn new(format: Box<dyn Format>, output: Vec<u8>) -> Self {
        let input = Bytes::new();
        Self { format, input, output, consumed: 0, since_yield: 0, has_unflushed: false, end: None }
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
                let memory = self.format.memory();
                self.compress_slice(send_queue.is_some_and(|queue| queue.keep_encoder(memory)));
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
                        // A response that was cut off gets no proper end, so that the client sees it
                        // is incomplete.
                        Some(Err(_)) => self.flush(),
                        _ => self.format.finish(&mut self.output),
                    }
                    self.format.drop_encoder();
                    self.end = Some(end);
                }
            }
        }
    }

    fn compress_slice(&mut self, keeps_encoder: bool) {
        let slice = self.input.split_to(self.input.len().min(SLICE));
        self.format.write(&slice, &mut self.output);
        self.since_yield += slice.len();
        self.has_unflushed = true;
        if !keeps_encoder {
            self.flush();
            self.format.drop_encoder();
            // Making an encoder is itself work, however short the slice.
            self.since_yield = SLICE;
        }
    }

    fn flush(&mut self) {
        self.format.flush(&mut self.output);
        self.has_unflushed = false;
    }
}

#[cfg(test)]
mod tests {
    use std::{future::poll_fn, io::Read};

    use super::*;

    /// The compressed bytes, and how often the compressor let others run.
    async fn compress(mut compressor: Compressor, content: &[u8]) -> (Vec<u8>, usize) {
        let mut source = BodySource::Whole(content.to_vec().into());
        let (mut packed, mut yields) = (Vec::new(), 0);
        let mut poll = |cx: &mut Context<'_>| {
            let next = compressor.poll_frame(&mut source, None, cx);
            yields += usize::from(next.is_pending());
            next
        };
        while let Some(frame) = poll_fn(&mut poll).await {
            packed.extend(frame.unwrap().into_data().unwrap());
        }
        (packed, yields)
    }

    #[tokio::test]
    async fn a_source_that_is_always_ready_still_yields_after_every_slice() {
        let content = vec![b'x'; 10 * SLICE];
        let (gzip, brotli) = tokio::join!(
            compress(Compressor::gzip(1), &content),
            compress(Compressor::brotli(4), &content)
        );
        let mut unpacked = Vec::new();
        flate2::read::GzDecoder::new(&gzip.0[..]).read_to_end(&mut unpacked).unwrap();
        ::brotli::BrotliDecompress(&mut &brotli.0[..], &mut unpacked).unwrap();
        assert!(unpacked == content.repeat(2));
        assert_eq!((gzip.1, brotli.1), (10, 10));
    }
}
