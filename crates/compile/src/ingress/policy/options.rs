//! The values of annotations that the compiler needs, but a request does not.

use std::sync::Arc;

use lodesman_objects::Name;
use lodesman_route::{
    BackendTls, ClientAuth, Offer, Template, TlsClient, TlsProfile,
    policy::client_certificates::Requirements,
};
use rustls::pki_types::ServerName;

use super::block::Block;

#[derive(Clone, Debug, Default)]
pub(crate) struct Aliases {
    pub names: Vec<Name>,
    pub redirects_www: bool,
    /// Namespaces, or `*` for all.
    pub shared_with: Vec<Name>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct BackendTlsOptions {
    /// `None` verifies nothing, and shows no certificate.
    pub client: Option<Arc<TlsClient>>,
    pub(crate) secret: Option<Name>,
    /// `proxy-ssl-verify`. If it is unset, only an ExternalName outside the cluster is verified.
    pub(crate) verifies: Option<bool>,
    pub outside: TlsProfile,
    pub depth: u32,
    pub name: Option<ServerName<'static>>,
    pub sends_name: bool,
    pub offer: Offer,
}

/// The pair of annotations, or of keys, that says how an auth server or a mirror is verified.
#[derive(Clone, Debug, Default)]
pub(crate) struct RemoteTls {
    pub(crate) is_off: bool,
    pub(crate) secret: Option<Name>,
}

/// The `auth-*` annotations that say where the users for basic authentication are.
#[derive(Clone, Debug, Default)]
pub(crate) struct PasswordOptions {
    pub is_asked_for: bool,
    pub secret: Option<Name>,
    /// Each key of the Secret is a user, instead of one key holding an htpasswd file.
    pub is_map: bool,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct ClientCertificates {
    pub secret: Option<Name>,
    pub depth: u32,
    pub required: Requirements,
    /// Set once the Secret has been read.
    pub auth: Option<Arc<ClientAuth>>,
}

/// The `auth-*` annotations or `global-auth-*` keys that are only needed to build [`ExternalAuth`].
#[derive(Clone, Debug, Default)]
pub(crate) struct AuthOptions {
    pub tls: RemoteTls,
    pub request_redirect: Option<Template>,
    pub snippet: Option<Arc<Block>>,
    /// The sign-in URL as it was written.
    pub signin: Option<Name>,
    pub signin_parameter: Option<Name>,
    /// The ConfigMap with further headers for the auth server.
    pub header_map: Option<Name>,
    pub skips_global: bool,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct HandshakeOptions {
    pub passes_through: bool,
    /// Only its ciphers count.
    pub offer: Offer,
    pub prefers_own_ciphers: Option<bool>,
}

impl BackendTlsOptions {
    /// What a backend of a route gets of these options, once they are resolved.
    pub fn for_backend(&self) -> Arc<BackendTls> {
        let outside = match self.verifies {
            Some(false) => None,
            Some(true) if self.name.is_some() => None,
            _ => Some(self.outside.clone()),
        };
        let is_default = self.verifies.is_none();
        Arc::new(BackendTls { client: self.client.clone(), outside, is_default, named: None })
    }
}
