//! Reads certificates, keys and revocation lists from PEM, wherever they come from: a Secret, a
//! ConfigMap or a file that a flag names.
//!
//! Each function takes the `name` that its error messages call the input, such as `tls.crt`.

use base64::{Engine, engine::general_purpose::STANDARD};
use rustls::{
    crypto::aws_lc_rs::sign::any_supported_type,
    pki_types::{CertificateDer, CertificateRevocationListDer, PrivateKeyDer, pem::PemObject},
    sign::CertifiedKey,
};
use x509_parser::asn1_rs::{Any, Class, FromDer, Tag};

use super::x509::parse;

/// A certificate block. In OpenSSL's `TRUSTED CERTIFICATE`, settings follow the certificate.
struct Entry {
    certificate: CertificateDer<'static>,
    /// The settings forbid some use of the certificate.
    is_distrusted: bool,
}

/// The certificates to trust. Bundles also list authorities in order to reject them, and those are
/// left out.
pub fn authorities(name: &str, bytes: &[u8]) -> Result<Vec<CertificateDer<'static>>, String> {
    let trusted = entries(name, bytes)?.into_iter().filter(|entry| !entry.is_distrusted);
    let trusted: Vec<_> = trusted.map(|entry| entry.certificate).collect();
    match trusted.is_empty() {
        true => Err(format!("{name} holds only certificates that are marked as rejected")),
        false => Ok(trusted),
    }
}

/// A key with its certificate, which is followed by its issuers whatever their order in the input.
pub fn certified_key(
    (chain_name, chain): (&str, &[u8]),
    (key_name, key): (&str, &[u8]),
) -> Result<CertifiedKey, String> {
    let mut all: Vec<_> =
        entries(chain_name, chain)?.into_iter().map(|entry| entry.certificate).collect();
    let key = PrivateKeyDer::from_pem_slice(text(key).as_bytes())
        .map_err(|_| format!("{key_name} holds no unencrypted PEM private key"))?;
    let key = any_supported_type(&key).map_err(|_| {
        format!("{key_name} is not an RSA (2048 bits or more), ECDSA or Ed25519 key")
    })?;
    let is_own = |der: &CertificateDer| {
        let pair = parse(der).ok().zip(key.public_key());
        pair.is_some_and(|(certificate, public)| certificate.public_key().raw == public.as_ref())
    };
    match all.iter().position(is_own) {
        Some(leaf) => all[..=leaf].rotate_right(1),
        None if all.iter().any(|der| parse(der).is_err()) => {
            return Err(format!("{chain_name} holds something that is not an X.509 certificate"));
        }
        None => {
            return Err(format!("{key_name} is not the key of any certificate in {chain_name}"));
        }
    }
    Ok(CertifiedKey::new(by_issuer(&all), key))
}

pub(super) fn revocation_lists(
    name: &str,
    bytes: &[u8],
) -> Result<Vec<CertificateRevocationListDer<'static>>, String> {
    blocks(name, bytes, "CRL")
}

/// The input in the strict form that PEM parsers expect.
///
/// They skip whatever they do not recognise. So an indented block, or one that `cat` has joined to
/// a file without a final newline, would go missing from a chain without any error.
pub fn text(bytes: &[u8]) -> String {
    let (text, ..) = encoding_rs::UTF_8.decode(bytes);
    let lines: Vec<_> = text.split(['\n', '\r', '\u{feff}']).map(str::trim).collect();
    (lines.join("\n").replace("----------BEGIN ", "-----\n-----BEGIN "))
        .replace(" TRUSTED CERTIFICATE-", " CERTIFICATE-")
        .replace(" X509 CERTIFICATE-", " CERTIFICATE-")
}

