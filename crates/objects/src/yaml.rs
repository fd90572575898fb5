//! Reads YAML and JSON as kubectl does, and keeps the position of every value for error messages.
//!
//! [`Tree::parse`] turns a file's bytes into a tree, and [`decode()`] turns a [`Node`] of it into
//! any serde type. Nothing here knows Kubernetes kinds, so the scheduler's configuration is read
//! with it too.

mod build;
mod decode;
mod hint;
mod position;
mod scalar;
#[cfg(test)]
mod tests;
mod text;
mod tree;

pub use build::MAX_BYTES;
pub use decode::{Decoded, Remark, decode};
pub(crate) use decode::{decode_noting_unknown, decode_strictly};
pub use scalar::Scalar;
pub use text::{Position, Text};
pub use tree::{Node, NodeId, Tree};

/// Why some bytes are not YAML or JSON.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct SyntaxError {
    pub message: String,
    pub help: Option<&'static str>,
    /// The bytes, as far as they could be decoded.
    pub text: Box<Text>,
    /// Where in `text` reading stopped.
    pub offset: usize,
}
