//! The TLS client that the proxy connects to backends with, and how it verifies their certificates.

use std::{net::IpAddr, sync::Arc};

use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, Error, ProtocolVersion, SignatureScheme,
    client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
    pki_types::{CertificateDer, ServerName, UnixTime},
    sign::{CertifiedKey, SingleCertAndKey},
};
use webpki::{EndEntityCert, KeyUsage};

use super::{
    certificate::{dns_names, names_cover},
    offer::Offer,
    session::check_possession,
    trust::Trust,
    x509::{ALGORITHMS, parse},
};
use crate::hash::identity;

/// The name that ingress-nginx expects in a pod's certificate, unless another is set.
pub const DEFAULT_NAME: &str = "upstream_balancer";

/// Each client has its own session cache, because resuming a session skips verification.
#[derive(Debug)]
pub struct TlsClient {
    /// Equal for clients that may share connections.
    pub id: u64,
    http1: Arc<ClientConfig>,
    http2: Arc<ClientConfig>,
    name: Option<ServerName<'static>>,
}

#[derive(Clone, Debug, Default)]
pub struct ClientOptions {
    pub certificate: Option<Arc<CertifiedKey>>,
    pub verifier: Verifier,
    pub name: Option<ServerName<'static>>,
    pub sends_name: bool,
    pub offer: Offer,
}

/// Either set of authorities may vouch for a server. With neither, nothing is verified.
#[derive(Clone, Debug, Default)]
pub struct Verifier {
    /// The authorities that the route names.
    pub own: Option<Arc<Trust>>,
    /// The authorities that the whole controller trusts.
    pub shared: Option<Arc<Trust>>,
    /// A certificate from `own` may cover [`DEFAULT_NAME`] in place of the server's name.
    pub accepts_default_name: bool,
}

impl TlsClient {
    /// Like ingress-nginx, the proxy does not verify a pod unless it is asked to.
    pub fn unverified() -> Result<Self, Error> {
        Self::new(ClientOptions::default())
    }

    pub fn config(&self, is_http2: bool) -> Arc<ClientConfig> {
        if is_http2 { self.http2.clone() } else { self.http1.clone() }
    }

    pub fn name(&self, endpoint: IpAddr) -> ServerName<'static> {
        self.name.clone().unwrap_or_else(|| endpoint.into())
    }

    pub fn new(options: ClientOptions) -> Result<Self, Error> {
        let id = options.id();
        let ClientOptions { certificate, verifier, name, sends_name, offer } = options;
        let builder = ClientConfig::builder_with_provider(offer.provider())
            .with_protocol_versions(&offer.versions())?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier));
        let mut config = match certificate {
            Some(own) => builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(own))),
            None => builder.with_no_client_auth(),
        };
        config.enable_sni = sends_name;
        let http1 = Arc::new(config.clone());
        config.alpn_protocols = vec![b"h2".into()];
        Ok(Self { id, http1, http2: Arc::new(config), name })
    }
}

impl ClientOptions {
    pub fn id(&self) -> u64 {
        let chain = self.certificate.as_ref().map(|key| &key.cert);
        let Verifier { own, shared, accepts_default_name } = &self.verifier;
        let trusts = [own, shared].map(|trust| trust.as_ref().map(|trust| trust.id));
        identity((chain, trusts, accepts_default_name, &self.name, self.sends_name, &self.offer))
    }
}

impl Verifier {
    fn is_on(&self) -> bool {
        self.own.is_some() || self.shared.is_some()
    }

    /// Checks the name by nginx's looser rules, which apply only to a route's own authorities.
    fn has_legacy_name(&self, leaf: &CertificateDer<'_>, name: &ServerName<'_>) -> bool {
        let names = parse(leaf).map(|leaf| dns_names(&leaf)).unwrap_or_default();
        names_cover(&names, &name.to_str())
            || self.accepts_default_name && names_cover(&names, DEFAULT_NAME)
    }

    /// A signature by an unverified key proves nothing, and checking it would only turn away
    /// backends with odd keys.
    fn check(
        &self,
        version: ProtocolVersion,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        match self.is_on() {
            true => check_possession(version, message, certificate, signed),
            false => Ok(HandshakeSignatureValid::assertion()),
        }
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let judge =
            |trust: &Arc<Trust>| trust.verify(leaf, intermediates, KeyUsage::server_auth(), now);
        let by_own = self.own.as_ref().map(judge);
        let is_own = by_own == Some(Ok(()));
        let by_shared = self.shared.as_ref().filter(|_| !is_own).map(judge);
        let Some(result) = by_shared.or(by_own) else {
            return Ok(ServerCertVerified::assertion());
        };
        result.map_err(|cause| Error::General(format!("the backend is not trusted: {cause}")))?;
        let has_name = EndEntityCert::try_from(leaf)
            .is_ok_and(|leaf| leaf.verify_is_valid_for_subject_name(name).is_ok());
        match has_name || is_own && self.has_legacy_name(leaf, name) {
            true => Ok(ServerCertVerified::assertion()),
            false => Err(CertificateError::NotValidForName.into()),
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.check(ProtocolVersion::TLSv1_2, message, certificate, signed)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.check(ProtocolVersion::TLSv1_3, message, certificate, signed)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        ALGORITHMS.supported_schemes()
    }
}
