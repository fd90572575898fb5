//! A `server` block of the `http-snippet`, as it is read. The router then gives it its ports.

use lodesman_objects::Name;
use lodesman_route::pattern::Pattern;

use crate::ingress::policy::block::Block;

#[derive(Debug, Default)]
pub(crate) struct SnippetServer {
    pub listens: Vec<Listen>,
    /// The plain names and wildcards of `server_name`.
    pub names: Vec<Name>,
    pub expressions: Vec<Pattern>,
    /// `None` if the server cannot be honoured.
    pub block: Option<Block>,
}

/// One `listen`.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Listen {
    pub port: u16,
    pub is_default: bool,
    pub is_secure: bool,
    pub expects_proxy_header: bool,
}
