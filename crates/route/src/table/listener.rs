//! The ports that the proxy listens on, and what it does with the traffic of each.
//!
//! The route table holds one list of them. The proxy opens and closes its ports to match that list
//! whenever a new table arrives.

use std::sync::Arc;

use super::servers::ServerSet;
use crate::{
    backend::Backend,
    listener_id::{ListenerId, ListenerProtocol},
};

#[derive(Clone, Debug)]
pub struct Listener {
    pub id: ListenerId,
    /// Where a TCP or UDP listener that is no Gateway's sends its traffic.
    pub service: Option<StreamService>,
    /// The Gateway listeners that this port serves.
    pub servers: Option<Arc<ServerSet>>,
}

/// The backend of a TCP or UDP listener.
#[derive(Clone, Debug)]
pub struct StreamService {
    pub backend: Arc<Backend>,
    /// Clients begin each connection with a PROXY protocol header.
    pub expects_proxy_header: bool,
    /// The backend gets a PROXY protocol header before the client's bytes.
    pub sends_proxy_header: bool,
}

impl Listener {
    pub fn http(port: u16) -> Self {
        Self {
            id: ListenerId { protocol: ListenerProtocol::Http, port },
            service: None,
            servers: None,
        }
    }

    pub fn https(port: u16) -> Self {
        Self {
            id: ListenerId { protocol: ListenerProtocol::Https, port },
            service: None,
            servers: None,
        }
    }
}

impl PartialEq for Listener {
    fn eq(&self, other: &Self) -> bool {
        self.id == other.id
            && self.service == other.service
            && self.servers.as_ref().map(Arc::as_ptr) == other.servers.as_ref().map(Arc::as_ptr)
    }
}

impl PartialEq for StreamService {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.backend, &other.backend)
            && self.expects_proxy_header == other.expects_proxy_header
            && self.sends_proxy_header == other.sends_proxy_header
    }
}