/// Writes certificates as PEM, for a library that takes no other form.
pub fn write(chain: &[CertificateDer<'_>]) -> String {
    let block = |der: &CertificateDer| {
        let body = STANDARD.encode(der);
        format!("-----BEGIN CERTIFICATE-----\n{body}\n-----END CERTIFICATE-----\n")
    };
    chain.iter().map(block).collect()
}

fn blocks<T: PemObject>(name: &str, bytes: &[u8], kind: &str) -> Result<Vec<T>, String> {
    match T::pem_slice_iter(text(bytes).as_bytes()).collect::<Result<Vec<_>, _>>() {
        Ok(all) if all.is_empty() => Err(format!("{name} holds no PEM {kind}")),
        Ok(all) => Ok(all),
        Err(_) => Err(format!("{name} is not valid PEM: a block is cut short or is not base64")),
    }
}

fn entries(name: &str, bytes: &[u8]) -> Result<Vec<Entry>, String> {
    let entry = |block: CertificateDer| {
        let settings = Any::from_der(&block).map_or(&[][..], |(rest, _)| rest);
        let certificate = block[..block.len() - settings.len()].to_vec().into();
        Entry { certificate, is_distrusted: rejects_some_use(settings) }
    };
    Ok(blocks(name, bytes, "certificate")?.into_iter().map(entry).collect())
}

/// The settings are a sequence, in which the field with the tag 0 lists the rejected uses.
fn rejects_some_use(settings: &[u8]) -> bool {
    let mut fields = Any::from_der(settings).map_or(&[][..], |(_, sequence)| sequence.data);
    while let Ok((rest, field)) = Any::from_der(fields) {
        if field.class() == Class::ContextSpecific && field.tag() == Tag(0) {
            return !field.data.is_empty();
        }
        fields = rest;
    }
    false
}

/// Keeps the first certificate first, and lets each be followed by its issuer. Those that are not
/// on that path come last, since a client may need them for a path to another root.
fn by_issuer(all: &[CertificateDer<'static>]) -> Vec<CertificateDer<'static>> {
    let parsed: Vec<_> = all.iter().map(|der| parse(der).ok()).collect();
    let mut order: Vec<_> = (0..all.len()).collect();
    for next in 1..order.len() {
        let Some(last) = &parsed[order[next - 1]] else { break };
        let is_issuer = |index: &usize| {
            parsed[*index]
                .as_ref()
                .is_some_and(|it| it.subject().as_raw() == last.issuer().as_raw())
        };
        let Some(offset) = order[next..].iter().position(is_issuer) else { break };
        order[next..=next + offset].rotate_right(1);
    }
    order.into_iter().map(|index| all[index].clone()).collect()
}

#[cfg(test)]
mod tests {
    use rcgen::{CertificateParams, CertifiedIssuer, DnType, KeyPair};

    use super::*;

    /// Trusted for servers, and rejected for clients, as `openssl x509 -addtrust` and `-addreject`
    /// write it.
    const TRUST: &[u8] = b"\x30\x0c\x30\x0a\x06\x08\x2b\x06\x01\x05\x05\x07\x03\x01";
    const REJECT: &[u8] = b"\x30\x0c\xa0\x0a\x06\x08\x2b\x06\x01\x05\x05\x07\x03\x02";

    /// A leaf, its issuer and the root, and the leaf's key.
    fn chain() -> (Vec<CertificateDer<'static>>, String) {
        let named = |name: &str| {
            let mut parameters = CertificateParams::default();
            parameters.distinguished_name.push(DnType::CommonName, name);
            parameters
        };
        let key = || KeyPair::generate().unwrap();
        let root = CertifiedIssuer::self_signed(named("root"), key()).unwrap();
        let middle = CertifiedIssuer::signed_by(named("middle"), key(), &root).unwrap();
        let own_key = key();
        let leaf = named("leaf").signed_by(&own_key, &middle).unwrap();
        (
            vec![leaf.der().clone(), middle.der().clone(), root.der().clone()],
            own_key.serialize_pem(),
        )
    }

    fn trusted(certificate: &CertificateDer, settings: &[u8]) -> String {
        write(&[[certificate, settings].concat().into()]).replace("CERT", "TRUSTED CERT")
    }

    fn served(chain: &[u8], key: &[u8]) -> Result<Vec<CertificateDer<'static>>, String> {
        certified_key(("tls.crt", chain), ("tls.key", key)).map(|it| it.cert)
    }

    #[test]
    fn a_chain_in_any_order_is_served_from_the_leaf_up() {
        let (chain, key) = chain();
        for order in [[0, 1, 2], [0, 2, 1], [1, 0, 2], [1, 2, 0], [2, 0, 1], [2, 1, 0]] {
            let text = write(&order.map(|index| chain[index].clone()));
            assert_eq!(served(text.as_bytes(), key.as_bytes()), Ok(chain.clone()), "{order:?}");
        }
        let error = served(write(&chain[1..]).as_bytes(), key.as_bytes()).unwrap_err();
        assert_eq!(error, "tls.key is not the key of any certificate in tls.crt");
    }

    #[test]
    fn the_forms_that_editors_and_tools_save_lose_no_block() {
        let (chain, key) = chain();
        let forms: [fn(&str) -> Vec<u8>; 8] = [
            |text| text.replace("-----BEGIN", "\u{feff}-----BEGIN").into(),
            |text| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
            |text| text.replace('\n', "\r\n").into(),
            |text| text.replace('\n', " \n\n\t").into(),
            |text| text.replace("-----\n-----", "----------").into(),
            |text| text.replace("-----BEGIN", "Bag Attributes\n  name: é\n-----BEGIN").into(),
            |text| text.replace("CERTIFICATE-", "TRUSTED CERTIFICATE-").into(),
            |text| text.replace("CERTIFICATE-", "X509 CERTIFICATE-").into(),
        ];
        for (index, form) in forms.iter().enumerate() {
            let text = form(&write(&chain));
            assert_eq!(served(&text, &form(&key)), Ok(chain.clone()), "form {index}");
            assert_eq!(authorities("ca.crt", &text), Ok(chain.clone()), "form {index}");
        }
    }

    #[test]
    fn what_is_rejected_or_commented_out_is_not_trusted() {
        let (chain, _) = chain();
        let bundle = [trusted(&chain[0], REJECT), trusted(&chain[1], TRUST), write(&chain[2..])];
        let bundle = bundle.join("# ").replacen("# ", "", 1);
        assert_eq!(authorities("ca.crt", bundle.as_bytes()), Ok(chain[1..2].to_vec()));
        let error = authorities("ca.crt", trusted(&chain[0], REJECT).as_bytes()).unwrap_err();
        assert!(error.contains("marked as rejected"), "{error}");
    }
}
