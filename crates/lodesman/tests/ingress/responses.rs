//! Tests what the proxy changes in a response: its headers, its compression and its error page.

mod brotli;
mod cors;
mod error_pages;
mod gzip;
mod headers;
mod replacements;
