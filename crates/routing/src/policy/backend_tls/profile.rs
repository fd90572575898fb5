//! How a server that is called by its name is verified: an auth server, a mirror or an ExternalName.
//!
//! The name may be known only once a request comes, and the controller's authorities are read from
//! files. So a route holds a [`TlsProfile`], from which the proxy makes a client for each name.

use std::sync::{Arc, OnceLock};

use lodesman_objects::Name;
use rustls::{
    Error,
    pki_types::{CertificateDer, ServerName},
};

use super::client::{TlsClient, Wishes};
use crate::{
    annotations::Resolver,
    release::identity,
    tls::trust::{Trust, parse},
};

/// How many intermediate authorities a chain may have, where no annotation says.
pub(super) const DEPTH: usize = 6;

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
    wishes: Wishes,
    skips_shared: bool,
}

/// The pair of annotations, or of keys, that says how an auth server or a mirror is verified.
#[derive(Clone, Debug, Default)]
pub struct RemoteTls {
    pub profile: TlsProfile,
    pub(crate) is_off: bool,
    pub(crate) secret: Option<Name>,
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
            Trust::of(&fit.cloned().collect::<Vec<_>>(), DEPTH).map(Arc::new)
        });
        trust.clone().map_err(Error::General)
    }
}

impl TlsProfile {
    pub(super) fn new(wishes: Wishes, skips_shared: bool) -> Self {
        Self { id: identity((wishes.id(), skips_shared)), wishes, skips_shared }
    }

    /// `host` is sent as SNI and must be covered by the certificate, unless the route names another.
    pub fn client(&self, host: &str, authorities: &Authorities) -> Result<TlsClient, Error> {
        let mut wishes = Wishes { sends_name: true, ..self.wishes.clone() };
        if !self.skips_shared {
            wishes.verifier.shared = Some(authorities.trust()?);
        }
        if wishes.name.is_none() {
            let name = ServerName::try_from(host.trim_end_matches('.').to_ascii_lowercase());
            let unfit = |_| Error::General(format!("no certificate can cover the name {host}"));
            wishes.name = Some(name.map_err(unfit)?);
        }
        TlsClient::new(wishes)
    }
}

impl RemoteTls {
    /// Reads the Secret. If that fails, the profile trusts nobody.
    pub(crate) fn resolve(&mut self, resolver: &mut Resolver) -> Result<(), String> {
        let (mut wishes, mut outcome) = (Wishes::default(), Ok(()));
        match &self.secret {
            _ if self.is_off => {}
            None => return Ok(()),
            Some(name) => {
                let trust = resolver.secret(name).and_then(|secret| {
                    Trust::read(&secret, DEPTH).map_err(|cause| {
                        format!("the Secret {} cannot be used: {cause}", secret.key)
                    })
                });
                let trust = trust.or_else(|cause| {
                    outcome = Err(cause);
                    Trust::of(&[], DEPTH)
                });
                wishes.verifier.own = Some(Arc::new(trust?));
            }
        }
        self.profile = TlsProfile::new(wishes, true);
        outcome
    }
}
