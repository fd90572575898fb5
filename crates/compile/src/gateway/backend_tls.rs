//! BackendTLSPolicies: which one applies to a Service's port, whether it can be honoured, and the
//! TLS client that it asks for.
//!
//! A policy that cannot be honoured still applies. Its backends are then closed, because the only
//! alternative is to send them plain text.

use std::sync::Arc;

use lodesman_objects::{
    FieldPath, Key, Kind, Name, ObjectRef,
    gateway::{AltName, BackendTlsPolicy, Reference},
};
use lodesman_route::{
    BackendTls, Certificate, TlsProfile,
    tls::{
        client::{self, ClientOptions, Verifier},
        profile::DEFAULT_DEPTH,
        trust::Trust,
    },
};
use rustls::pki_types::{CertificateDer, ServerName};

use super::status::Condition;
use crate::shared::{backends::Backends, report::Reporter, store::Store};

/// The one value of `wellKnownCACertificates` that the API defines.
const SYSTEM: &str = "System";

/// The certificate that a Gateway shows to backends which ask for one.
#[derive(Clone, Debug)]
pub(crate) enum ClientCertificate {
    None,
    Own(Arc<Certificate>),
    /// The Gateway names one that cannot be used.
    Broken,
}

/// Why an entry of `caCertificateRefs` cannot be used.
struct Unusable {
    reason: &'static str,
    message: String,
}

impl PartialEq for ClientCertificate {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Own(own), Self::Own(other)) => Arc::ptr_eq(own, other),
            _ => std::mem::discriminant(self) == std::mem::discriminant(other),
        }
    }
}

/// The conditions of a policy, which are the same for each of its ancestors.
pub(crate) fn judge(
    policy: &BackendTlsPolicy,
    store: &Store,
    report: &mut Reporter,
) -> Vec<Condition> {
    let spec = || FieldPath::root("spec");
    for option in &policy.options {
        report.warn(spec().field("options").field(option.clone()), "this option is not supported");
    }
    let mut resolved = Condition::met("ResolvedRefs", "every reference is resolved");
    let mut usable = 0;
    for (index, reference) in policy.authorities.iter().enumerate() {
        match authorities_of(policy, reference, store) {
            Ok(_) => usable += 1,
            Err(Unusable { reason, message }) => {
                let field = spec().field("validation").field("caCertificateRefs").index(index);
                report.error(field, message.clone()).help =
                    Some("no request is sent to this policy's Services".into());
                if resolved.is_true {
                    resolved = Condition::unmet("ResolvedRefs", reason, message);
                }
            }
        }
    }
    let accepted = if let Err((field, message)) = check_values(policy) {
        report.error(spec().field("validation").field(field), message.clone());
        Condition::unmet("Accepted", "Invalid", message)
    } else if usable == 0 && !policy.authorities.is_empty() {
        Condition::unmet("Accepted", "NoValidCACertificate", "no CA certificate can be used")
    } else {
        judge_targets(policy, store, report)
    };
    vec![accepted, resolved]
}

/// The ConfigMaps and Secrets that a policy reads.
pub(crate) fn needs(policy: &BackendTlsPolicy) -> Vec<ObjectRef> {
    let need = |it| Some(ObjectRef::new(kind_of(it)?, policy.meta.key.sibling(it.name.clone())));
    policy.authorities.iter().filter_map(need).collect()
}

/// The certificates in the `ca.crt` of a ConfigMap or a Secret.
pub(crate) fn read_authorities(
    store: &Store,
    kind: Kind,
    key: &Key,
) -> Result<Vec<CertificateDer<'static>>, String> {
    let pem = match kind {
        Kind::Secret => store.secrets.get(key).map(|it| it.data.get("ca.crt").map(Vec::as_slice)),
        _ => store.config_maps.get(key).map(|it| it.data.get("ca.crt").map(String::as_bytes)),
    };
    let unusable = |cause: &str| format!("the {kind} {key} cannot be used: {cause}");
    let pem = pem.ok_or_else(|| format!("there is no {kind} {key}"))?;
    let pem = pem.ok_or_else(|| unusable("it has no ca.crt"))?;
    let all = lodesman_route::tls::pem::authorities("ca.crt", pem).map_err(|it| unusable(&it))?;
    Trust::of(&all, DEFAULT_DEPTH).map_err(|cause| unusable(&cause))?;
    Ok(all)
}

/// The policies that target a Service's port, with the one in force first. A policy that names the
/// port beats one for the whole Service, and after that the older one wins.
pub(crate) fn targeting<'s>(
    store: &'s Store,
    service: &Key,
    port_name: &Name,
) -> Vec<&'s BackendTlsPolicy> {
    let ranked = store.gateway.tls_policies.values().filter_map(|policy| {
        let is_whole = !has_target(policy, service, Some(port_name));
        (!is_whole || has_target(policy, service, None)).then_some((is_whole, &**policy))
    });
    let mut ranked: Vec<_> = ranked.collect();
    ranked.sort_by_key(|&(is_whole, policy)| (is_whole, policy.meta.seniority()));
    ranked.into_iter().map(|(_, policy)| policy).collect()
}

