//! HTTP messages, kept as the bytes that they came in, and the HTTP/1.1 codec that faces both
//! clients and backends. Nothing here does I/O.
//!
//! The `http` crate's `Uri` and `HeaderMap` cannot carry all the traffic that nginx passes. They
//! refuse a target such as `/?q={"a":1}`, and forget how a header's name was spelt. [`Target`] and
//! [`Headers`] take their place. Neither can hold CR, LF or NUL, so whatever is written from them
//! stays on its own line.

mod frame;
pub mod header;
mod headers;
pub mod http1;
mod http2;
mod known;
mod malformed;
mod name;
mod request;
mod target;

pub use frame::Frame;
pub use headers::{Header, Headers, ascii_text, tokens};
pub use known::Known;
pub use malformed::Malformed;
pub use name::{HeaderName, InvalidHeaderName};
pub use request::Request;
pub use target::{Target, strict_url_text, url_text};
