//! The gzip format of RFC 1952: a header, a deflate stream and a checksum.

use std::io::{self, Write};

use flate2::{Compression, Crc, write::DeflateEncoder};

use super::Format;

pub(super) struct Gzip {
    level: Compression,
    /// It writes to memory, so it cannot fail.
    encoder: Option<DeflateEncoder<Vec<u8>>>,
    checksum: Crc,
}

impl Gzip {
    pub fn new(level: u32) -> Self {
        Self { level: Compression::new(level), encoder: None, checksum: Crc::new() }
    }

    fn encode(
        &mut self,
        output: &mut Vec<u8>,
        step: impl FnOnce(&mut DeflateEncoder<Vec<u8>>) -> io::Result<()>,
    ) {
        let encoder =
            self.encoder.get_or_insert_with(|| DeflateEncoder::new(Vec::new(), self.level));
        drop(step(encoder));
        output.append(encoder.get_mut());
    }
}

impl Format for Gzip {
    fn memory(&self) -> usize {
        320 << 10
    }

    fn write(&mut self, slice: &[u8], output: &mut Vec<u8>) {
        self.checksum.update(slice);
        self.encode(output, |encoder| encoder.write_all(slice));
    }

    fn flush(&mut self, output: &mut Vec<u8>) {
        self.encode(output, Write::flush);
    }

    fn drop_encoder(&mut self) {
        self.encoder = None;
    }

    fn finish(&mut self, output: &mut Vec<u8>) {
        self.encode(output, DeflateEncoder::try_finish);
        output.extend(self.checksum.sum().to_le_bytes());
        output.extend(self.checksum.amount().to_le_bytes());
    }
}

/// A header with no file name, time or operating system. One byte marks the fastest and the best
/// level.
pub(super) fn header(level: u32) -> [u8; 10] {
    let mark = match level {
        ..=1 => 4,
        9.. => 2,
        _ => 0,
    };
    [0x1f, 0x8b, 8, 0, 0, 0, 0, 0, mark, 255]
}
