//! The keys that encrypt a TLS session into a ticket, which its client keeps.

use std::{sync::Arc, time::Duration};

use aws_lc_rs::{
    aead::{AES_256_GCM_SIV, Aad, LessSafeKey, NONCE_LEN, Nonce, UnboundKey},
    hkdf::{HKDF_SHA256, Salt},
    rand::fill,
};
use lodesman_route::settings::tls::TicketKey;
use rustls::{TicketRotator, crypto::GetRandomFailed, server::ProducesTickets};

/// The cipher is GCM-SIV, because many replicas may use one key for years, and it stays safe even
/// if two of their random nonces are equal.
#[derive(Debug)]
struct Key(LessSafeKey);

/// The key that the operator has chosen.
pub(super) fn fixed(key: &TicketKey) -> Option<Arc<dyn ProducesTickets>> {
    Some(Arc::new(Key::derive(key.secret())?))
}

/// Random keys. Each seals tickets for `timeout`, and is forgotten once those have expired.
pub(super) fn rotating(timeout: Duration) -> Option<Arc<dyn ProducesTickets>> {
    let period = u32::try_from(timeout.as_secs() + 1).unwrap_or(u32::MAX);
    Some(Arc::new(TicketRotator::new(period, random_key).ok()?))
}

fn random_key() -> Result<Box<dyn ProducesTickets>, GetRandomFailed> {
    let mut secret = [0; 32];
    let key = fill(&mut secret).ok().and_then(|()| Key::derive(&secret));
    Ok(Box::new(key.ok_or(GetRandomFailed)?))
}

impl Key {
    /// The secret may still be nginx's too, so it is never used as it is. Change the salt if the
    /// form of a ticket changes: replicas of two versions then ignore each other's tickets.
    fn derive(secret: &[u8]) -> Option<Self> {
        let extracted = Salt::new(HKDF_SHA256, b"lodesman session ticket 1").extract(secret);
        let key = UnboundKey::from(extracted.expand(&[], &AES_256_GCM_SIV).ok()?);
        Some(Self(LessSafeKey::new(key)))
    }
}

impl ProducesTickets for Key {
    fn enabled(&self) -> bool {
        true
    }

    /// Zero means "not stated". The life of a ticket is up to its session.
    fn lifetime(&self) -> u32 {
        0
    }

    fn encrypt(&self, plain: &[u8]) -> Option<Vec<u8>> {
        let (mut nonce, mut sealed) = ([0; NONCE_LEN], plain.to_vec());
        fill(&mut nonce).ok()?;
        let once = Nonce::assume_unique_for_key(nonce);
        self.0.seal_in_place_append_tag(once, Aad::empty(), &mut sealed).ok()?;
        Some([&nonce[..], &sealed].concat())
    }

    fn decrypt(&self, ticket: &[u8]) -> Option<Vec<u8>> {
        let (nonce, sealed) = ticket.split_first_chunk()?;
        let (nonce, mut sealed) = (Nonce::assume_unique_for_key(*nonce), sealed.to_vec());
        Some(self.0.open_in_place(nonce, Aad::empty(), &mut sealed).ok()?.to_vec())
    }
}
