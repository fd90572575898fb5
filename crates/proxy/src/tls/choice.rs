//! Chooses the certificate to show, for a listener that has several.

use std::sync::Arc;

use lodesman_route::Certificate;
use rustls::{crypto::CryptoProvider, server::ClientHello};

/// A key that the client can use comes first, since the handshake fails without one. Of those, a
/// certificate with the server's very name beats a wildcard, and then the first wins.
pub(super) fn choose<'c>(
    certificates: &'c [Arc<Certificate>],
    hello: &ClientHello,
    provider: &CryptoProvider,
) -> Option<&'c Arc<Certificate>> {
    if let [only] = certificates {
        return Some(only);
    }
    let name = hello.server_name().unwrap_or_default().trim_end_matches('.').to_ascii_lowercase();
    certificates.iter().min_by_key(|certificate| {
        let key = &certificate.key.key;
        // In TLS 1.2, a cipher suite also names the kind of key.
        let has_suite = provider.cipher_suites.iter().any(|suite| {
            hello.cipher_suites().contains(&suite.suite())
                && suite.usable_for_signature_algorithm(key.algorithm())
        });
        let is_usable = has_suite && key.choose_scheme(hello.signature_schemes()).is_some();
        (!is_usable, !certificate.names.contains(&name), !certificate.covers(&name))
    })
}

#[cfg(test)]
mod tests {
    use lodesman_route::QualifiedName;
    use rcgen::{KeyPair, PKCS_ECDSA_P256_SHA256, PKCS_RSA_SHA256, SignatureAlgorithm};
    use rustls::{
        ClientConfig, ClientConnection, RootCertStore, SignatureScheme,
        crypto::aws_lc_rs::{cipher_suite, default_provider, sign::any_supported_type},
        pki_types::PrivateKeyDer,
        server::Acceptor,
        sign::CertifiedKey,
    };

    use super::*;

    fn certificate(
        secret: &str,
        name: &str,
        kind: &'static SignatureAlgorithm,
    ) -> Arc<Certificate> {
        let key = PrivateKeyDer::Pkcs8(KeyPair::generate_for(kind).unwrap().serialize_der().into());
        Arc::new(Certificate {
            secret: QualifiedName { namespace: "default".into(), name: secret.into() },
            key: Arc::new(CertifiedKey::new(Vec::new(), any_supported_type(&key).unwrap())),
            expires: 0,
            names: [name.into()].into(),
        })
    }

    /// The name of the Secret that a client with these algorithms is shown.
    fn chosen(
        certificates: &[Arc<Certificate>],
        name: &'static str,
        own: CryptoProvider,
    ) -> String {
        let config = (ClientConfig::builder_with_provider(own.into()))
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_root_certificates(RootCertStore::empty())
            .with_no_client_auth();
        let mut client = ClientConnection::new(config.into(), name.try_into().unwrap()).unwrap();
        let (mut acceptor, mut bytes) = (Acceptor::default(), Vec::new());
        client.write_tls(&mut bytes).unwrap();
        acceptor.read_tls(&mut &bytes[..]).unwrap();
        let accepted = acceptor.accept().ok().flatten().unwrap();
        let chosen = choose(certificates, &accepted.client_hello(), &default_provider());
        chosen.unwrap().secret.name.to_string()
    }

    #[test]
    fn the_certificate_fits_the_name_and_the_clients_algorithms() {
        let all = [
            certificate("first", "b.test", &PKCS_ECDSA_P256_SHA256),
            certificate("wildcard", "*.a.test", &PKCS_ECDSA_P256_SHA256),
            certificate("ecdsa", "app.a.test", &PKCS_ECDSA_P256_SHA256),
            certificate("rsa", "app.a.test", &PKCS_RSA_SHA256),
        ];
        assert_eq!(chosen(&all, "app.a.test", default_provider()), "ecdsa");
        assert_eq!(chosen(&all, "www.a.test", default_provider()), "wildcard");
        assert_eq!(chosen(&all, "c.test", default_provider()), "first");

        let cipher_suites = vec![cipher_suite::TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256];
        let by_suite = CryptoProvider { cipher_suites, ..default_provider() };
        assert_eq!(chosen(&all, "app.a.test", by_suite), "rsa");

        let mut by_scheme = default_provider();
        let schemes = &mut by_scheme.signature_verification_algorithms.mapping;
        let rsa = schemes.iter().find(|(scheme, _)| *scheme == SignatureScheme::RSA_PSS_SHA256);
        *schemes = std::slice::from_ref(rsa.unwrap());
        assert_eq!(chosen(&all, "app.a.test", by_scheme), "rsa");
    }
}
