//! Applies a route's policy to one request or response.
//!
//! The types in `policy` are plain data, because a route holds them. Their methods that need the
//! route or the request's variables are here, in one module for each feature.

mod backend_handshake;
mod client_certificates;
mod error_pages;
mod external_auth;
pub(crate) mod filters;
mod input_headers;
mod limits;
mod remote;
mod replacements;
mod response;
pub(crate) mod script;
