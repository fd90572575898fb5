//! Questions about routes that are answered without sending any traffic.
//!
//! [`check`] collects what `lodesman check` reports. [`SampleRequest`] is a request that a user
//! describes, to `lodesman explain request` or on the release page, to learn how it would be routed.
//! Nothing here does I/O or lays out text.

pub mod check;
mod notice;
mod request;
mod url;

pub use notice::last_good_notice;
pub use request::{SampleRequest, parse_header};
pub use url::Url;
