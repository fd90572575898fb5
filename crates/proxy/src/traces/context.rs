//! A span's place in its trace, as the `traceparent` header of W3C Trace Context carries it.

use std::ops::Range;

use lodesman_route::Fact;

/// The places of the fields in `00-TRACE-SPAN-FLAGS`.
const TRACE_ID: Range<usize> = 3..35;
const SPAN_ID: Range<usize> = 36..52;
const FLAGS: Range<usize> = 53..55;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct TraceContext {
    /// Neither id is ever 0.
    pub trace_id: u128,
    pub span_id: u64,
    pub is_sampled: bool,
}

impl TraceContext {
    /// `None` if the header is not valid. The request then starts a new trace.
    pub fn parse(header: &[u8]) -> Option<Self> {
        let (known, rest) = header.split_at_checked(FLAGS.end)?;
        let version = hex(&known[..2]).filter(|version| *version != 0xff)?;
        // A later version may add fields.
        let has_valid_end = rest.is_empty() || version > 0 && rest.starts_with(b"-");
        let has_dashes = [TRACE_ID, SPAN_ID, FLAGS].iter().all(|it| known[it.start - 1] == b'-');
        (has_valid_end && has_dashes).then_some(())?;
        Some(Self {
            trace_id: hex(&known[TRACE_ID]).filter(|id| *id != 0)?,
            span_id: hex(&known[SPAN_ID]).filter(|id| *id != 0)? as u64,
            is_sampled: hex(&known[FLAGS])? & 1 == 1,
        })
    }

    pub fn header(&self) -> [u8; FLAGS.end] {
        let mut text = [b'-'; FLAGS.end];
        text[..2].copy_from_slice(b"00");
        write_hex(&self.trace_id.to_be_bytes(), &mut text[TRACE_ID]);
        write_hex(&self.span_id.to_be_bytes(), &mut text[SPAN_ID]);
        write_hex(&[self.is_sampled.into()], &mut text[FLAGS]);
        text
    }

    /// Writes the value of one of the `$opentelemetry_*` variables.
    pub fn write(&self, fact: &Fact, into: &mut Vec<u8>) {
        let part = match fact {
            Fact::TraceId => TRACE_ID,
            Fact::SpanId => SPAN_ID,
            _ => 0..FLAGS.end,
        };
        into.extend_from_slice(&self.header()[part]);
    }
}

/// The header allows only lower case, and no sign, so `from_str_radix` is too lenient.
fn hex(digits: &[u8]) -> Option<u128> {
    digits.iter().try_fold(0, |number: u128, digit| match digit {
        b'0'..=b'9' => Some(number << 4 | u128::from(digit - b'0')),
        b'a'..=b'f' => Some(number << 4 | u128::from(digit - b'a' + 10)),
        _ => None,
    })
}

/// Every traced request pays for this, sampled or not, and `format!` would cost ten times as much.
#[inline]
fn write_hex(bytes: &[u8], into: &mut [u8]) {
    static PAIRS: [[u8; 2]; 256] = {
        let (digits, mut pairs, mut byte) = (b"0123456789abcdef", [[0; 2]; 256], 0);
        while byte < pairs.len() {
            pairs[byte] = [digits[byte >> 4], digits[byte & 15]];
            byte += 1;
        }
        pairs
    };
    for (byte, pair) in bytes.iter().zip(into.as_chunks_mut().0) {
        *pair = PAIRS[usize::from(*byte)];
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    const VALID: &str = "00-000000000000000000000000000000a1-00000000000000b2-01";

    #[test]
    fn only_a_valid_header_continues_a_trace() {
        let parse = |text: &str| TraceContext::parse(text.as_bytes());
        let expected = Some(TraceContext { trace_id: 0xa1, span_id: 0xb2, is_sampled: true });
        assert_eq!(parse(VALID), expected);
        assert_eq!(parse(&format!("01{}-more", &VALID[2..])), expected);
        for (valid, invalid) in [
            ("a1", "00"),
            ("b2", "00"),
            ("a1", "A1"),
            ("-01", "-01-more"),
            ("-01", "-1"),
            ("-01", "_01"),
            ("00-", "ff-"),
            ("00-0", "00-+"),
        ] {
            assert_eq!(parse(&VALID.replacen(valid, invalid, 1)), None, "{invalid}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_header_reads_back_as_it_was_written(trace_id in 1u128.., span_id in 1u64.., is_sampled: bool) {
            let context = TraceContext { trace_id, span_id, is_sampled };
            let expected = format!("00-{trace_id:032x}-{span_id:016x}-{:02x}", u8::from(is_sampled));
            prop_assert_eq!(&context.header()[..], expected.as_bytes());
            prop_assert_eq!(TraceContext::parse(expected.as_bytes()), Some(context));
        }
    }
}
