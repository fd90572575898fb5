//! Reads, at start-up, the authorities that auth servers, mirrors and ExternalNames are verified against.

use std::{
    fs,
    path::{Path, PathBuf},
};

use lodesman_route::{Authorities, tls::pem};
use rustls::pki_types::CertificateDer;

/// Kubernetes mounts it in every pod that has a service account's token.
const CLUSTER_CA: &str = "/var/run/secrets/kubernetes.io/serviceaccount/ca.crt";

/// An error names one of the operator's `files` that cannot be used.
pub(crate) fn load(files: &[PathBuf]) -> Result<Authorities, String> {
    let mut all = rustls_native_certs::load_native_certs().certs;
    if all.is_empty() {
        tracing::warn!("the system has no root certificates, so no public server can be verified");
    }
    all.extend(read(Path::new(CLUSTER_CA)).unwrap_or_default());
    for file in files {
        all.extend(read(file).map_err(|cause| format!("{}: {cause}", file.display()))?);
    }
    Ok(Authorities::new(all))
}

fn read(file: &Path) -> Result<Vec<CertificateDer<'static>>, String> {
    let bytes = fs::read(file).map_err(|cause| cause.to_string())?;
    match pem::authorities("it", &bytes)? {
        all if all.iter().all(Authorities::is_fit) => Ok(all),
        _ => Err("it holds something that is not an X.509 certificate".into()),
    }
}
