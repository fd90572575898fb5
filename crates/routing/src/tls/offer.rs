//! Protocol versions and cipher suites, from nginx's and OpenSSL's words for them.

use std::sync::Arc;

use rustls::{
    CipherSuite, SupportedCipherSuite, SupportedProtocolVersion,
    crypto::{CryptoProvider, aws_lc_rs},
    version::{TLS12, TLS13},
};

use crate::annotations::value::{Invalid, expected, remark};

/// The suites of TLS 1.2 that rustls has, under OpenSSL's names.
const SUITES: [(&str, CipherSuite); 6] = [
    ("ECDHE-ECDSA-AES128-GCM-SHA256", CipherSuite::TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256),
    ("ECDHE-RSA-AES128-GCM-SHA256", CipherSuite::TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256),
    ("ECDHE-ECDSA-AES256-GCM-SHA384", CipherSuite::TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384),
    ("ECDHE-RSA-AES256-GCM-SHA384", CipherSuite::TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384),
    ("ECDHE-ECDSA-CHACHA20-POLY1305", CipherSuite::TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256),
    ("ECDHE-RSA-CHACHA20-POLY1305", CipherSuite::TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305_SHA256),
];

/// The default is all that rustls has.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Offer {
    lacks_tls12: bool,
    lacks_tls13: bool,
    /// Indexes into `SUITES`, best first. As in nginx, those of TLS 1.3 cannot be chosen.
    pub(crate) ciphers: Option<Arc<[usize]>>,
}

impl Offer {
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
        Arc::new(provider)
    }

    pub(crate) fn set_protocols(&mut self, text: &str) -> Result<(), Invalid> {
        let (known, others): (Vec<_>, Vec<_>) =
            text.split_whitespace().partition(|word| matches!(*word, "TLSv1.2" | "TLSv1.3"));
        if known.is_empty() {
            return Err(expected("TLSv1.2, TLSv1.3 or both, with a space between", text));
        }
        self.lacks_tls12 = !known.contains(&"TLSv1.2");
        self.lacks_tls13 = !known.contains(&"TLSv1.3");
        left_out(&others)
    }

    pub(crate) fn set_ciphers(&mut self, text: &str) -> Result<(), Invalid> {
        let (mut chosen, mut banned, mut others) = (Vec::new(), Vec::new(), Vec::new());
        for entry in text.split([':', ',', ' ', '\n', '\'', '"']).filter(|it| !it.is_empty()) {
            let terms = entry.trim_start_matches(['!', '-', '+']).split('+');
            let is_meant = |index: &usize| terms.clone().all(|term| means(term, SUITES[*index].0));
            let meant: Vec<_> = (0..SUITES.len()).filter(is_meant).collect();
            match entry.as_bytes()[0] {
                b'!' => banned.extend(meant),
                b'-' => chosen.retain(|index| !meant.contains(index)),
                b'+' => chosen.sort_by_key(|index| meant.contains(index)),
                _ if meant.is_empty() => others.push(entry),
                _ => {
                    let new: Vec<_> = meant.into_iter().filter(|it| !chosen.contains(it)).collect();
                    chosen.extend(new);
                }
            }
        }
        chosen.retain(|index| !banned.contains(index));
        if chosen.is_empty() {
            return Err(expected("a cipher of TLS 1.2 with ECDHE, and AES-GCM or ChaCha20", text));
        }
        self.ciphers = Some(chosen.into());
        left_out(&others)
    }
}

pub(crate) fn cipher_name(suite: CipherSuite) -> String {
    match SUITES.iter().find(|(_, id)| *id == suite) {
        Some((name, _)) => (*name).into(),
        None => format!("{suite:?}").replace("TLS13", "TLS"),
    }
}

fn means(term: &str, suite: &str) -> bool {
    match term {
        "ALL" | "DEFAULT" | "HIGH" | "TLSv1.2" => true,
        "ECDH" | "ECDHE" | "EECDH" | "kECDHE" | "kEECDH" => true,
        "aRSA" => suite.contains("-RSA-"),
        "aECDSA" | "ECDSA" => suite.contains("-ECDSA-"),
        "AESGCM" => suite.contains("-GCM-"),
        "AES" | "AES128" | "AES256" | "CHACHA20" => suite.contains(term),
        _ => term == suite,
    }
}

fn left_out(words: &[&str]) -> Result<(), Invalid> {
    match words {
        [] => Ok(()),
        _ => {
            Err(remark(format!("not supported, and left out: {}", words.join(" ").escape_debug())))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cipher_list_is_read_as_openssl_reads_it() {
        let lists: [(&str, &[usize]); 5] = [
            ("ECDHE-RSA-AES256-GCM-SHA384:ECDHE-RSA-AES128-GCM-SHA256", &[3, 1]),
            ("HIGH:!aNULL:!MD5:!RSA", &[0, 1, 2, 3, 4, 5]),
            ("EECDH+AESGCM:-AES128:CHACHA20+aRSA", &[2, 3, 5]),
            ("!aRSA:ALL:+AES128", &[2, 4, 0]),
            ("AES128:-aRSA:aRSA+AES", &[0, 1, 3]),
        ];
        for (text, chosen) in lists {
            let mut offer = Offer::default();
            offer.set_ciphers(text).unwrap();
            assert_eq!(offer.ciphers.as_deref(), Some(chosen), "{text}");
        }
        for text in ["DHE-RSA-AES128-GCM-SHA256", "ALL:!HIGH", "!", "é"] {
            assert!(!Offer::default().set_ciphers(text).unwrap_err().is_applied, "{text}");
        }
    }
}