/// How to connect to the pods under a policy. An error says why that cannot be done.
pub(crate) fn settings(
    policy: &BackendTlsPolicy,
    certificate: &ClientCertificate,
    store: &Store,
    backends: &mut Backends,
) -> Result<Arc<BackendTls>, String> {
    let name = check_values(policy).map_err(|(_, message)| message)?;
    let certificate = match certificate {
        ClientCertificate::None => None,
        ClientCertificate::Own(own) => Some(own.key.clone()),
        ClientCertificate::Broken => {
            return Err("the Gateway's client certificate cannot be used".into());
        }
    };
    let mut authorities = Vec::new();
    for reference in &policy.authorities {
        authorities.extend(authorities_of(policy, reference, store).map_err(|it| it.message)?);
    }
    let own = (!authorities.is_empty()).then(|| Trust::of(&authorities, DEFAULT_DEPTH));
    let alt_names = policy.alt_names.iter().map(|name| match name {
        AltName::Hostname(name) => client::AltName::Dns(name.clone()),
        AltName::Uri(uri) => client::AltName::Uri(uri.clone()),
    });
    let verifier = Verifier {
        own: own.transpose()?.map(Arc::new),
        alt_names: alt_names.collect(),
        is_strict: true,
        ..Verifier::default()
    };
    let uses_system = verifier.own.is_none();
    let options = ClientOptions {
        certificate,
        verifier,
        name: Some(name),
        sends_name: true,
        ..<_>::default()
    };
    let profile = TlsProfile::new(options, !uses_system);
    Ok(backends.share_tls(profile.id, || BackendTls {
        named: Some((profile, policy.hostname.clone())),
        ..BackendTls::default()
    }))
}

/// Gives the server name, or the field of `validation` that is wrong and why.
fn check_values(policy: &BackendTlsPolicy) -> Result<ServerName<'static>, (&'static str, String)> {
    match policy.well_known.as_deref().filter(|it| !it.is_empty()) {
        Some(SYSTEM) => {}
        None if !policy.authorities.is_empty() => {}
        None => return Err(("caCertificateRefs", "the policy names no CA certificate".into())),
        Some(other) => {
            let message = format!("{other:?} is not supported; only `{SYSTEM}` is");
            return Err(("wellKnownCACertificates", message));
        }
    }
    ServerName::try_from(policy.hostname.to_string())
        .map_err(|_| ("hostname", format!("{:?} is not a valid server name", policy.hostname)))
}

/// A policy is accepted if it is in force for at least one of its targets.
fn judge_targets(policy: &BackendTlsPolicy, store: &Store, report: &mut Reporter) -> Condition {
    let (mut first_refusal, mut is_in_force) = (None, false);
    for (index, (target, section)) in policy.targets.iter().enumerate() {
        match check_target(policy, target, section.as_ref(), store) {
            Ok(()) => is_in_force = true,
            Err(refusal) => {
                let field = FieldPath::root("spec").field("targetRefs").index(index);
                report.warn(field, refusal.message.clone());
                first_refusal.get_or_insert(refusal);
            }
        }
    }
    let refusal = first_refusal.filter(|_| !is_in_force);
    refusal.unwrap_or_else(|| Condition::met("Accepted", "the policy is in force"))
}

fn check_target(
    policy: &BackendTlsPolicy,
    target: &Reference,
    section: Option<&Name>,
    store: &Store,
) -> Result<(), Condition> {
    let refuse = |reason, message: String| Err(Condition::unmet("Accepted", reason, message));
    if !target.is("", "Service") {
        return refuse("Invalid", format!("a target must be a Service, not a {}", target.kind));
    }
    let key = policy.meta.key.sibling(target.name.clone());
    let Some(service) = store.services.get(&key) else {
        return refuse("TargetNotFound", format!("there is no Service {key}"));
    };
    if let Some(name) = section.filter(|name| service.ports.iter().all(|it| it.name != **name)) {
        return refuse("TargetNotFound", format!("the Service {key} has no port named {name:?}"));
    }
    let rivals = store.gateway.tls_policies.values().filter(|it| has_target(it, &key, section));
    let winner = rivals.min_by_key(|it| it.meta.seniority()).map(|it| &it.meta.key);
    match winner.filter(|winner| **winner != policy.meta.key) {
        Some(winner) => refuse("Conflicted", format!("the older policy {winner} has this target")),
        None => Ok(()),
    }
}

fn has_target(policy: &BackendTlsPolicy, service: &Key, section: Option<&Name>) -> bool {
    policy.meta.key.namespace == service.namespace
        && policy.targets.iter().any(|(target, named)| {
            target.name == service.name && target.is("", "Service") && named.as_ref() == section
        })
}

fn authorities_of(
    policy: &BackendTlsPolicy,
    reference: &Reference,
    store: &Store,
) -> Result<Vec<CertificateDer<'static>>, Unusable> {
    let kind = kind_of(reference).ok_or_else(|| Unusable {
        reason: "InvalidKind",
        message: format!(
            "a CA certificate must be in a ConfigMap or a Secret, not in a {}",
            reference.kind
        ),
    })?;
    read_authorities(store, kind, &policy.meta.key.sibling(reference.name.clone()))
        .map_err(|message| Unusable { reason: "InvalidCACertificateRef", message })
}

fn kind_of(reference: &Reference) -> Option<Kind> {
    [Kind::ConfigMap, Kind::Secret].into_iter().find(|kind| reference.is("", kind.name()))
}
