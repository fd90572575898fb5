//! Converts ReferenceGrants and BackendTLSPolicies.

use std::sync::Arc;

use super::{meta, syntax};
use crate::{
    Convert, Key, Kind, Name, Object,
    convert::{FieldRef, Findings, names},
    gateway::{
        AltName, BackendTlsPolicy, GatewayObject, GrantFrom, GrantTo, Reference, ReferenceGrant,
        api,
    },
    intern,
};

const MAX_TARGETS: usize = 16;

impl Convert for api::ReferenceGrant {
    const AS: Kind = Kind::ReferenceGrant;
    const IS_ALWAYS_KEPT: bool = true;

    fn to_object(self, key: Key, findings: &mut Findings) -> Object {
        let (spec, at) = (&self.spec, FieldRef::SPEC);
        let from = findings.list(at.field("from"), &spec.from, 1..=16, |findings, at, from| {
            let (group, kind) = findings.group_and_kind(at, (&from.group, &from.kind), None);
            let namespace =
                findings.text(at.field("namespace"), "namespace", &from.namespace, names::label);
            GrantFrom { group, kind, namespace }
        });
        let to = findings.list(at.field("to"), &spec.to, 1..=16, |findings, at, to| {
            let (group, kind) = findings.group_and_kind(at, (&to.group, &to.kind), None);
            let name = (to.name.as_deref())
                .map(|name| findings.text(at.field("name"), "name", name, syntax::object_name));
            GrantTo { group, kind, name }
        });
        let meta = meta(key, &self.metadata);
        Object::Gateway(GatewayObject::Grant(Arc::new(ReferenceGrant { meta, from, to })))
    }
}

impl Convert for api::BackendTlsPolicy {
    const AS: Kind = Kind::BackendTLSPolicy;
    const IS_ALWAYS_KEPT: bool = true;

    fn to_object(self, key: Key, findings: &mut Findings) -> Object {
        let (spec, root) = (&self.spec, FieldRef::SPEC);
        let (found, at) = (&spec.validation, root.field("validation"));
        let (authorities, well_known) = (&found.ca_certificate_refs, found.well_known.as_deref());
        if authorities.is_empty() == well_known.is_none() {
            findings.error(at, "give exactly one of caCertificateRefs and wellKnownCACertificates");
        }
        if let Some(word) = well_known.filter(|word| syntax::prefixed(word).is_err()) {
            findings.word(at.field("wellKnownCACertificates"), word, &["System"]);
        }
        let (hostname, alt_names) = (&found.hostname, &found.subject_alt_names);
        Object::Gateway(GatewayObject::BackendTlsPolicy(Arc::new(BackendTlsPolicy {
            meta: meta(key, &self.metadata),
            targets: findings.policy_targets(root.field("targetRefs"), &spec.target_refs),
            authorities: findings.list(
                at.field("caCertificateRefs"),
                authorities,
                0..=8,
                Findings::local_reference,
            ),
            well_known: well_known.map(intern::name),
            hostname: findings.text(
                at.field("hostname"),
                "hostname",
                hostname,
                syntax::precise_hostname,
            ),
            alt_names: findings.list(
                at.field("subjectAltNames"),
                alt_names,
                0..=5,
                Findings::alt_name,
            ),
            options: findings.options(root.field("options"), &spec.options),
        })))
    }
}

impl Findings {
    fn policy_targets(
        &mut self,
        at: FieldRef,
        found: &[api::PolicyTarget],
    ) -> Box<[(Reference, Option<Name>)]> {
        let targets = self.list(at, found, 1..=MAX_TARGETS, |findings, at, found| {
            let api::PolicyTarget { group, kind, name, section_name } = found;
            let target = findings.target(at, (group, kind), (&None, name), None);
            (target, findings.section(at.field("sectionName"), section_name))
        });
        for (index, ((target, section), at)) in at.each(&targets).enumerate().take(MAX_TARGETS) {
            let mut same = targets[..index].iter().filter(|(other, _)| other == target);
            if same.any(|(_, other)| other == section || other.is_none() || section.is_none()) {
                self.error(at, format!("{:?} is already a target", target.name))
                    .help("to name a target twice, give each entry a different sectionName");
            }
        }
        targets
    }

    /// A name that cannot be read becomes an empty URI, which no certificate has. Leaving it out
    /// could empty the list, and then the policy's hostname would be enough.
    fn alt_name(&mut self, at: FieldRef, found: &api::AltName) -> AltName {
        let kind = &*found.r#type;
        if self.word(at.field("type"), kind, &["Hostname", "URI"]).is_none() {
            return AltName::Uri(Name::default());
        }
        if found.hostname.is_some() && found.uri.is_some() {
            self.error(at, "give a hostname or a URI, not both");
        }
        if kind == "Hostname" {
            let name = found.hostname.as_deref().unwrap_or_default();
            AltName::Hostname(self.text(at.field("hostname"), "hostname", name, syntax::hostname))
        } else {
            let uri = found.uri.as_deref().unwrap_or_default();
            AltName::Uri(self.text(at.field("uri"), "URI", uri, syntax::uri))
        }
    }
}
