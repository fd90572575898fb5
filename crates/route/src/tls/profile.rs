//! How a server that is called by its name is verified: an auth server, a mirror or an ExternalName.
//!
//! The name may be known only once a request comes, and the controller's authorities are read from
//! files. So a route holds a [`TlsProfile`], from which the proxy makes a client for each name.

use std::sync::{Arc, OnceLock};

use rustls::{
    Error,
    pki_types::{CertificateDer, ServerName},
};

use super::{
    client::{ClientOptions, TlsClient},
    trust::Trust,
    x509::parse,
};
use crate::hash::identity;

/// How many intermediate authorities a chain may have, where no annotation says.
pub const DEFAULT_DEPTH: usize = 6;

/// The authorities that every route trusts: the system's, the cluster's and the operator's.
#[derive(Debug)]
pub struct Authorities {
    certificates: Vec<CertificateDer<'static>>,
    /// Parsed on first use, as most controllers never need it.
    trust: OnceLock<Result<Arc<Trust>, String>>,
}

/// The default verifies against the controller's [`Authorities`].
#[derive(Clone, Debug, Default)]
pub struct TlsProfile {
    /// Equal for profiles that make equal clients.
    pub id: u64,
    options: ClientOptions,
    skips_shared: bool,
}

impl Authorities {
    /// Certificates that are not [fit](Self::is_fit) are left out.
    pub fn new(certificates: Vec<CertificateDer<'static>>) -> Self {
        Self { certificates, trust: OnceLock::new() }
    }

    pub fn is_fit(certificate: &CertificateDer<'_>) -> bool {
        parse(certificate).is_ok() && webpki::anchor_from_trusted_cert(certificate).is_ok()
    }

    fn trust(&self) -> Result<Arc<Trust>, Error> {
        let trust = self.trust.get_or_init(|| {
            let fit = self.certificates.iter().filter(|each| Self::is_fit(each));
            Trust::of(&fit.cloned().collect::<Vec<_>>(), DEFAULT_DEPTH).map(Arc::new)
        });
        trust.clone().map_err(Error::General)
    }
}

impl TlsProfile {
    pub fn new(options: ClientOptions, skips_shared: bool) -> Self {
        Self { id: identity((options.id(), skips_shared)), options, skips_shared }
    }

    /// `host` is sent as SNI and must be covered by the certificate, unless the route names another.
    pub fn client(&self, host: &str, authorities: &Authorities) -> Result<TlsClient, Error> {
        let mut options = ClientOptions { sends_name: true, ..self.options.clone() };
        if !self.skips_shared {
            options.verifier.shared = Some(authorities.trust()?);
        }
        if options.name.is_none() {
            let name = ServerName::try_from(host.trim_end_matches('.').to_ascii_lowercase());
            let unfit = |_| Error::General(format!("no certificate can cover the name {host}"));
            options.name = Some(name.map_err(unfit)?);
        }
        TlsClient::new(options)
    }
}
