//! The settings of TLS handshakes with clients.

use std::{fmt, sync::Arc, time::Duration};

use base64::{Engine, engine::general_purpose::STANDARD};

use crate::tls::offer::Offer;

#[derive(Clone, Debug, Default)]
pub struct TlsSettings {
    pub uses_http2: bool,
    pub offer: Offer,
    pub rejects_unknown_names: bool,
    pub sessions: SessionSettings,
}

/// How a client may resume a TLS session. By default it may not.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct SessionSettings {
    /// Sessions are kept in memory, up to `cache_size` bytes.
    pub uses_cache: bool,
    pub cache_size: usize,
    /// Sessions are sealed and handed to their clients.
    pub uses_tickets: bool,
    /// Without it, each process makes up its own keys.
    pub ticket_key: Option<TicketKey>,
    /// How long after a full handshake its session may be resumed.
    pub timeout: Duration,
}

/// The secret with which all replicas seal their tickets.
#[derive(Clone, PartialEq)]
pub struct TicketKey(Arc<[u8]>);

impl TicketKey {
    /// `None` unless `text` encodes 48 or 80 bytes, which are the sizes of nginx's keys.
    pub fn from_base64(text: &str) -> Option<Self> {
        let bytes = STANDARD.decode(text.replace(['\r', '\n'], "")).ok()?;
        matches!(bytes.len(), 48 | 80).then(|| Self(bytes.into()))
    }

    pub fn secret(&self) -> &[u8] {
        &self.0
    }
}

impl fmt::Debug for TicketKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("TicketKey(..)")
    }
}
