//! The TLS certificate of the webhook's port or the scheduler's. It is read from files, and read
//! again when they change, so a renewal needs no restart.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::Arc,
};

use lodesman_route::tls::pem;
use rustls::{ServerConfig, crypto::aws_lc_rs, sign::SingleCertAndKey};
use tokio_rustls::TlsAcceptor;

pub(crate) struct CertificateFiles {
    /// What the log calls the listener.
    owner: &'static str,
    paths: [PathBuf; 2],
    last_read: Result<[Vec<u8>; 2], String>,
    acceptor: TlsAcceptor,
}

impl CertificateFiles {
    pub fn load(owner: &'static str, paths: [PathBuf; 2]) -> Result<Self, String> {
        let contents = read(&paths)?;
        Ok(Self { owner, acceptor: acceptor(&paths, &contents)?, last_read: Ok(contents), paths })
    }

    /// The acceptor for a new connection. These ports get few connections, so the files are simply
    /// read each time. If they are broken, the last good certificate is used.
    pub fn current(&mut self) -> TlsAcceptor {
        let contents = read(&self.paths);
        if contents != self.last_read {
            match contents.clone().and_then(|contents| acceptor(&self.paths, &contents)) {
                Ok(acceptor) => {
                    tracing::info!("{} has a new certificate", self.owner);
                    self.acceptor = acceptor;
                }
                Err(cause) => {
                    tracing::warn!("{} keeps its last good certificate: {cause}", self.owner)
                }
            }
            self.last_read = contents;
        }
        self.acceptor.clone()
    }
}

pub(crate) fn self_signed() -> Result<TlsAcceptor, String> {
    let made = rcgen::generate_simple_self_signed(["localhost".into(), "127.0.0.1".into()]);
    let made = made.map_err(|cause| cause.to_string())?;
    let pair = [made.cert.pem(), made.signing_key.serialize_pem()].map(String::into_bytes);
    acceptor(&["the generated certificate", "the generated key"].map(PathBuf::from), &pair)
}

pub(crate) fn read_file(path: &Path) -> Result<Vec<u8>, String> {
    fs::read(path).map_err(|cause| format!("{}: {cause}", path.display()))
}

fn read(paths: &[PathBuf; 2]) -> Result<[Vec<u8>; 2], String> {
    let [chain, key] = paths.each_ref().map(|path| read_file(path));
    Ok([chain?, key?])
}

fn acceptor(
    [chain_path, key_path]: &[PathBuf; 2],
    [chain, key]: &[Vec<u8>; 2],
) -> Result<TlsAcceptor, String> {
    let (chain_name, key_name) = (chain_path.to_string_lossy(), key_path.to_string_lossy());
    let pair = SingleCertAndKey::from(pem::certified_key((&chain_name, chain), (&key_name, key))?);
    let config = ServerConfig::builder_with_provider(Arc::new(aws_lc_rs::default_provider()))
        .with_safe_default_protocol_versions()
        .map(|builder| builder.with_no_client_auth().with_cert_resolver(Arc::new(pair)));
    let mut config = config.map_err(|cause| format!("{}: {cause}", chain_path.display()))?;
    config.alpn_protocols = vec![b"http/1.1".to_vec()];
    Ok(Arc::new(config).into())
}
