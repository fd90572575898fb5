//! The TLS certificate of the webhook's port or the scheduler's. It is read from files, and read
//! again when they change, so a renewal needs no restart.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::Arc,
};

use rustls::{
    ServerConfig,
    crypto::aws_lc_rs,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
};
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

/// Reads a PEM file as UTF-8. Left in place, a byte order mark would hide the file's first block.
pub(crate) fn read_pem(path: &Path) -> Result<Vec<u8>, String> {
    let bytes = fs::read(path).map_err(|cause| format!("{}: {cause}", path.display()))?;
    Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned().into_bytes())
}

fn read(paths: &[PathBuf; 2]) -> Result<[Vec<u8>; 2], String> {
    let [chain, key] = paths.each_ref().map(|path| read_pem(path));
    Ok([chain?, key?])
}

fn acceptor(
    [chain_path, key_path]: &[PathBuf; 2],
    [chain, key]: &[Vec<u8>; 2],
) -> Result<TlsAcceptor, String> {
    let chain = CertificateDer::pem_slice_iter(chain)
        .collect::<Result<Vec<_>, _>>()
        .ok()
        .filter(|chain| !chain.is_empty());
    let chain =
        chain.ok_or_else(|| format!("{} holds no PEM certificate", chain_path.display()))?;
    let key = PrivateKeyDer::from_pem_slice(key)
        .map_err(|_| format!("{} holds no PEM private key", key_path.display()))?;
    let config = ServerConfig::builder_with_provider(Arc::new(aws_lc_rs::default_provider()))
        .with_safe_default_protocol_versions()
        .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, key));
    let mut config = config.map_err(|cause| format!("{}: {cause}", chain_path.display()))?;
    config.alpn_protocols = vec![b"http/1.1".to_vec()];
    Ok(Arc::new(config).into())
}
