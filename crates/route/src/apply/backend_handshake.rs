//! Makes a snippet's changes to the TLS settings of a backend, for one request.

use rustls::pki_types::ServerName;

use crate::{
    policy::backend_handshake::BackendHandshake,
    scope::Scope,
    template::escape::Escape,
    tls::client::{ClientOptions, DEFAULT_NAME},
};

/// Takes the place of a name that is empty or malformed. No public certificate can cover it.
const NO_NAME: &str = "name.invalid";

impl BackendHandshake {
    /// `is_outside` is for a server outside the cluster, which is always told a name.
    pub fn adjust(&self, options: &mut ClientOptions, scope: &Scope, is_outside: bool) {
        options.sends_name = is_outside || self.sends_name.unwrap_or(options.sends_name);
        if let Some(offer) = &self.versions {
            options.offer.lacks_tls12 = offer.lacks_tls12;
            options.offer.lacks_tls13 = offer.lacks_tls13;
        }
        if let Some(offer) = &self.ciphers {
            options.offer.ciphers.clone_from(&offer.ciphers);
        }
        // `$proxy_host` is our own label for the Service, which no server outside is known by.
        let is_label =
            |name: &[u8]| scope.member.is_some_and(|it| it.backend.name.as_bytes() == name);
        let name = self.name.as_ref().map(|name| name.bytes(scope, Escape::None));
        if let Some(name) = name.filter(|name| !(is_outside && is_label(name))) {
            let name = server_name(&name);
            options.sends_name &= name.is_some();
            options.name = name.or_else(|| NO_NAME.try_into().ok());
        } else if options.name.is_none() {
            options.name = DEFAULT_NAME.try_into().ok();
        }
    }
}

/// As in nginx, a port is left out.
fn server_name(text: &[u8]) -> Option<ServerName<'static>> {
    let host = str::from_utf8(text).ok()?.split(':').next()?;
    ServerName::try_from(host.to_ascii_lowercase()).ok()
}
