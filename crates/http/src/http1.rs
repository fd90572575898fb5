//! The HTTP/1.1 codec (RFC 9112). [`HeadReader`] reads a head, [`Decoder`] reads the body that
//! follows, and [`Encoder`] frames a body anew. Clients and backends are served by the same code.
//!
//! The codec is strict about all that decides where a message ends, because two programs that
//! disagree on that can be made to smuggle a request. Bytes that cannot move the end, such as a
//! quote in a target or a bracket in a header's name, are let through as nginx does.

mod decoder;
mod encoder;
mod framing;
mod head;
mod lines;
mod start_line;
#[cfg(test)]
mod tests;

pub use decoder::{Decoder, Sender};
pub use encoder::{Encoder, write_header, write_length, write_status_line};
pub use framing::{Framing, decimal};
pub use head::{HeadReader, RESPONSE_HEAD_LIMIT, RefusedRequest, RequestStart, ResponseStart};
