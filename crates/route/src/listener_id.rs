//! The name of a listener, by which connections and the proxy refer to it.

/// Identifies a listener from one route table to the next.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ListenerId {
    pub protocol: ListenerProtocol,
    /// The port that was asked for. With 0, the system picks a free one.
    pub port: u16,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum ListenerProtocol {
    Http,
    Https,
    Tcp,
    Udp,
}
