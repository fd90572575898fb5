//! The files beside this one come from `openssl x509 -req` and `openssl ca -gencrl` without any
//! extension, so they are of version 1. The issuer of forged.crt has only the name of ca.crt.

use std::time::Duration;

use lodesman_objects::Key;

use super::*;
use crate::tls::names::distinguished;

const START_OF_2090: Duration = Duration::from_secs(3_786_912_000);

fn certificate(pem: &str) -> CertificateDer<'static> {
    CertificateDer::from_pem_slice(pem.as_bytes()).unwrap()
}

#[test]
fn certificates_and_lists_of_version_1_are_judged_like_any_other() {
    let data = [("ca.crt", include_str!("ca.crt")), ("ca.crl", include_str!("ca.crl"))];
    let data = data.map(|(name, pem)| (name.into(), pem.into())).into();
    let trust = Trust::read(&Secret { key: Key::new("default", "ca"), data }, 1).unwrap();
    let verify = |pem, time| {
        let now = UnixTime::since_unix_epoch(time);
        trust.verify(&certificate(pem), &[], KeyUsage::client_auth(), now)
    };
    let alice = include_str!("alice.crt");
    assert_eq!(verify(alice, START_OF_2090), Ok(()));
    assert_eq!(verify(alice, Duration::ZERO), Err(Distrust::NotYetValid));
    assert_eq!(verify(alice, START_OF_2090 * 2), Err(Distrust::Expired));
    assert_eq!(verify(include_str!("bob.crt"), START_OF_2090), Err(Distrust::Revoked));
    assert_eq!(verify(include_str!("forged.crt"), START_OF_2090), Err(Distrust::UnknownIssuer));
    assert_eq!(verify(include_str!("ca.crt"), START_OF_2090), Ok(()));
}

#[test]
fn a_subject_is_printed_as_nginx_prints_it() {
    let alice = certificate(include_str!("alice.crt"));
    assert_eq!(
        distinguished(parse(&alice).unwrap().subject()),
        r"emailAddress=alice@example.com,CN=alice,OU=b+OU=a,O=M\C3\BCller\, Inc.,ST=Bayern,C=DE"
    );
}
