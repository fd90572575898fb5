//! Holds one worker's access log lines until `log_writer` takes them.

use crate::panics;

/// When a worker's buffer is this full, further lines are dropped and counted.
const BUFFER_LIMIT: usize = 8 << 20;

#[derive(Default)]
pub(crate) struct LogBuffer {
    lines: Vec<u8>,
    pub dropped: u64,
}

impl LogBuffer {
    /// Adds the line that `write` produces. Returns whether the writer thread needs waking.
    pub fn append(&mut self, write: impl FnOnce(&mut Vec<u8>)) -> bool {
        if self.lines.len() >= BUFFER_LIMIT {
            self.dropped += 1;
            return false;
        }
        let start = self.lines.len();
        // After a panic, half a line would run into the next request's line.
        if panics::contain(|| write(&mut self.lines)).is_none() {
            self.lines.truncate(start);
            self.dropped += 1;
        }
        start == 0
    }

    /// Takes the lines, and leaves the emptied buffer `spare` in their place.
    pub fn swap(&mut self, spare: &mut Vec<u8>) {
        std::mem::swap(&mut self.lines, spare);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_that_panics_is_dropped_whole() {
        let mut buffer = LogBuffer::default();
        buffer.append(|line| line.extend(b"first\n"));
        buffer.append(|line| {
            line.extend(b"half");
            panic!("a bug");
        });
        assert_eq!((&buffer.lines[..], buffer.dropped), (&b"first\n"[..], 1));
    }
}
