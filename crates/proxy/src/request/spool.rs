//! Holds a large request body in a temporary file. The file has no name, so a crash leaves nothing
//! behind, and its I/O runs on blocking threads, so no worker waits for the disk.

use std::{
    fs::File,
    io::{self, Write},
    os::unix::fs::FileExt,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
};

use bytes::Bytes;
use tokio::{
    runtime::Handle,
    task::{JoinHandle, spawn_blocking},
};

const READ_SIZE: u64 = 128 << 10;

/// The file, and one reader's position in it.
#[derive(Default)]
pub(super) struct Spool {
    /// `None` until something is written.
    file: Option<Arc<File>>,
    length: u64,
    position: u64,
    reading: Option<JoinHandle<io::Result<Vec<u8>>>>,
}

impl Spool {
    pub async fn append(&mut self, data: Vec<u8>) -> io::Result<()> {
        let file = self.file.take();
        self.length += data.len() as u64;
        let write = move || {
            let file = file.map_or_else(|| tempfile::tempfile().map(Arc::new), Ok)?;
            (&*file).write_all(&data)?;
            io::Result::Ok(file)
        };
        self.file = Some(spawn_blocking(write).await??);
        Ok(())
    }

    pub fn second_reading(&self) -> Self {
        Self { file: self.file.clone(), length: self.length, position: 0, reading: None }
    }

    pub fn rewind(&mut self) {
        (self.position, self.reading) = (0, None);
    }

    pub fn is_end(&self) -> bool {
        self.position == self.length
    }

    /// A backend that stops reading leaves a piece in memory, so the caller can `limit` its size.
    pub fn poll_read(
        &mut self,
        cx: &mut Context<'_>,
        limit: Option<usize>,
    ) -> Poll<Option<io::Result<Bytes>>> {
        let Some(file) = self.file.as_ref().filter(|_| !self.is_end()) else {
            return Poll::Ready(None);
        };
        let (position, size) = (self.position, READ_SIZE.min(self.length - self.position));
        let size = limit.map_or(size, |limit| size.min(limit as u64));
        let reading = self.reading.get_or_insert_with(|| {
            let file = file.clone();
            spawn_blocking(move || {
                let mut data = vec![0; size as usize];
                file.read_exact_at(&mut data, position).map(|()| data)
            })
        });
        let read = ready!(Pin::new(reading).poll(cx));
        self.reading = None;
        let data = read??;
        self.position += data.len() as u64;
        Poll::Ready(Some(Ok(data.into())))
    }
}

impl Drop for Spool {
    /// Closing the file frees its blocks, which can be slow, so a blocking thread does it.
    fn drop(&mut self) {
        if let (Some(file), Ok(runtime)) = (self.file.take(), Handle::try_current()) {
            runtime.spawn_blocking(move || drop(file));
        }
    }
}
