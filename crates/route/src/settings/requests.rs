//! The limits on the size of a request's head.

/// The sizes of nginx's buffers for a head, in bytes. It fills a first buffer and then several large
/// ones, and a line cannot span two. We have no such buffers, but admit what fits in them.
#[derive(Clone, Copy, Debug, Default)]
pub struct HeadLimits {
    pub first: usize,
    /// One large buffer, and all of them together.
    pub large: usize,
    pub all_large: usize,
}

impl HeadLimits {
    /// The length of the longest line.
    #[inline]
    pub fn line(self) -> usize {
        self.first.max(self.large)
    }

    /// The length of the largest head.
    #[inline]
    pub fn head(self) -> usize {
        self.first + self.all_large
    }
}
