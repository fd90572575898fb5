//! TLS handshakes with clients and with backends. The route table says which certificate, versions
//! and ciphers a host has, and this module turns that into rustls configurations.

pub(crate) mod authorities;
mod choice;
mod client_auth;
mod hello;
mod sessions;

use std::{io, sync::Arc};

use foldhash::HashMap;
use lodesman_route::{Offer, Session, Terms, TlsClient};
use parking_lot::Mutex;
use rcgen::{CertificateParams, DistinguishedName, DnType, KeyPair};
use rustls::{
    NamedGroup, ServerConfig,
    crypto::aws_lc_rs,
    pki_types::{PrivateKeyDer, UnixTime},
    server::{Accepted, NoServerSessionStorage, ResolvesServerCertUsingSni, WebPkiClientVerifier},
    sign::{CertifiedKey, SingleCertAndKey},
};
use tokio::{net::TcpStream, sync::OnceCell};
use tokio_rustls::{TlsConnector, server::StartHandshake};

pub(crate) use self::hello::ClientHello;
use self::{client_auth::ClientVerifier, sessions::Sessions};
use crate::transport::Transport;

/// Changes to Ingresses leave unused configurations in the cache, so it is emptied at this size.
const CONFIGURATION_LIMIT: usize = 1024;

/// The curves that rustls has, beside its post-quantum groups.
const CURVES: [NamedGroup; 3] = [NamedGroup::X25519, NamedGroup::secp256r1, NamedGroup::secp384r1];

/// Identifies a configuration: its versions and ciphers, the id of its client certificate settings,
/// and the one curve that it offers.
type ServerKey = (Offer, Option<u64>, Option<u16>);

pub(crate) struct Tls {
    /// Cached configurations. Each is complete except for the server's certificate and resumption.
    servers: Mutex<HashMap<ServerKey, ServerConfig>>,
    pub sessions: Sessions,
    generated: OnceCell<Arc<CertifiedKey>>,
    pub unverified: TlsClient,
}

impl Tls {
    pub fn new() -> Result<Self, rustls::Error> {
        Ok(Self {
            servers: Mutex::default(),
            sessions: Sessions::default(),
            generated: OnceCell::new(),
            unverified: TlsClient::unverified()?,
        })
    }

    /// Finishes a client's handshake.
    pub async fn accept(
        &self,
        socket: TcpStream,
        hello: Accepted,
        terms: Terms,
    ) -> io::Result<(Transport, Box<Session>)> {
        // Like nginx, we take the client's first choice of curve. rustls would otherwise ask for
        // P-384, which costs a round trip.
        let is_usable =
            |group: &NamedGroup| CURVES.contains(group) && terms.offer.has_group(*group);
        let curve = (hello.client_hello().named_groups())
            .and_then(|groups| groups.iter().copied().find(is_usable));
        let mut config = self.server(&terms, curve).map_err(io::Error::other)?;
        self.sessions.allow_resumption(&mut config, terms.client_auth.as_deref());
        let chosen =
            choice::choose(&terms.certificates, &hello.client_hello(), config.crypto_provider());
        let key = match chosen {
            Some(certificate) => certificate.key.clone(),
            None => self.generated().await?,
        };
        config.cert_resolver = Arc::new(SingleCertAndKey::from(key));
        config.ignore_client_order = terms.prefers_own_ciphers;
        config.alpn_protocols = terms.protocols.iter().copied().map(Vec::from).collect();
        let stream =
            StartHandshake::from_parts(hello, socket).into_stream(Arc::new(config)).await?;
        let mut session =
            Session::new(stream.get_ref().1, terms.client_auth.is_some(), UnixTime::now);
        session.is_by_gateway = terms.is_by_gateway;
        Ok((Transport::Tls(Box::new(stream.into())), session))
    }

    fn server(
        &self,
        terms: &Terms,
        curve: Option<NamedGroup>,
    ) -> Result<ServerConfig, rustls::Error> {
        let Terms { offer, client_auth, .. } = terms;
        let id = (offer.clone(), client_auth.as_ref().map(|auth| auth.id), curve.map(u16::from));
        if let Some(config) = self.servers.lock().get(&id) {
            return Ok(config.clone());
        }
        let mut provider = offer.provider();
        if let Some(curve) = curve {
            let is_offered = |group| group == curve || !CURVES.contains(&group);
            Arc::make_mut(&mut provider).kx_groups.retain(|group| is_offered(group.name()));
        }
        let verifier = match client_auth {
            Some(auth) => Arc::new(ClientVerifier::new(auth, &provider)),
            None => WebPkiClientVerifier::no_client_auth(),
        };
        let mut config = ServerConfig::builder_with_provider(provider)
            .with_protocol_versions(&offer.versions())?
            .with_client_cert_verifier(verifier)
            .with_cert_resolver(Arc::new(ResolvesServerCertUsingSni::new()));
        config.session_storage = Arc::new(NoServerSessionStorage {});
        let mut servers = self.servers.lock();
        if servers.len() >= CONFIGURATION_LIMIT {
            servers.clear();
        }
        servers.insert(id, config.clone());
        Ok(config)
    }

    /// The self-signed certificate for hosts that have none. Its RSA key takes a tenth of a second
    /// to generate, so that happens on first use and on a blocking thread.
    async fn generated(&self) -> io::Result<Arc<CertifiedKey>> {
        let generate =
            async || tokio::task::spawn_blocking(generate).await?.map_err(io::Error::other);
        self.generated.get_or_try_init(generate).await.cloned()
    }
}

pub(crate) async fn connect(
    client: &TlsClient,
    socket: TcpStream,
    is_http2: bool,
) -> io::Result<Transport> {
    let name = client.name(socket.peer_addr()?.ip());
    let stream = TlsConnector::from(client.config(is_http2)).connect(name, socket).await?;
    Ok(Transport::Tls(Box::new(stream.into())))
}

/// The certificate has the same names as ingress-nginx's, which people recognise and monitors look
/// for.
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
