//! TLS towards clients and towards backends.

pub(crate) mod authorities;
mod client_auth;
mod hello;

use std::{io, sync::Arc};

use foldhash::HashMap;
use lodesman_routing::{Offer, Session, Terms, TlsClient};
use parking_lot::Mutex;
use rcgen::{CertificateParams, DistinguishedName, DnType, KeyPair};
use rustls::{
    NamedGroup, ServerConfig,
    crypto::aws_lc_rs,
    pki_types::{PrivateKeyDer, UnixTime},
    server::{
        Accepted, ResolvesServerCertUsingSni, ServerSessionMemoryCache, WebPkiClientVerifier,
    },
    sign::{CertifiedKey, SingleCertAndKey},
};
use tokio::{net::TcpStream, sync::OnceCell};
use tokio_rustls::{TlsConnector, server::StartHandshake};

use self::client_auth::{AnyClient, Sessions};
pub(crate) use self::hello::Hello;
use crate::{stream::Stream, worker::Worker};

const RESUMABLE_SESSIONS: usize = 16_384;
/// Edits leave configurations behind, so the cache starts afresh at this size.
const CONFIGURATION_LIMIT: usize = 1024;

/// The curves that rustls has, beside its post-quantum groups.
const CURVES: [NamedGroup; 3] = [NamedGroup::X25519, NamedGroup::secp256r1, NamedGroup::secp384r1];

/// An offer, the id of the demands on clients, and the one curve that is offered.
type ServerKey = (Offer, Option<u64>, Option<u16>);

pub(crate) struct Tls {
    /// Each lacks only the certificate.
    servers: Mutex<HashMap<ServerKey, ServerConfig>>,
    sessions: Arc<ServerSessionMemoryCache>,
    generated: OnceCell<Arc<CertifiedKey>>,
    pub unverified: TlsClient,
}

impl Tls {
    pub fn new() -> Result<Self, rustls::Error> {
        Ok(Self {
            servers: Mutex::default(),
            sessions: ServerSessionMemoryCache::new(RESUMABLE_SESSIONS),
            generated: OnceCell::new(),
            unverified: TlsClient::unverified()?,
        })
    }

    pub async fn accept(
        &self,
        socket: TcpStream,
        hello: Accepted,
        terms: Terms,
        worker: &Worker,
    ) -> io::Result<(Stream, Box<Session>)> {
        let own = worker.with_table(|table| {
            table.certificate(hello.client_hello().server_name()).map(|each| each.key.clone())
        });
        let key = match own {
            Some(key) => key,
            None => self.generated().await?,
        };
        // rustls would insist on P-384, at the cost of a round trip. nginx takes the client's choice.
        let curve = (hello.client_hello().named_groups())
            .and_then(|groups| groups.iter().copied().find(|group| CURVES.contains(group)));
        let mut config = self.server(&terms, curve).map_err(io::Error::other)?;
        config.cert_resolver = Arc::new(SingleCertAndKey::from(key));
        config.ignore_client_order = terms.prefers_own_ciphers;
        let protocols = ["h2", "http/1.1", "http/1.0"].into_iter();
        config.alpn_protocols =
            protocols.skip(usize::from(!terms.offers_http2)).map(Vec::from).collect();
        let stream =
            StartHandshake::from_parts(hello, socket).into_stream(Arc::new(config)).await?;
        let session = Session::new(stream.get_ref().1, terms.client_auth.is_some(), UnixTime::now);
        Ok((Stream::Tls(Box::new(stream.into())), session))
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
            Some(auth) => Arc::new(AnyClient::new(auth, &provider)),
            None => WebPkiClientVerifier::no_client_auth(),
        };
        let mut config = ServerConfig::builder_with_provider(provider)
            .with_protocol_versions(&offer.versions())?
            .with_client_cert_verifier(verifier)
            .with_cert_resolver(Arc::new(ResolvesServerCertUsingSni::new()));
        config.session_storage = Arc::new(Sessions::new(self.sessions.clone(), id.1));
        let mut servers = self.servers.lock();
        if servers.len() >= CONFIGURATION_LIMIT {
            servers.clear();
        }
        servers.insert(id, config.clone());
        Ok(config)
    }

    /// An RSA key takes a tenth of a second to make, so it is made on first use, off the workers.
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
) -> io::Result<Stream> {
    let name = client.name(socket.peer_addr()?.ip());
    let stream = TlsConnector::from(client.config(is_http2)).connect(name, socket).await?;
    Ok(Stream::Tls(Box::new(stream.into())))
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
