//! One way of shaking hands with backends.

use std::{net::IpAddr, sync::Arc};

use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, Error, ProtocolVersion, SignatureScheme,
    client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
    pki_types::{CertificateDer, ServerName, UnixTime},
    sign::SingleCertAndKey,
};
use webpki::KeyUsage;

use crate::{
    Certificate, certificate,
    release::identity,
    tls::{
        Offer, check_possession,
        trust::{ALGORITHMS, Trust, parse},
    },
};

/// Each has a session cache of its own, as resuming skips verification.
#[derive(Debug)]
pub struct TlsClient {
    /// Equal for those that may share connections.
    pub id: u64,
    http1: Arc<ClientConfig>,
    http2: Arc<ClientConfig>,
    name: Option<ServerName<'static>>,
}

#[derive(Default)]
pub(super) struct Wishes {
    pub certificate: Option<Certificate>,
    pub trust: Option<Trust>,
    pub name: Option<ServerName<'static>>,
    pub sends_name: bool,
    pub offer: Offer,
}

#[derive(Debug)]
struct Verifier(Option<Trust>);

impl TlsClient {
    /// Like ingress-nginx, the proxy does not verify a backend unless it is asked to.
    pub fn unverified() -> Result<Self, Error> {
        Self::new(Wishes::default())
    }

    /// Likewise, for a server that may pick its certificate or site by SNI.
    pub fn unverified_for(host: &str) -> Result<Self, Error> {
        let name = ServerName::try_from(host.trim_end_matches('.').to_owned()).ok();
        Self::new(Wishes { name, sends_name: true, ..Wishes::default() })
    }

    pub fn config(&self, is_http2: bool) -> Arc<ClientConfig> {
        if is_http2 { self.http2.clone() } else { self.http1.clone() }
    }

    pub fn name(&self, endpoint: IpAddr) -> ServerName<'static> {
        self.name.clone().unwrap_or_else(|| endpoint.into())
    }

    pub(super) fn new(wishes: Wishes) -> Result<Self, Error> {
        let Wishes { certificate, trust, name, sends_name, offer } = wishes;
        let chain = certificate.as_ref().map(|certificate| &certificate.key.cert);
        let id = identity((chain, trust.as_ref().map(|it| it.id), &name, sends_name, &offer));
        let builder = ClientConfig::builder_with_provider(offer.provider())
            .with_protocol_versions(&offer.versions())?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(Verifier(trust)));
        let mut config = match certificate {
            Some(own) => {
                builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(own.key)))
            }
            None => builder.with_no_client_auth(),
        };
        config.enable_sni = sends_name;
        let http1 = Arc::new(config.clone());
        config.alpn_protocols = vec![b"h2".into()];
        Ok(Self { id, http1, http2: Arc::new(config), name })
    }
}

impl Verifier {
    /// A signature by an unverified key proves nothing, and checking it would only turn away
    /// backends with odd keys.
    fn check(
        &self,
        version: ProtocolVersion,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        match self.0 {
            Some(_) => check_possession(version, message, certificate, signed),
            None => Ok(HandshakeSignatureValid::assertion()),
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
        let Some(trust) = &self.0 else { return Ok(ServerCertVerified::assertion()) };
        trust
            .verify(leaf, intermediates, KeyUsage::server_auth(), now)
            .map_err(|cause| Error::General(format!("the backend is not trusted: {cause}")))?;
        let names = parse(leaf).map(|leaf| certificate::names(&leaf)).unwrap_or_default();
        match certificate::covers(&names, &name.to_str()) {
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
