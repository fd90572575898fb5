//! What is known of a client's TLS handshake: the server name, the cipher and any certificate.

use std::cell::Cell;

use base64::{Engine, engine::general_purpose::STANDARD};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use rustls::{
    CertificateError, CipherSuite, DigitallySignedStruct, HandshakeKind, ProtocolVersion,
    ServerConnection,
    client::danger::HandshakeSignatureValid,
    pki_types::{CertificateDer, UnixTime},
};

use super::{
    names::distinguished,
    trust::Trust,
    x509::{ALGORITHMS, Distrust, is_signed, parse},
};

const PEM_ESCAPES: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-');

/// The outcome of a client's handshake.
#[derive(Debug)]
pub struct Session {
    /// In lower case, without a final dot.
    pub(crate) server_name: Option<Box<str>>,
    pub(crate) was_asked_for_certificate: bool,
    /// A Gateway's listener made the handshake, not an Ingress's host.
    pub is_by_gateway: bool,
    pub(crate) peer: Option<Box<Peer>>,
    pub(super) version: Option<ProtocolVersion>,
    pub(super) cipher: Option<CipherSuite>,
    pub(super) was_resumed: bool,
}

/// A client that has shown a certificate, and proved that it has the key.
#[derive(Debug)]
pub(crate) struct Peer {
    pub subject: String,
    pub issuer: String,
    pub(super) leaf: CertificateDer<'static>,
    intermediates: Vec<CertificateDer<'static>>,
    /// The cached result of verifying it, with the id of the [`Trust`] that was used. A new CA or
    /// CRL has another id, so it also applies to open connections.
    result: Cell<Option<(u64, Result<(), Distrust>)>>,
    clock: fn() -> UnixTime,
}

impl Session {
    pub fn new(
        connection: &ServerConnection,
        was_asked_for_certificate: bool,
        clock: fn() -> UnixTime,
    ) -> Box<Self> {
        // A resumed session brings its chain along. Where we ask for none, a chain can only come
        // from a ticket that somebody has forged with the shared key.
        let chain = connection.peer_certificates().filter(|_| was_asked_for_certificate);
        let chain = chain.and_then(<[_]>::split_first);
        let peer = chain.and_then(|(leaf, intermediates)| {
            let parsed = parse(leaf).ok()?;
            Some(Box::new(Peer {
                subject: distinguished(parsed.subject()),
                issuer: distinguished(parsed.issuer()),
                leaf: leaf.clone(),
                intermediates: intermediates.into(),
                result: Cell::new(None),
                clock,
            }))
        });
        Box::new(Self {
            server_name: (connection.server_name())
                .map(|name| name.trim_end_matches('.').to_ascii_lowercase().into()),
            was_asked_for_certificate,
            is_by_gateway: false,
            peer,
            version: connection.protocol_version(),
            cipher: connection.negotiated_cipher_suite().map(|suite| suite.suite()),
            was_resumed: connection.handshake_kind() == Some(HandshakeKind::Resumed),
        })
    }

    /// `$ssl_client_verify`.
    pub(crate) fn outcome(&self) -> String {
        match self.peer.as_ref().and_then(|peer| peer.result.get()) {
            None => "NONE".into(),
            Some((_, Ok(()))) => "SUCCESS".into(),
            Some((_, Err(cause))) => format!("FAILED:{cause}"),
        }
    }
}

impl Peer {
    pub fn verify(&self, trust: &Trust) -> Result<(), Distrust> {
        if let Some((_, result)) = self.result.get().filter(|(id, _)| *id == trust.id) {
            return result;
        }
        let result = trust.verify_client(&self.leaf, &self.intermediates, (self.clock)());
        self.result.set(Some((trust.id, result)));
        result
    }

    pub fn pem(&self) -> String {
        let mut pem = String::from("-----BEGIN CERTIFICATE-----\n");
        for line in self.leaf.chunks(48) {
            STANDARD.encode_string(line, &mut pem);
            pem.push('\n');
        }
        pem + "-----END CERTIFICATE-----\n"
    }

    pub fn escaped_pem(&self) -> String {
        utf8_percent_encode(&self.pem(), PEM_ESCAPES).collect()
    }
}

/// Checks a handshake's signature by the certificate's key alone. rustls's own check would also
/// fail the handshake over the certificate's version or extensions.
pub fn check_possession(
    version: ProtocolVersion,
    message: &[u8],
    certificate: &CertificateDer<'_>,
    signed: &DigitallySignedStruct,
) -> Result<HandshakeSignatureValid, rustls::Error> {
    let parsed = parse(certificate).map_err(|_| CertificateError::BadEncoding)?;
    let key = parsed.public_key().raw;
    if version == ProtocolVersion::TLSv1_3 {
        let verify = rustls::crypto::verify_tls13_signature_with_raw_key;
        return verify(message, &key.into(), signed, &ALGORITHMS);
    }
    let scheme = ALGORITHMS.mapping.iter().find(|(scheme, _)| *scheme == signed.scheme);
    match scheme.is_some_and(|(_, each)| is_signed(key, each, message, signed.signature())) {
        true => Ok(HandshakeSignatureValid::assertion()),
        false => Err(CertificateError::BadSignature.into()),
    }
}
