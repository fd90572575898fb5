//! The TLS client that the proxy connects to backends with, and how it verifies their certificates.

use std::{net::IpAddr, sync::Arc};

use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, Error, ProtocolVersion, SignatureScheme,
    client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
    pki_types::{CertificateDer, ServerName, UnixTime},
    sign::{CertifiedKey, SingleCertAndKey},
};
use webpki::{EndEntityCert, KeyUsage};
use x509_parser::extensions::GeneralName;

use super::{
    certificate::{dns_names, names_cover},
    offer::Offer,
    session::check_possession,
    trust::Trust,
    x509::{ALGORITHMS, parse},
};
use crate::{hash::identity, name::Name};

/// The name that ingress-nginx expects in a pod's certificate, unless another is set.
pub const DEFAULT_NAME: &str = "upstream_balancer";

/// Each client has its own session cache, because resuming a session skips verification.
#[derive(Debug)]
pub struct TlsClient {
    /// Equal for clients that may share connections.
    pub id: u64,
    http1: Arc<ClientConfig>,
    http2: Arc<ClientConfig>,
    /// What the client was made from.
    pub options: ClientOptions,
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
    /// If there are any, the certificate must have one of them in place of the server's name.
    pub alt_names: Arc<[AltName]>,
    /// None of nginx's looser rules apply, and without any authority no server is trusted.
    pub is_strict: bool,
}

/// A subject alternative name that a server's certificate may have.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum AltName {
    /// It may be a wildcard, which any name below it matches.
    Dns(Name),
    Uri(Name),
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
        self.options.name.clone().unwrap_or_else(|| endpoint.into())
    }

    pub fn new(options: ClientOptions) -> Result<Self, Error> {
        let id = options.id();
        let ClientOptions { certificate, verifier, sends_name, offer, .. } = options.clone();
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
        Ok(Self { id, http1, http2: Arc::new(config), options })
    }
}

impl ClientOptions {
    pub fn id(&self) -> u64 {
        let chain = self.certificate.as_ref().map(|key| &key.cert);
        let Verifier { own, shared, accepts_default_name, alt_names, is_strict } = &self.verifier;
        let trusts = [own, shared].map(|trust| trust.as_ref().map(|trust| trust.id));
        let naming = (accepts_default_name, alt_names, is_strict);
        identity((chain, trusts, naming, &self.name, self.sends_name, &self.offer))
    }
}

impl AltName {
    fn is_in(&self, leaf: &CertificateDer<'_>) -> bool {
        let is_listed = |is_wanted: &dyn Fn(&GeneralName) -> bool| {
            let Ok(parsed) = parse(leaf) else { return false };
            let listed = parsed.subject_alternative_name().ok().flatten();
            listed.is_some_and(|listed| listed.value.general_names.iter().any(is_wanted))
        };
        match self {
            Self::Uri(uri) => is_listed(&|each| *each == GeneralName::URI(uri)),
            Self::Dns(name) => match name.strip_prefix('*') {
                Some(suffix) => is_listed(
                    &|each| matches!(each, GeneralName::DNSName(own) if own.to_ascii_lowercase().ends_with(suffix)),
                ),
                None => ServerName::try_from(&**name).is_ok_and(|name| covers(leaf, &name)),
            },
        }
    }
}

fn covers(leaf: &CertificateDer<'_>, name: &ServerName<'_>) -> bool {
    EndEntityCert::try_from(leaf)
        .is_ok_and(|leaf| leaf.verify_is_valid_for_subject_name(name).is_ok())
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
            return match self.is_strict {
                true => Err(CertificateError::UnknownIssuer.into()),
                false => Ok(ServerCertVerified::assertion()),
            };
        };
        result.map_err(|cause| Error::General(format!("the backend is not trusted: {cause}")))?;
        let has_name = match self.alt_names.is_empty() {
            true => {
                covers(leaf, name) || is_own && !self.is_strict && self.has_legacy_name(leaf, name)
            }
            false => self.alt_names.iter().any(|each| each.is_in(leaf)),
        };
        match has_name {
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

#[cfg(test)]
mod tests {
    use rcgen::{CertificateParams, DnType, KeyPair, SanType};

    use super::*;

    /// A self-signed certificate for the common name `common.test`, and a verifier that trusts it.
    fn trusted(alternatives: Vec<SanType>) -> (CertificateDer<'static>, Verifier) {
        let mut parameters = CertificateParams::default();
        parameters.distinguished_name.push(DnType::CommonName, "common.test");
        parameters.subject_alt_names = alternatives;
        let leaf = parameters.self_signed(&KeyPair::generate().unwrap()).unwrap().der().clone();
        let own = Some(Arc::new(Trust::of(std::slice::from_ref(&leaf), 1).unwrap()));
        (leaf, Verifier { own, is_strict: true, ..Verifier::default() })
    }

    fn accepts(verifier: &Verifier, leaf: &CertificateDer<'_>, name: &str) -> bool {
        let now = UnixTime::since_unix_epoch(std::time::Duration::from_secs(1 << 30));
        verifier.verify_server_cert(leaf, &[], &name.try_into().unwrap(), &[], now).is_ok()
    }

    #[test]
    fn alternative_names_replace_the_servers_name_and_separate_the_clients() {
        let (leaf, verifier) = trusted(vec![
            SanType::DnsName("app.a.test".try_into().unwrap()),
            SanType::URI("spiffe://a.test/app".try_into().unwrap()),
        ]);
        assert!(accepts(&verifier, &leaf, "app.a.test") && !accepts(&verifier, &leaf, "b.test"));
        let (dns, uri) = (|it: &str| AltName::Dns(it.into()), |it: &str| AltName::Uri(it.into()));
        let mut ids = std::collections::HashSet::new();
        for (names, expected) in [
            (vec![dns("app.a.test")], true),
            (vec![dns("*.a.test")], true),
            (vec![dns("b.test"), uri("spiffe://a.test/app")], true),
            (vec![dns("b.test")], false),
            (vec![dns("*.app.a.test")], false),
            (vec![uri("spiffe://a.test/ap"), uri("app.a.test")], false),
        ] {
            let verifier = Verifier { alt_names: names.into(), ..verifier.clone() };
            for name in ["app.a.test", "b.test"] {
                assert_eq!(accepts(&verifier, &leaf, name), expected, "{:?}", verifier.alt_names);
            }
            assert!(ids.insert(ClientOptions { verifier, ..ClientOptions::default() }.id()));
        }
    }

    #[test]
    fn a_strict_verifier_takes_no_common_name_and_needs_an_authority() {
        let (leaf, strict) = trusted(Vec::new());
        assert!(accepts(&Verifier { is_strict: false, ..strict.clone() }, &leaf, "common.test"));
        assert!(!accepts(&strict, &leaf, "common.test"));
        assert!(!accepts(&Verifier { own: None, ..strict }, &leaf, "common.test"));
    }
}
