//! YAML and JSON as kubectl reads them, with the position of every value.
//!
//! Nothing here knows about Kubernetes kinds, so any configuration file can be read with it.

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
