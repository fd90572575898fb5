//! The TLS versions, cipher suites and key exchanges that a handshake offers.

use std::{hash::Hash, sync::Arc};

use rustls::{
    CipherSuite, NamedGroup, SupportedCipherSuite, SupportedProtocolVersion,
    crypto::{CryptoProvider, aws_lc_rs},
    version::{TLS12, TLS13},
};

/// The suites of TLS 1.2 that rustls has, under OpenSSL's names.
pub const SUITES: [(&str, CipherSuite); 6] = [
    ("ECDHE-ECDSA-AES128-GCM-SHA256", CipherSuite::TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256),
    ("ECDHE-RSA-AES128-GCM-SHA256", CipherSuite::TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256),
    ("ECDHE-ECDSA-AES256-GCM-SHA384", CipherSuite::TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384),
    ("ECDHE-RSA-AES256-GCM-SHA384", CipherSuite::TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384),
    ("ECDHE-ECDSA-CHACHA20-POLY1305", CipherSuite::TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256),
    ("ECDHE-RSA-CHACHA20-POLY1305", CipherSuite::TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305_SHA256),
];

/// The key exchanges that rustls has, under each of OpenSSL's names. The first is the only one that
/// is not a curve, and it works only in TLS 1.3.
pub const GROUPS: [(&[&str], NamedGroup); 4] = [
    (&["X25519MLKEM768"], NamedGroup::X25519MLKEM768),
    (&["X25519"], NamedGroup::X25519),
    (&["prime256v1", "secp256r1", "P-256"], NamedGroup::secp256r1),
    (&["secp384r1", "P-384"], NamedGroup::secp384r1),
];

/// The default is all that rustls has.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Offer {
    pub lacks_tls12: bool,
    pub lacks_tls13: bool,
    /// Indexes into `SUITES`, best first. As in nginx, those of TLS 1.3 cannot be chosen.
    pub ciphers: Option<Arc<[usize]>>,
    /// For each of `GROUPS`, whether it is left out.
    pub lacks_groups: [bool; GROUPS.len()],
}

impl Offer {
    pub fn has_group(&self, group: NamedGroup) -> bool {
        GROUPS.iter().zip(self.lacks_groups).any(|((_, each), lacks)| *each == group && !lacks)
    }

    pub fn versions(&self) -> Vec<&'static SupportedProtocolVersion> {
        let all = [(&TLS13, self.lacks_tls13), (&TLS12, self.lacks_tls12)];
        all.into_iter().filter(|(_, lacks)| !lacks).map(|(version, _)| version).collect()
    }

    pub fn provider(&self) -> Arc<CryptoProvider> {
        let mut provider = aws_lc_rs::default_provider();
        let rank = |suite: &SupportedCipherSuite| {
            let Some(index) = SUITES.iter().position(|(_, id)| *id == suite.suite()) else {
                return Some(0);
            };
            let Some(chosen) = &self.ciphers else { return Some(index + 1) };
            chosen.iter().position(|each| *each == index).map(|place| place + 1)
        };
        provider.cipher_suites.retain(|suite| rank(suite).is_some());
        provider.cipher_suites.sort_by_key(rank);
        provider.kx_groups.retain(|group| self.has_group(group.name()));
        Arc::new(provider)
    }
}

pub(crate) fn cipher_name(suite: CipherSuite) -> String {
    match SUITES.iter().find(|(_, id)| *id == suite) {
        Some((name, _)) => (*name).into(),
        None => format!("{suite:?}").replace("TLS13", "TLS"),
    }
}
