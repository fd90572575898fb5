//! Streams `/metrics` to a scraper piece by piece. With thousands of busy routes, the whole text
//! would take more memory than the rest of the proxy.

use std::{
    io::{self, Write},
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
    time::Duration,
};

use bytes::Bytes;
use flate2::{Compression, write::GzEncoder};
use http_body::{Body, Frame};
use tokio::{
    runtime::Handle,
    sync::{Semaphore, mpsc},
    task::{JoinHandle, spawn_blocking},
};

use super::metrics::expose;
use crate::shared::Shared;

/// Limits the scrapes that run at once, since each holds a thread and a copy of all counts.
static TURNS: Semaphore = Semaphore::const_new(4);
/// A scrape is abandoned when its client has read nothing for this long.
const PATIENCE: Duration = Duration::from_secs(30);

pub(crate) struct Scrape {
    pieces: mpsc::Receiver<Bytes>,
    writer: JoinHandle<prometheus::Result<()>>,
}

/// Holds `None` once the scraper is given up, so that no later write waits for it again.
struct Pieces(Option<mpsc::Sender<Bytes>>);

impl Scrape {
    pub async fn start(shared: Arc<Shared>, is_compressed: bool) -> Self {
        let turn = TURNS.acquire().await;
        let (sender, pieces) = mpsc::channel(4);
        // A large scrape must not hold up probes and watches.
        let writer = spawn_blocking(move || {
            let (_turn, mut pieces) = (turn, Pieces(Some(sender)));
            if !is_compressed {
                return expose(&shared, &mut pieces);
            }
            let mut encoder = GzEncoder::new(pieces, Compression::fast());
            expose(&shared, &mut encoder)?;
            Ok(encoder.try_finish()?)
        });
        Self { pieces, writer }
    }
}

impl Body for Scrape {
    type Data = Bytes;
    type Error = io::Error;

    /// An abandoned scrape ends in an error, so that the scraper does not take it for complete.
    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        if let Some(piece) = ready!(self.pieces.poll_recv(cx)) {
            return Poll::Ready(Some(Ok(Frame::data(piece))));
        }
        let written = ready!(Pin::new(&mut self.writer).poll(cx))?;
        Poll::Ready(written.err().map(|error| Err(io::Error::other(error))))
    }
}

impl Write for Pieces {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let sender = self.0.take().ok_or(io::ErrorKind::BrokenPipe)?;
        let sending = sender.send_timeout(Bytes::copy_from_slice(bytes), PATIENCE);
        Handle::current().block_on(sending).map_err(io::Error::other)?;
        self.0 = Some(sender);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
