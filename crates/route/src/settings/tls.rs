//! The settings of TLS handshakes with clients.

use crate::tls::offer::Offer;

#[derive(Clone, Debug, Default)]
pub struct TlsSettings {
    pub uses_http2: bool,
    pub offer: Offer,
    pub rejects_unknown_names: bool,
}
