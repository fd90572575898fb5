//! Works out from a head where its message ends, and whether the connection may carry another
//! (RFC 9112, sections 6.3 and 9.3).

use super::lines::has_control_byte;
use crate::{
    headers::{Headers, tokens},
    known::Known,
    malformed::Malformed,
};

/// How a body's end is marked.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Framing {
    Length(u64),
    Chunked,
    /// The body ends when the connection closes. Only a response can be framed so.
    UntilClose,
}

/// What a head's headers say about its body and its connection.
#[derive(Default)]
pub(super) struct Announced {
    pub length: Option<u64>,
    pub is_chunked: bool,
    pub closes: bool,
    pub keeps_alive: bool,
    pub expects_continue: bool,
}

impl Announced {
    #[inline]
    pub fn by(headers: &Headers) -> Result<Self, Malformed> {
        let mut announced = Self::default();
        for header in headers.iter() {
            match header.known() {
                Some(Known::ContentLength) => {
                    let length = decimal(header.value()).ok_or(Malformed::ContentLength)?;
                    if announced.length.replace(length).is_some_and(|earlier| earlier != length) {
                        return Err(Malformed::ContentLength);
                    }
                }
                Some(Known::TransferEncoding) => match header.value() {
                    _ if announced.is_chunked => return Err(Malformed::AmbiguousFraming),
                    value if value.eq_ignore_ascii_case(b"chunked") => announced.is_chunked = true,
                    _ => return Err(Malformed::TransferEncoding),
                },
                Some(Known::Connection) => announced.read_options(header.value())?,
                Some(Known::Upgrade) if has_control_byte(header.value()) => {
                    return Err(Malformed::ConnectionOptions);
                }
                Some(Known::Expect) => {
                    announced.expects_continue =
                        header.value().eq_ignore_ascii_case(b"100-continue");
                }
                _ => {}
            }
        }
        Ok(announced)
    }

    #[inline]
    fn read_options(&mut self, options: &[u8]) -> Result<(), Malformed> {
        if options == b"keep-alive" {
            self.keeps_alive = true;
            return Ok(());
        }
        // Programs disagree on whether `close\x0b` says `close`.
        if has_control_byte(options) {
            return Err(Malformed::ConnectionOptions);
        }
        self.closes |= tokens(options).any(|option| option.eq_ignore_ascii_case(b"close"));
        self.keeps_alive |= options.is_ascii()
            && tokens(options).any(|option| option.eq_ignore_ascii_case(b"keep-alive"));
        Ok(())
    }
}

/// Reads a length: digits alone, with no sign, that fit in 63 bits.
#[inline]
pub fn decimal(text: &[u8]) -> Option<u64> {
    let add = |sum: i64, byte: &u8| {
        sum.checked_mul(10)?.checked_add(char::from(*byte).to_digit(10)?.into())
    };
    text.iter().try_fold(0, add).filter(|_| !text.is_empty()).map(i64::cast_unsigned)
}
