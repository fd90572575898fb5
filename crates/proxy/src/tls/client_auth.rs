//! Asks a client for its certificate during the handshake. For an Ingress it is verified later,
//! during routing, so that a refusal can be an HTTP status rather than a TLS alert. A Gateway's
//! listener that requires a certificate verifies it here.

use std::sync::Arc;

use lodesman_route::{ClientAuth, check_possession};
use rustls::{
    DigitallySignedStruct, DistinguishedName, Error, ProtocolVersion, SignatureScheme,
    client::danger::HandshakeSignatureValid,
    crypto::CryptoProvider,
    pki_types::{CertificateDer, UnixTime},
    server::danger::{ClientCertVerified, ClientCertVerifier},
};

/// The most bytes of CA names that are sent to a client. The list has a 16-bit length, and some
/// clients give up well before that.
const HINT_LIMIT: usize = 16 << 10;

/// Checks that a client holds the private key of any certificate that it shows.
#[derive(Debug)]
pub(super) struct ClientVerifier {
    /// Without it, a client may show any certificate, or none.
    required: Option<Arc<ClientAuth>>,
    hints: Vec<DistinguishedName>,
    schemes: Vec<SignatureScheme>,
}

impl ClientVerifier {
    pub fn new(auth: &Arc<ClientAuth>, provider: &CryptoProvider) -> Self {
        let subjects = auth.authorities();
        let fits = subjects.iter().map(Vec::len).sum::<usize>() <= HINT_LIMIT;
        Self {
            required: auth.required.fails_handshake.then(|| auth.clone()),
            hints: subjects.iter().filter(|_| fits).map(|der| der.clone().into()).collect(),
            schemes: provider.signature_verification_algorithms.supported_schemes(),
        }
    }
}

impl ClientCertVerifier for ClientVerifier {
    fn client_auth_mandatory(&self) -> bool {
        self.required.is_some()
    }

    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &self.hints
    }

    fn verify_client_cert(
        &self,
        leaf: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        now: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        if let Some(auth) = &self.required {
            auth.verify(leaf, intermediates, now)?;
        }
        Ok(ClientCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        check_possession(ProtocolVersion::TLSv1_2, message, certificate, signed)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        check_possession(ProtocolVersion::TLSv1_3, message, certificate, signed)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.schemes.clone()
    }
}
