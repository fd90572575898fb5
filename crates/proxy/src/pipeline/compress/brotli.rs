//! The Brotli format of RFC 7932: a header, and then blocks of which the last is marked.

use std::io::{self, Write};

use brotli::{CompressorWriter, enc::BrotliEncoderParams};

use super::{Format, SLICE};

/// Repeats are looked for in the last 256 KiB. The encoder's buffer takes twice that.
const WINDOW_BITS: i32 = 18;
/// The levels below this use another algorithm, which cannot continue a stream with small tables.
const LOWEST_LEVEL: u32 = 2;
const BUFFER_LENGTH: usize = 4 << 10;
/// An empty block with the mark of the last one. It may follow any flush.
const LAST_BLOCK: u8 = 0b11;

pub(super) struct Brotli {
    level: u32,
    /// It writes to memory, so it cannot fail.
    encoder: Option<Box<CompressorWriter<Vec<u8>>>>,
    /// An encoder has written the stream's header.
    has_begun: bool,
    unflushed: usize,
}

impl Brotli {
    pub fn new(level: u32) -> Self {
        Self { level, encoder: None, has_begun: false, unflushed: 0 }
    }

    fn encode(
        &mut self,
        output: &mut Vec<u8>,
        step: impl FnOnce(&mut CompressorWriter<Vec<u8>>) -> io::Result<()>,
    ) {
        let encoder = self.encoder.get_or_insert_with(|| {
            // An encoder that continues a stream must assume nothing about the bytes before its
            // own, which is what `catable` means.
            let continues = std::mem::replace(&mut self.has_begun, true);
            let parameters = BrotliEncoderParams {
                quality: self.level.max(LOWEST_LEVEL).cast_signed(),
                lgwin: WINDOW_BITS,
                catable: continues,
                use_dictionary: !continues,
                bare_stream: continues,
                ..BrotliEncoderParams::default()
            };
            Box::new(CompressorWriter::with_params(Vec::new(), BUFFER_LENGTH, &parameters))
        });
        drop(step(encoder));
        output.append(encoder.get_mut());
    }
}

impl Format for Brotli {
    fn memory(&self) -> usize {
        match self.level {
            ..=4 => 3 << 19,
            5 => 2 << 20,
            _ => 3 << 20,
        }
    }

    fn write(&mut self, slice: &[u8], output: &mut Vec<u8>) {
        self.encode(output, |encoder| encoder.write_all(slice));
        self.unflushed += slice.len();
        // Left alone, the encoder gathers many slices and then works on all of them at once.
        if self.unflushed >= SLICE {
            self.flush(output);
        }
    }

    fn flush(&mut self, output: &mut Vec<u8>) {
        if std::mem::take(&mut self.unflushed) > 0 || !self.has_begun {
            self.encode(output, Write::flush);
        }
    }

    fn drop_encoder(&mut self) {
        self.encoder = None;
    }

    fn finish(&mut self, output: &mut Vec<u8>) {
        self.flush(output);
        output.push(LAST_BLOCK);
    }
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*, test_runner::RngSeed};

    use super::*;

    /// Some of these are in Brotli's built-in dictionary, which only the first encoder may use.
    const WORDS: [&str; 6] = ["information ", "</div>", "x", "The government ", "é", "\0\0\0\0"];

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            cases: 100,
            ..Default::default()
        })]

        #[test]
        fn a_stream_decodes_wherever_its_encoder_was_replaced(
            level in 0..=6_u32,
            slices in vec((vec(0..WORDS.len(), 1..200), 1..2000_usize, any::<bool>()), 0..5),
        ) {
            let (mut brotli, mut content, mut packed) = (Brotli::new(level), Vec::new(), Vec::new());
            for (words, length, replaces) in slices {
                let slice: Vec<_> =
                    words.iter().flat_map(|word| WORDS[*word].bytes()).take(length).collect();
                brotli.write(&slice, &mut packed);
                content.extend(slice);
                if replaces {
                    brotli.flush(&mut packed);
                    brotli.drop_encoder();
                }
            }
            brotli.finish(&mut packed);
            let mut unpacked = Vec::new();
            brotli::BrotliDecompress(&mut &packed[..], &mut unpacked).unwrap();
            prop_assert_eq!(unpacked, content);
        }
    }
}
