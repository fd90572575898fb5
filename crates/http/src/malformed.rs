//! Why a message is refused. Each text follows words such as "the request is malformed".

use http::StatusCode;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, thiserror::Error)]
pub enum Malformed {
    #[error("its first line is not HTTP/1.1")]
    FirstLine,
    #[error("its version is neither HTTP/1.0 nor HTTP/1.1")]
    Version,
    #[error("its target has a space or a control byte, or is neither a path nor a URL")]
    Target,
    #[error("its first line is too long")]
    LongFirstLine,
    #[error("a line has NUL, or a CR that no LF follows")]
    StrayByte,
    #[error("a line of its head has no valid name before a colon")]
    HeaderName,
    #[error("a header could be taken for Content-Length or Transfer-Encoding")]
    FramingLookalike,
    #[error("its Connection or Upgrade header has a control byte, or is too long")]
    ConnectionOptions,
    #[error("its headers are too large")]
    LargeHeaders,
    #[error("its head is too large")]
    EndlessHead,
    #[error("it has more than 256 headers")]
    ManyHeaders,
    #[error("it needs exactly one Host header, with a value")]
    Host,
    #[error("it repeats a header that may come only once, such as Authorization")]
    RepeatedHeader,
    #[error("its Content-Length is not a number, or it has two that differ")]
    ContentLength,
    #[error("its Transfer-Encoding is not chunked")]
    TransferEncoding,
    #[error("its Transfer-Encoding is repeated, or comes with Content-Length or in HTTP/1.0")]
    AmbiguousFraming,
    #[error("a chunk's size is invalid, or its line is too long")]
    ChunkSize,
    #[error("a chunk is longer than its size")]
    ChunkEnd,
    #[error("its trailers are invalid or too large")]
    Trailers,
    #[error("it is a 101, but no upgrade was requested")]
    UnaskedUpgrade,
    #[error("it is not FastCGI")]
    FastCgiRecord,
    #[error("its Status header does not start with a final status")]
    ScriptStatus,
    #[error("it breaks a rule or a limit of HTTP/2, so its stream is reset")]
    Http2Stream,
    #[error("it breaks a rule or a limit of HTTP/2, so its connection is closed")]
    Http2Connection,
}

impl Malformed {
    /// The status for a client that sent such a request.
    pub fn status(self) -> StatusCode {
        match self {
            Self::Version => StatusCode::HTTP_VERSION_NOT_SUPPORTED,
            Self::LongFirstLine => StatusCode::URI_TOO_LONG,
            Self::EndlessHead | Self::ManyHeaders => StatusCode::REQUEST_HEADER_FIELDS_TOO_LARGE,
            Self::TransferEncoding => StatusCode::NOT_IMPLEMENTED,
            _ => StatusCode::BAD_REQUEST,
        }
    }

    /// The kind of fault, as a metric's label.
    pub fn label(self) -> &'static str {
        match self {
            Self::FirstLine | Self::Version | Self::Target => "request_line",
            Self::LongFirstLine | Self::LargeHeaders | Self::EndlessHead | Self::ManyHeaders => {
                "size"
            }
            Self::StrayByte
            | Self::HeaderName
            | Self::ScriptStatus
            | Self::ConnectionOptions
            | Self::Host
            | Self::RepeatedHeader => "header",
            Self::FramingLookalike
            | Self::ContentLength
            | Self::TransferEncoding
            | Self::AmbiguousFraming
            | Self::ChunkSize
            | Self::ChunkEnd
            | Self::Trailers
            | Self::FastCgiRecord
            | Self::UnaskedUpgrade => "framing",
            Self::Http2Stream => "http2_stream",
            Self::Http2Connection => "http2_connection",
        }
    }
}
