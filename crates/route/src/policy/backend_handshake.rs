//! What a snippet changes in the TLS handshake with a route's backends. The name may depend on the
//! request, so these changes are made to a backend's own settings only once a request comes.

use crate::{template::Template, tls::offer::Offer};

#[derive(Clone, Debug, Default)]
pub struct BackendHandshake {
    /// The name that is sent as SNI, and that the certificate must cover if it is verified.
    pub name: Option<Template>,
    pub sends_name: Option<bool>,
    /// Only its versions count.
    pub versions: Option<Offer>,
    /// Only its ciphers count.
    pub ciphers: Option<Offer>,
}

impl BackendHandshake {
    pub fn is_empty(&self) -> bool {
        self.name.is_none()
            && self.sends_name.is_none()
            && self.versions.is_none()
            && self.ciphers.is_none()
    }
}
