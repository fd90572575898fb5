//! Asks a client for its certificate. Routing judges it, so that a refusal can be an HTTP status.

use std::sync::Arc;

use lodesman_routing::{ClientAuth, check_possession};
use rustls::{
    DigitallySignedStruct, DistinguishedName, Error, ProtocolVersion, SignatureScheme,
    client::danger::HandshakeSignatureValid,
    crypto::CryptoProvider,
    pki_types::{CertificateDer, UnixTime},
    server::{
        ServerSessionMemoryCache, StoresServerSessions,
        danger::{ClientCertVerified, ClientCertVerifier},
    },
};

/// The list of authorities has a 16-bit length, and some clients give up well before that.
const HINT_LIMIT: usize = 16 << 10;
/// A session holds the chain that its client chose to send.
const SESSION_LIMIT: usize = 6 << 10;

/// Takes any certificate whose key the client has, or none.
#[derive(Debug)]
pub(super) struct AnyClient {
    hints: Vec<DistinguishedName>,
    schemes: Vec<SignatureScheme>,
}

/// The part of the session cache for one set of demands on clients. A resumed handshake asks for
/// no certificate, so a session from other demands would keep its client from showing the right one.
#[derive(Debug)]
pub(super) struct Sessions {
    all: Arc<ServerSessionMemoryCache>,
    scope: [u8; 8],
}

impl AnyClient {
    pub fn new(auth: &ClientAuth, provider: &CryptoProvider) -> Self {
        let subjects = auth.authorities();
        let fits = subjects.iter().map(Vec::len).sum::<usize>() <= HINT_LIMIT;
        Self {
            hints: subjects.iter().filter(|_| fits).map(|der| der.clone().into()).collect(),
            schemes: provider.signature_verification_algorithms.supported_schemes(),
        }
    }
}

impl ClientCertVerifier for AnyClient {
    fn client_auth_mandatory(&self) -> bool {
        false
    }

    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &self.hints
    }

    fn verify_client_cert(
        &self,
        _: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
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

impl Sessions {
    pub fn new(all: Arc<ServerSessionMemoryCache>, demands: Option<u64>) -> Self {
        Self { all, scope: demands.unwrap_or(0).to_be_bytes() }
    }

    fn scoped(&self, key: &[u8]) -> Vec<u8> {
        [&self.scope, key].concat()
    }
}

impl StoresServerSessions for Sessions {
    fn put(&self, key: Vec<u8>, value: Vec<u8>) -> bool {
        value.len() <= SESSION_LIMIT && self.all.put(self.scoped(&key), value)
    }

    fn get(&self, key: &[u8]) -> Option<Vec<u8>> {
        self.all.get(&self.scoped(key))
    }

    fn take(&self, key: &[u8]) -> Option<Vec<u8>> {
        self.all.take(&self.scoped(key))
    }

    fn can_cache(&self) -> bool {
        true
    }
}
