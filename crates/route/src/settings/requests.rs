//! The limits on the size of a request's head.

/// The largest line, and the largest head, in bytes.
#[derive(Clone, Copy, Debug, Default)]
pub struct HeadLimits {
    pub line: usize,
    pub head: usize,
}
