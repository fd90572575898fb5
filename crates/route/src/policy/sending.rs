//! The form in which a request reaches an HTTP backend.

#[derive(Clone, Copy, Debug, Default)]
pub struct Sending {
    pub buffers: bool,
    /// The route carries gRPC, whose request bodies are never buffered, whatever `buffers` says.
    pub always_streams: bool,
    /// The bytes of a buffered body that may stay in memory.
    pub memory: usize,
    /// The bytes that the head of the response may have. Less than the usual limit counts as that.
    pub head_limit: usize,
    pub is_http10: bool,
    /// The backend speaks FastCGI, which must state the length of a body before it is sent.
    pub needs_length: bool,
    /// The value of `Connection`.
    pub connection: Option<&'static str>,
}

impl Sending {
    /// Whether the backend will close the connection after its response.
    pub fn closes(&self) -> bool {
        self.connection.map_or(self.is_http10, |option| option == "close")
    }
}
