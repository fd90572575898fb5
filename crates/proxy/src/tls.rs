//! TLS towards clients and towards backends.

use std::{io, sync::Arc};

use rcgen::{CertificateParams, DistinguishedName, DnType, KeyPair};
use rustls::{
    ClientConfig, DigitallySignedStruct, ServerConfig, SignatureScheme,
    client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
    crypto::{WebPkiSupportedAlgorithms, aws_lc_rs},
    pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime},
    server::{Acceptor, ResolvesServerCertUsingSni, ServerSessionMemoryCache},
    sign::{CertifiedKey, SingleCertAndKey},
};
use tokio::{net::TcpStream, sync::OnceCell};
use tokio_rustls::{LazyConfigAcceptor, TlsConnector};

use crate::{stream::Stream, worker::Worker};

const RESUMABLE_SESSIONS: usize = 16_384;

pub(crate) struct Tls {
    /// Lacks only the certificate.
    server: ServerConfig,
    generated: OnceCell<Arc<CertifiedKey>>,
    http1_client: TlsConnector,
    http2_client: TlsConnector,
}

impl Tls {
    pub fn new() -> Result<Self, rustls::Error> {
        let provider = Arc::new(aws_lc_rs::default_provider());
        let mut server = ServerConfig::builder_with_provider(provider.clone())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_cert_resolver(Arc::new(ResolvesServerCertUsingSni::new()));
        server.alpn_protocols = vec![b"h2".into(), b"http/1.1".into(), b"http/1.0".into()];
        server.session_storage = ServerSessionMemoryCache::new(RESUMABLE_SESSIONS);

        let verifier = Arc::new(AnyCertificate(provider.signature_verification_algorithms));
        let mut client = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()?
            .dangerous()
            .with_custom_certificate_verifier(verifier)
            .with_no_client_auth();
        client.enable_sni = false;
        let http1_client = Arc::new(client.clone()).into();
        client.alpn_protocols = vec![b"h2".into()];
        Ok(Self {
            server,
            generated: OnceCell::new(),
            http1_client,
            http2_client: Arc::new(client).into(),
        })
    }

    pub async fn accept(&self, socket: TcpStream, worker: &Worker) -> io::Result<Stream> {
        let start = LazyConfigAcceptor::new(Acceptor::default(), socket).await?;
        let own = worker.with_table(|table| {
            table.certificate(start.client_hello().server_name()).map(|each| each.key.clone())
        });
        let key = match own {
            Some(key) => key,
            None => self.generated().await?,
        };
        let mut config = self.server.clone();
        config.cert_resolver = Arc::new(SingleCertAndKey::from(key));
        Ok(Stream::Tls(Box::new(start.into_stream(Arc::new(config)).await?.into())))
    }

    pub async fn connect(&self, socket: TcpStream, is_http2: bool) -> io::Result<Stream> {
        let connector = if is_http2 { &self.http2_client } else { &self.http1_client };
        let name = ServerName::from(socket.peer_addr()?.ip());
        Ok(Stream::Tls(Box::new(connector.connect(name, socket).await?.into())))
    }

    /// An RSA key takes a tenth of a second to make, so it is made on first use, off the workers.
    async fn generated(&self) -> io::Result<Arc<CertifiedKey>> {
        let generate =
            async || tokio::task::spawn_blocking(generate).await?.map_err(io::Error::other);
        self.generated.get_or_try_init(generate).await.cloned()
    }
}

/// It has ingress-nginx's names, which people know and monitors look for.
fn generate() -> Result<Arc<CertifiedKey>, Box<dyn std::error::Error + Send + Sync>> {
    let mut params = CertificateParams::new(["ingress.local".to_owned()])?;
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::OrganizationName, "Acme Co");
    params
        .distinguished_name
        .push(DnType::CommonName, "Kubernetes Ingress Controller Fake Certificate");
    params.not_before = rcgen::date_time_ymd(1970, 1, 1) + std::time::UNIX_EPOCH.elapsed()?;
    params.not_after = params.not_before + std::time::Duration::from_hours(365 * 24);
    let pair = KeyPair::generate_for(&rcgen::PKCS_RSA_SHA256)?;
    let certificate = params.self_signed(&pair)?;
    let key =
        aws_lc_rs::sign::any_supported_type(&PrivateKeyDer::Pkcs8(pair.serialize_der().into()))?;
    Ok(Arc::new(CertifiedKey::new(vec![certificate.into()], key)))
}

/// Like ingress-nginx, the proxy does not verify a backend's certificate unless it is asked to.
#[derive(Debug)]
struct AnyCertificate(WebPkiSupportedAlgorithms);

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

    // A signature by an unverified key proves nothing, and checking it would turn away the X.509
    // v1 certificates that many backends make for themselves.
    fn verify_tls12_signature(
        &self,
        _: &[u8],
        _: &CertificateDer<'_>,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn verify_tls13_signature(
        &self,
        _: &[u8],
        _: &CertificateDer<'_>,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.supported_schemes()
    }
}
