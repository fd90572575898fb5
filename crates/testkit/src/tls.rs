//! Throw-away certificates, and TLS for the clients and backends.

mod pki;

use std::net::SocketAddr;
use std::sync::Arc;

use rcgen::{CertificateParams, KeyPair};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{CryptoProvider, aws_lc_rs, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::{CertificateDer, PrivatePkcs8KeyDer, ServerName, UnixTime};
use rustls::{
    ClientConfig, DigitallySignedStruct, ServerConfig, SignatureScheme, SupportedProtocolVersion,
};
use tokio_rustls::client::TlsStream;
use tokio_rustls::{TlsAcceptor, TlsConnector};

pub use self::pki::{Identity, pem_secret};
use crate::wire::dial;
use crate::{Protocol, within_deadline};

/// A self-signed certificate with its key.
pub struct Certificate {
    certificate: rcgen::Certificate,
    key: KeyPair,
}

impl Certificate {
    pub fn covering(names: &[&str]) -> Self {
        Self::expiring(names, 4096)
    }

    /// Valid until `year` begins.
    pub fn expiring(names: &[&str], year: i32) -> Self {
        let names: Vec<String> = names.iter().map(|&name| name.to_owned()).collect();
        let key = KeyPair::generate().unwrap();
        let mut parameters = CertificateParams::new(names).unwrap();
        parameters.not_after = rcgen::date_time_ymd(year, 1, 1);
        let certificate = parameters.self_signed(&key).unwrap();
        Self { certificate, key }
    }

    pub fn der(&self) -> &[u8] {
        self.certificate.der()
    }

    pub fn pem(&self) -> String {
        self.certificate.pem()
    }

    pub fn key_pem(&self) -> String {
        self.key.serialize_pem()
    }

    pub(crate) fn acceptor(&self, protocol: Protocol) -> TlsAcceptor {
        let key = PrivatePkcs8KeyDer::from(self.key.serialize_der());
        let mut config = ServerConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth()
            .with_single_cert(vec![self.certificate.der().clone()], key.into())
            .unwrap();
        config.alpn_protocols = vec![protocol.alpn().to_vec()];
        TlsAcceptor::from(Arc::new(config))
    }
}

/// The certificate, in DER, that a new connection is shown.
pub async fn presented(address: SocketAddr, name: &str) -> Vec<u8> {
    let handshake = handshake(address, name, Protocol::Http1, rustls::ALL_VERSIONS);
    let stream = within_deadline("a TLS handshake", handshake).await.expect("a TLS connection");
    stream.get_ref().1.peer_certificates().expect("a certificate")[0].to_vec()
}

/// Shakes hands, insisting on `protocol`. An IP address as `name` sends no SNI.
pub(crate) async fn connect(
    address: SocketAddr,
    name: &str,
    protocol: Protocol,
    versions: &[&'static SupportedProtocolVersion],
) -> anyhow::Result<TlsStream<tokio::net::TcpStream>> {
    let stream = handshake(address, name, protocol, versions).await?;
    anyhow::ensure!(
        stream.get_ref().1.alpn_protocol() == Some(protocol.alpn()),
        "the server did not choose {protocol:?} by ALPN"
    );
    Ok(stream)
}

async fn handshake(
    address: SocketAddr,
    name: &str,
    protocol: Protocol,
    versions: &[&'static SupportedProtocolVersion],
) -> anyhow::Result<TlsStream<tokio::net::TcpStream>> {
    let mut config = ClientConfig::builder_with_provider(provider())
        .with_protocol_versions(versions)?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(AnyCertificate(provider())))
        .with_no_client_auth();
    config.alpn_protocols = vec![protocol.alpn().to_vec()];
    let name = ServerName::try_from(name.to_owned())?;
    Ok(TlsConnector::from(Arc::new(config)).connect(name, dial(address).await?).await?)
}

pub(crate) fn provider() -> Arc<CryptoProvider> {
    Arc::new(aws_lc_rs::default_provider())
}

/// Leaves it to the test to judge which certificate came, but checks that the server has its key.
#[derive(Debug)]
pub(crate) struct AnyCertificate(pub Arc<CryptoProvider>);

impl ServerCertVerifier for AnyCertificate {
    fn verify_server_cert(
        &self,
        _: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        let algorithms = &self.0.signature_verification_algorithms;
        verify_tls12_signature(message, certificate, signed, algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        let algorithms = &self.0.signature_verification_algorithms;
        verify_tls13_signature(message, certificate, signed, algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.signature_verification_algorithms.supported_schemes()
    }
}
