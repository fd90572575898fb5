//! The files beside this one come from `openssl x509 -req` and `openssl ca -gencrl` without any
//! extension, so they are of version 1. The issuer of forged.crt has only the name of ca.crt.

use std::time::Duration;

use rcgen::{
    BasicConstraints, CertificateParams, CertificateRevocationListParams, CertifiedIssuer,
    CrlDistributionPoint, CrlIssuingDistributionPoint, CrlScope, DnType, IsCa, KeyIdMethod,
    KeyPair, KeyUsagePurpose::*, date_time_ymd,
};

use rustls::pki_types::pem::PemObject;

use super::*;
use crate::tls::names::distinguished;

const START_OF_2090: Duration = Duration::from_secs(3_786_912_000);

fn certificate(pem: &str) -> CertificateDer<'static> {
    CertificateDer::from_pem_slice(pem.as_bytes()).unwrap()
}

#[test]
fn certificates_and_lists_of_version_1_are_judged_like_any_other() {
    let trust =
        Trust::from_pem(include_bytes!("ca.crt"), Some(include_bytes!("ca.crl")), 1).unwrap();
    let verify = |pem, time| {
        let now = UnixTime::since_unix_epoch(time);
        trust.verify_client(&certificate(pem), &[], now)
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

type Party = CertifiedIssuer<'static, KeyPair>;

const AUTHORITY: IsCa = IsCa::Ca(BasicConstraints::Unconstrained);

fn party(name: &str, issuer: Option<&Party>, adjust: impl FnOnce(&mut CertificateParams)) -> Party {
    let (mut parameters, key) = (CertificateParams::default(), KeyPair::generate().unwrap());
    parameters.distinguished_name.push(DnType::CommonName, name);
    adjust(&mut parameters);
    match issuer {
        Some(issuer) => Party::signed_by(parameters, key, issuer).unwrap(),
        None => Party::self_signed(parameters, key).unwrap(),
    }
}

fn judge(root: &Party, list: &str, chain: &[&Party]) -> Result<(), Distrust> {
    let trust = Trust::from_pem(root.pem().as_bytes(), Some(list.as_bytes()), 5).unwrap();
    let chain: Vec<_> = chain.iter().map(|each| each.der().clone()).collect();
    let now = UnixTime::since_unix_epoch(START_OF_2090);
    trust.verify_client(&chain[0], &chain[1..], now)
}

#[test]
fn a_certificate_that_is_no_authority_stands_only_for_itself() {
    for (is_ca, usages) in [
        (IsCa::NoCa, Vec::new()),
        (IsCa::ExplicitNoCa, vec![DigitalSignature, KeyCertSign]),
        (AUTHORITY, vec![DigitalSignature]),
    ] {
        let pinned = party("alice", None, |it| (it.is_ca, it.key_usages) = (is_ca, usages));
        assert_eq!(judge(&pinned, "", &[&pinned]), Ok(()));
        let admin = party("admin", Some(&pinned), |_| {});
        assert_eq!(judge(&pinned, "", &[&admin]), Err(Distrust::UnknownIssuer));
    }
}

#[test]
fn a_key_counts_only_for_what_its_certificate_allows() {
    let root = party("root", None, |it| it.is_ca = AUTHORITY);
    for (issuers, own, expected) in [
        (KeyCertSign, DigitalSignature, Ok(())),
        (KeyCertSign, KeyEncipherment, Err(Distrust::WrongPurpose)),
        (CrlSign, DigitalSignature, Err(Distrust::Rejected)),
    ] {
        let middle = party("middle", Some(&root), |it| {
            (it.is_ca, it.key_usages) = (AUTHORITY, vec![issuers])
        });
        let alice = party("alice", Some(&middle), |it| it.key_usages = vec![own]);
        assert_eq!(judge(&root, "", &[&alice, &middle]), expected, "{issuers:?} {own:?}");
    }
}

#[test]
fn a_roots_own_bound_on_the_chain_holds() {
    for (bound, expected) in [(0, Err(Distrust::TooLong)), (1, Ok(()))] {
        let root =
            party("root", None, |it| it.is_ca = IsCa::Ca(BasicConstraints::Constrained(bound)));
        let middle = party("middle", Some(&root), |it| it.is_ca = AUTHORITY);
        assert_eq!(judge(&root, "", &[&party("alice", Some(&middle), |_| {}), &middle]), expected);
    }
}

#[test]
fn a_list_for_some_certificates_does_not_clear_the_others() {
    let place = |name| CrlDistributionPoint { uris: vec![format!("http://ca.test/{name}")] };
    let root = party("root", None, |it| it.is_ca = AUTHORITY);
    let alice = party("alice", Some(&root), |it| it.crl_distribution_points = vec![place("a")]);
    for (name, scope, expected) in [
        ("a", None, Ok(())),
        ("a", Some(CrlScope::UserCertsOnly), Ok(())),
        ("a", Some(CrlScope::CaCertsOnly), Err(Distrust::NoRevocationList)),
        ("b", None, Err(Distrust::NoRevocationList)),
    ] {
        let point = CrlIssuingDistributionPoint { distribution_point: place(name), scope };
        let list = CertificateRevocationListParams {
            this_update: date_time_ymd(2000, 1, 1),
            next_update: date_time_ymd(2100, 1, 1),
            crl_number: 1.into(),
            issuing_distribution_point: Some(point),
            revoked_certs: Vec::new(),
            key_identifier_method: KeyIdMethod::Sha256,
        };
        let list = list.signed_by(&root).unwrap().pem().unwrap();
        assert_eq!(judge(&root, &list, &[&alice]), expected, "{name} {scope:?}");
    }
}
