//! A TLS client and a TLS backend, for tests of the handshake itself.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;

use rustls::crypto::{CryptoProvider, SupportedKxGroup};
use rustls::pki_types::ServerName;
use rustls::server::WebPkiClientVerifier;
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{
    CipherSuite, ClientConfig, HandshakeKind, NamedGroup, RootCertStore, ServerConfig,
    SupportedProtocolVersion,
};
use serde_json::Value;
use tokio::io::AsyncWriteExt;
use tokio::net::TcpListener;
use tokio::task::{AbortHandle, JoinSet};
use tokio_rustls::{TlsAcceptor, TlsConnector};

use crate::tls::{AnyCertificate, Identity, provider};
use crate::wire::dial;
use crate::{Client, Manifest, Protocol, Service, Wire, within_deadline};

/// Makes connections that share a session cache, and accepts any server.
pub struct Visitor {
    config: ClientConfig,
    preamble: Vec<u8>,
}

/// An HTTP/1.1 connection, and how its handshake went.
pub struct Visit {
    pub wire: Wire,
    pub was_resumed: bool,
    pub cipher: CipherSuite,
    pub group: Option<NamedGroup>,
}

impl Visitor {
    pub fn showing(identity: Option<&Identity>) -> Self {
        Self::speaking(rustls::ALL_VERSIONS, identity.map(|identity| (identity, identity)))
    }

    /// It shows the first identity's certificate, and signs with the second's key.
    pub fn speaking(
        versions: &[&'static SupportedProtocolVersion],
        own: Option<(&Identity, &Identity)>,
    ) -> Self {
        let builder = ClientConfig::builder_with_provider(provider())
            .with_protocol_versions(versions)
            .unwrap()
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(AnyCertificate(provider())));
        let config = match own {
            Some((shown, signer)) => {
                let key = provider().key_provider.load_private_key(signer.key()).unwrap();
                let own = SingleCertAndKey::from(CertifiedKey::new(shown.chain(), key));
                builder.with_client_cert_resolver(Arc::new(own))
            }
            None => builder.with_no_client_auth(),
        };
        Self { config, preamble: Vec::new() }
    }

    /// It offers these key exchanges, and sends a share for the first.
    pub fn preferring(groups: &[&'static dyn SupportedKxGroup]) -> Self {
        let own = CryptoProvider { kx_groups: groups.to_vec(), ..(*provider()).clone() };
        let config = ClientConfig::builder_with_provider(own.into())
            .with_safe_default_protocol_versions()
            .unwrap()
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(AnyCertificate(provider())))
            .with_no_client_auth();
        Self { config, preamble: Vec::new() }
    }

    /// Sends `bytes` before each handshake.
    pub fn after(self, bytes: impl Into<Vec<u8>>) -> Self {
        Self { preamble: bytes.into(), ..self }
    }

    /// An IP address as `name` sends no SNI.
    pub async fn visit(&self, address: SocketAddr, name: &str) -> anyhow::Result<Visit> {
        let stream = self.connect(self.config.clone(), address, name).await?;
        let state = stream.get_ref().1;
        let was_resumed = state.handshake_kind() == Some(HandshakeKind::Resumed);
        let cipher = state.negotiated_cipher_suite().unwrap().suite();
        let group = state.negotiated_key_exchange_group().map(|group| group.name());
        Ok(Visit { wire: Wire::new(Box::new(stream)), was_resumed, cipher, group })
    }

    pub async fn client(&self, address: SocketAddr, name: &str, protocol: Protocol) -> Client {
        let mut config = self.config.clone();
        config.alpn_protocols = vec![protocol.alpn().to_vec()];
        let stream = self.connect(config, address, name).await.expect("a TLS connection");
        Client::over_tls(stream, protocol).await.expect("an HTTP connection")
    }

    async fn connect(
        &self,
        config: ClientConfig,
        address: SocketAddr,
        name: &str,
    ) -> anyhow::Result<tokio_rustls::client::TlsStream<tokio::net::TcpStream>> {
        let mut socket = dial(address).await?;
        socket.write_all(&self.preamble).await?;
        let name = ServerName::try_from(name.to_owned())?;
        let handshake = TlsConnector::from(Arc::new(config)).connect(name, socket);
        Ok(within_deadline("a TLS handshake", handshake).await?)
    }
}

/// Answers each request with the header `x-handshake`: the SNI name or `-`, `known` or `anonymous`
/// for the client, the version and the cipher.
pub struct TlsBackend {
    service: Service,
    port: u16,
    task: AbortHandle,
}

impl TlsBackend {
    /// It asks for a certificate from `clients`, and does without one.
    pub async fn start(name: &str, own: &Identity, clients: &Identity) -> Self {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(clients.chain());
        let verifier = WebPkiClientVerifier::builder_with_provider(roots.into(), provider());
        let config = ServerConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_client_cert_verifier(verifier.allow_unauthenticated().build().unwrap())
            .with_single_cert(own.chain(), own.key());
        let acceptor = TlsAcceptor::from(Arc::new(config.unwrap()));
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.unwrap();
        let address = listener.local_addr().unwrap();
        let service = Service::new(name).endpoint(address);
        let task = tokio::spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((socket, _)) = listener.accept().await {
                connections.spawn(answer(acceptor.accept(socket)));
            }
        });
        Self { service, port: address.port(), task: task.abort_handle() }
    }

    pub fn port(&self) -> u16 {
        self.port
    }
}

impl Manifest for TlsBackend {
    fn objects(&self) -> Vec<Value> {
        self.service.objects()
    }
}

impl Drop for TlsBackend {
    fn drop(&mut self) {
        self.task.abort();
    }
}

async fn answer(handshake: tokio_rustls::Accept<tokio::net::TcpStream>) {
    let Ok(stream) = handshake.await else { return };
    let state = stream.get_ref().1;
    let reply = format!(
        "HTTP/1.1 200 OK\r\nX-Handshake: {} {} {:?} {:?}\r\nContent-Length: 0\r\n\r\n",
        state.server_name().unwrap_or("-"),
        state.peer_certificates().map_or("anonymous", |_| "known"),
        state.protocol_version().unwrap(),
        state.negotiated_cipher_suite().unwrap().suite(),
    );
    let mut wire = Wire::new(Box::new(stream));
    while wire.request().await.is_some() && wire.try_send(&reply).await.is_ok() {}
}
