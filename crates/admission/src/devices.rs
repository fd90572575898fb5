//! Converts the device kinds, and makes the claims that pods get from ResourceClaimTemplates, as
//! the resourceclaim controller would.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use k8s_openapi::api::resource::v1 as api;
use lodesman_objects::{
    Key, Kind, Life, Name, Object, Pod, Report,
    convert::{FieldRef, Findings},
    devices::{ClaimSource, ClaimSpec, DeviceObject, PodClaim},
    manifest::Entry,
};

use crate::validate::{plain, read};

/// The label that lets a namespace's claims ask for admin access.
const ADMIN_ACCESS: &str = "resource.kubernetes.io/admin-access";

/// What the files hold that decides which ResourceClaims are made.
#[derive(Default)]
pub(crate) struct DeviceClaims {
    /// `None` for a template that is invalid, which has been reported.
    templates: HashMap<Key, Option<Arc<ClaimSpec>>>,
    pub written: HashSet<Key>,
}

impl DeviceClaims {
    /// Converts the entries of every device kind. `live` are the objects of a cluster beneath them.
    pub fn read(entries: &mut [Entry], live: &[Object], reports: &mut Vec<Report>) -> Self {
        let objects = live.iter().chain(entries.iter().flat_map(|entry| &entry.object));
        let privileged: HashSet<_> = objects.filter_map(privileged_namespace).collect();
        let mut all = Self::default();
        for entry in entries {
            let key = &entry.reference.key;
            // An object with a UID was admitted by a server, whose Namespaces the files may lack.
            let may_administer =
                |uid: &Option<String>| uid.is_some() || privileged.contains(&key.namespace);
            entry.object = match entry.reference.kind {
                Kind::DeviceClass => read(entry, reports, plain::<api::DeviceClass>),
                Kind::ResourceSlice => read(entry, reports, plain::<api::ResourceSlice>),
                Kind::DeviceTaintRule => read(entry, reports, plain::<api::DeviceTaintRule>),
                Kind::ResourceClaim => {
                    all.written.insert(key.clone());
                    read(entry, reports, |found: api::ResourceClaim, findings| {
                        if !may_administer(&found.metadata.uid) {
                            refuse_admin_access(&found.spec, FieldRef::SPEC, findings);
                        }
                        plain(found, findings)
                    })
                }
                Kind::ResourceClaimTemplate => {
                    let spec =
                        read(entry, reports, |found: api::ResourceClaimTemplate, findings| {
                            let spec = found.spec.and_then(|template| template.spec);
                            let at = FieldRef::SPEC.field("spec");
                            if !may_administer(&found.metadata.uid) {
                                refuse_admin_access(&spec, at, findings);
                            }
                            Arc::new(findings.claim_spec(spec.unwrap_or_default(), at))
                        });
                    all.templates.insert(key.clone(), spec);
                    continue;
                }
                _ => continue,
            };
        }
        all
    }

    /// Gives the pending pods among `entries` the claims that they lack, and returns entries for
    /// those. Each lack that cannot be made good is reported once.
    pub fn generate(&self, entries: &mut [Entry], reports: &mut Vec<Report>) -> Vec<Entry> {
        let (mut made, mut reported) = (Vec::new(), HashSet::new());
        for entry in entries {
            let Some(Object::Pod(pod)) = &mut entry.object else { continue };
            if pod.spec.resource_claims.is_empty() || pod.life == Life::Finished {
                continue;
            }
            let lacking = pod.spec.resource_claims.iter().filter(|it| self.lacks(pod, it));
            let mut findings = Findings::new(entry.reference.clone());
            for PodClaim { source, .. } in lacking {
                if reported.insert((pod.key.namespace.clone(), pod.node.is_some(), source.clone()))
                {
                    self.report(pod, source, &mut findings);
                }
            }
            let claims = if pod.node.is_none() { self.create(Arc::make_mut(pod)) } else { vec![] };
            reports.extend(findings.diagnostics.into_iter().map(|found| entry.locate(found)));
            made.extend(claims.into_iter().map(|claim| entry.derive(claim)));
        }
        made
    }

    /// Makes the claims that one pod lacks, and names them in its status.
    pub fn create(&self, pod: &mut Pod) -> Vec<Object> {
        let lacking = pod.spec.resource_claims.iter().filter(|entry| self.lacks(pod, entry));
        let lacking: Vec<_> = lacking.map(|entry| entry.name.clone()).collect();
        let key = pod.key.clone();
        let claims = pod.generate_claims(|name, template| {
            let spec = self.templates.get(&key.sibling(template.clone()))?;
            spec.clone().filter(|_| lacking.contains(name))
        });
        claims.into_iter().map(|claim| Object::Device(DeviceObject::Claim(claim))).collect()
    }

    /// Whether the pod needs a claim for this entry, and the files do not hold it.
    fn lacks(&self, pod: &Pod, entry: &PodClaim) -> bool {
        let is_missing = |name: &Name| !self.written.contains(&pod.key.sibling(name.clone()));
        match &entry.source {
            ClaimSource::Named(name) => is_missing(name),
            ClaimSource::Template(_) => (pod.generated_claims.iter())
                .find(|(name, _)| *name == entry.name)
                .is_none_or(|(_, claim)| claim.as_ref().is_some_and(is_missing)),
        }
    }

    fn report(&self, pod: &Pod, source: &ClaimSource, findings: &mut Findings) {
        match source {
            _ if pod.node.is_some() => {
                let message = "the files lack a claim of this pod, so its devices count as free";
                let help = "add the claims: kubectl get resourceclaims -A -o yaml";
                findings.warning(FieldRef::SPEC, message).help(help);
            }
            ClaimSource::Template(name)
                if !self.templates.contains_key(&pod.key.sibling(name.clone())) =>
            {
                let message = format!(
                    "the files hold no ResourceClaimTemplate {name:?}, so no claim is made"
                );
                let help = "add it: kubectl get resourceclaimtemplates -A -o yaml";
                findings.warning(FieldRef::SPEC, message).help(help);
            }
            // The scheduler names a missing claim as its reason.
            _ => {}
        }
    }
}

fn privileged_namespace(object: &Object) -> Option<Name> {
    let Object::Namespace(namespace) = object else { return None };
    let is_privileged = namespace.labels.get(ADMIN_ACCESS).is_some_and(|value| &**value == "true");
    is_privileged.then(|| namespace.key.name.clone())
}

fn refuse_admin_access(
    spec: &Option<api::ResourceClaimSpec>,
    at: FieldRef,
    findings: &mut Findings,
) {
    let Some(devices) = spec.as_ref().and_then(|spec| spec.devices.as_ref()) else { return };
    for (request, at) in at.field("devices").field("requests").items(&devices.requests) {
        if request.exactly.as_ref().is_some_and(|it| it.admin_access == Some(true)) {
            let namespace = findings.reference.key.namespace.clone();
            let message = format!("the namespace {namespace} does not allow admin access");
            let help =
                format!("give the files its Namespace, with the label {ADMIN_ACCESS}: \"true\"");
            findings.error(at.field("exactly").field("adminAccess"), message).help(help);
        }
    }
}
