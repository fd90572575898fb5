//! A certificate with its key, ready to serve, and the names that it covers.

use std::sync::Arc;

use rustls::sign::CertifiedKey;
use x509_parser::{extensions::GeneralName, prelude::X509Certificate};

use crate::name::QualifiedName;

#[derive(Debug)]
pub struct Certificate {
    pub secret: QualifiedName,
    pub key: Arc<CertifiedKey>,
    /// Seconds since the Unix epoch.
    pub expires: i64,
    /// The DNS names that it covers, in lower case.
    pub names: Box<[String]>,
}

impl Certificate {
    pub fn covers(&self, host: &str) -> bool {
        names_cover(&self.names, host)
    }
}

pub(crate) fn names_cover(names: &[String], host: &str) -> bool {
    let parent = host.split_once('.').map(|(_, parent)| parent);
    names.iter().any(|name| name == host || parent.is_some() && name.strip_prefix("*.") == parent)
}

/// Like ingress-nginx, this falls back to the common name when there is no alternative name.
pub fn dns_names(leaf: &X509Certificate) -> Box<[String]> {
    let alternatives = leaf.subject_alternative_name().ok().flatten();
    let alternatives = alternatives.iter().flat_map(|extension| &extension.value.general_names);
    let mut names: Vec<_> = alternatives
        .filter_map(|name| if let GeneralName::DNSName(name) = name { Some(*name) } else { None })
        .collect();
    if names.is_empty() {
        names.extend(leaf.subject().iter_common_name().filter_map(|name| name.as_str().ok()));
    }
    names.into_iter().map(str::to_ascii_lowercase).collect()
}
