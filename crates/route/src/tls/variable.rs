//! nginx's `$ssl_*` variables.

use aws_lc_rs::digest::{SHA1_FOR_LEGACY_USE_ONLY, digest};
use rustls::ProtocolVersion;
use x509_parser::time::ASN1Time;

use super::{names::hex, offer::cipher_name, session::Session, x509::parse};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum TlsVariable {
    Protocol,
    Cipher,
    ServerName,
    Reused,
    Outcome,
    Subject,
    Issuer,
    Serial,
    Fingerprint,
    Pem,
    EscapedPem,
    Start,
    End,
}

impl TlsVariable {
    /// `name` is what follows `ssl_`.
    pub fn named(name: &str) -> Option<Self> {
        Some(match name {
            "protocol" => Self::Protocol,
            "cipher" => Self::Cipher,
            "server_name" => Self::ServerName,
            "session_reused" => Self::Reused,
            "client_verify" => Self::Outcome,
            "client_s_dn" => Self::Subject,
            "client_i_dn" => Self::Issuer,
            "client_serial" => Self::Serial,
            "client_fingerprint" => Self::Fingerprint,
            "client_cert" | "client_raw_cert" => Self::Pem,
            "client_escaped_cert" => Self::EscapedPem,
            "client_v_start" => Self::Start,
            "client_v_end" => Self::End,
            _ => return None,
        })
    }

    pub fn read(self, session: &Session) -> Option<String> {
        let peer = session.peer.as_deref();
        let parsed = || parse(&peer?.leaf).ok();
        Some(match self {
            Self::Protocol if session.version? == ProtocolVersion::TLSv1_3 => "TLSv1.3".into(),
            Self::Protocol => "TLSv1.2".into(),
            Self::Cipher => cipher_name(session.cipher?),
            Self::ServerName => session.server_name.as_deref()?.into(),
            Self::Reused => if session.was_resumed { "r" } else { "." }.into(),
            Self::Outcome => session.outcome(),
            Self::Subject => peer?.subject.clone(),
            Self::Issuer => peer?.issuer.clone(),
            Self::Serial => hex(&parsed()?.serial.to_bytes_be()),
            Self::Fingerprint => {
                hex(digest(&SHA1_FOR_LEGACY_USE_ONLY, &peer?.leaf).as_ref()).to_ascii_lowercase()
            }
            Self::Pem => peer?.pem(),
            Self::EscapedPem => peer?.escaped_pem(),
            Self::Start => date(parsed()?.validity().not_before),
            Self::End => date(parsed()?.validity().not_after),
        })
    }
}

fn date(time: ASN1Time) -> String {
    time.to_string().replace("+00:00", "GMT")
}
