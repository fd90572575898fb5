//! Completes the storage objects. It gives claims the default StorageClass, and creates the claims
//! that a StatefulSet or an ephemeral volume would get.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use k8s_openapi::api::{core::v1 as core, storage::v1 as storage};
use lodesman_objects::{
    Claim, InTree, Key, Kind, Labels, Name, Object, PersistentVolume, Pod, Report, StorageClass,
    StorageObject, VolumeHandle,
    convert::{
        FieldRef, Findings,
        volumes::{BIND_COMPLETED, CLASS, annotation},
    },
    manifest::Entry,
};

use crate::{
    backdrop::Backdrop,
    validate::{plain, read},
};

const DEFAULT_MARKS: [&str; 2] = [
    "storageclass.kubernetes.io/is-default-class",
    "storageclass.beta.kubernetes.io/is-default-class",
];

/// What the files hold that decides which claims and volumes are created.
#[derive(Default)]
pub(crate) struct Claims {
    classes: HashMap<Name, Arc<StorageClass>>,
    default_class: Option<Name>,
    pub written: HashSet<Key>,
}

/// A claim that each pod of a workload gets. Its name is the template's, or the volume's.
pub(crate) struct Template {
    claim: Claim,
    is_ephemeral: bool,
}

impl Claims {
    /// Converts the entries of every storage kind.
    pub fn read(entries: &mut [Entry], backdrop: &Backdrop, reports: &mut Vec<Report>) -> Self {
        let (mut claims, mut defaults) = (Self::default(), Vec::new());
        for entry in entries.iter_mut().filter(|it| it.reference.kind == Kind::StorageClass) {
            entry.object = read(entry, reports, |found: storage::StorageClass, findings| {
                if DEFAULT_MARKS.iter().any(|it| annotation(&found.metadata, it) == Some("true")) {
                    let created = found.metadata.creation_timestamp.as_ref().map(|time| time.0);
                    defaults.push((std::cmp::Reverse(created), entry.reference.key.name.clone()));
                }
                plain(found, findings)
            });
            if let Some(Object::Storage(StorageObject::Class(class))) = &entry.object {
                claims.classes.insert(class.key.name.clone(), class.clone());
            }
        }
        // If several classes are marked as the default, the newest wins.
        claims.default_class = defaults.into_iter().min().map(|(_, name)| name);
        for entry in entries {
            entry.object = match entry.reference.kind {
                Kind::PersistentVolumeClaim => {
                    claims.written.insert(entry.reference.key.clone());
                    read(entry, reports, |found: core::PersistentVolumeClaim, findings| {
                        // Applying a manifest over a cluster's claim leaves it its volume.
                        let former: Option<core::PersistentVolumeClaim> =
                            (backdrop.replaced.get(&findings.reference))
                                .and_then(|former| former.decode(&mut findings.scratch()));
                        let stored = former
                            .filter(|it| it.metadata.uid.is_some() && found.metadata.uid.is_none());
                        claims.written_claim(stored.unwrap_or(found), findings)
                    })
                }
                Kind::PersistentVolume => read(entry, reports, plain::<core::PersistentVolume>),
                Kind::CSIDriver => read(entry, reports, plain::<storage::CSIDriver>),
                Kind::CSINode => read(entry, reports, plain::<storage::CSINode>),
                Kind::CSIStorageCapacity => {
                    read(entry, reports, plain::<storage::CSIStorageCapacity>)
                }
                Kind::VolumeAttachment => read(entry, reports, plain::<storage::VolumeAttachment>),
                _ => continue,
            };
        }
        claims
    }

    /// A StatefulSet's `volumeClaimTemplates`, and the ephemeral volumes of a pod's template.
    pub fn templates(
        &self,
        stateful: &[core::PersistentVolumeClaim],
        pod: &core::PodTemplateSpec,
        findings: &mut Findings,
    ) -> Vec<Template> {
        let mut templates = Vec::new();
        let mut add = |found, name: &str, is_ephemeral, at: FieldRef| {
            let at = at.field("spec");
            let claim = self.admit(found, Key::new("", name), at, findings);
            if !self.classes.contains_key(&claim.traits.class) {
                let lacking = match &*claim.traits.class {
                    "" => "default StorageClass".into(),
                    class => format!("StorageClass {class:?}"),
                };
                let message = format!("the files hold no {lacking}, so new claims stay unbound");
                findings.warning(at, message).help("add it: kubectl get storageclass -o yaml");
            }
            templates.push(Template { claim, is_ephemeral });
        };
        for (found, at) in FieldRef::SPEC.field("volumeClaimTemplates").each(stateful) {
            add(found.clone(), found.metadata.name.as_deref().unwrap_or_default(), false, at);
        }
        let volumes = pod.spec.as_ref().and_then(|spec| spec.volumes.as_deref());
        let at = FieldRef::SPEC.field("template");
        for (volume, at) in at.field("spec").field("volumes").each(volumes.unwrap_or_default()) {
            let Some(found) = volume.ephemeral.clone().and_then(|it| it.volume_claim_template)
            else {
                continue;
            };
            let (metadata, spec) = (found.metadata.unwrap_or_default(), Some(found.spec));
            let found = core::PersistentVolumeClaim { metadata, spec, status: None };
            add(found, &volume.name, true, at.field("ephemeral").field("volumeClaimTemplate"));
        }
        templates
    }

    /// Creates a pod's claim from a template, unless the files already hold it. If the claim's
    /// class binds immediately, this also creates its volume.
    pub fn create(&self, template: &Template, pod: &Pod) -> Vec<Object> {
        let (own, pod_name) = (&template.claim.key.name, &pod.key.name);
        let (name, owner) = match template.is_ephemeral {
            true => (format!("{pod_name}-{own}"), Some((pod_name.clone(), Name::default()))),
            false => (format!("{own}-{pod_name}"), None),
        };
        let mut claim = Claim { key: pod.key.sibling(name), owner, ..template.claim.clone() };
        if self.written.contains(&claim.key) {
            return Vec::new();
        }
        let volume = self.provision(&claim);
        if let Some(volume) = &volume {
            (claim.volume, claim.is_bound) = (Some(volume.key.name.clone()), true);
        }
        let volume = volume.map(|volume| StorageObject::Volume(Arc::new(volume)));
        volume
            .into_iter()
            .chain([StorageObject::Claim(Arc::new(claim))])
            .map(Object::Storage)
            .collect()
    }

    fn provision(&self, claim: &Claim) -> Option<PersistentVolume> {
        let class = self.classes.get(&claim.traits.class).filter(|it| !it.waits_for_consumer)?;
        let provisioner = class.provisioner.clone()?;
        let name = Name::from(format!("{}.{}", claim.key.name, claim.key.namespace));
        let in_tree = InTree::named(&provisioner);
        let driver = in_tree.map_or(provisioner, |plugin| plugin.driver().into());
        Some(PersistentVolume {
            key: Key::new("", name.clone()),
            version: None,
            labels: Labels::default(),
            traits: claim.traits.clone(),
            claim: Some((claim.key.clone(), None)),
            is_available: false,
            is_terminating: false,
            reach: class.reach.clone(),
            migrated_reach: None,
            handle: Some(VolumeHandle { driver, id: name, in_tree }),
        })
    }

    fn written_claim(&self, found: core::PersistentVolumeClaim, findings: &mut Findings) -> Object {
        let claim = self.admit(found, findings.reference.key.clone(), FieldRef::SPEC, findings);
        if claim.volume.is_some() && !claim.is_bound && claim.uid.is_none() {
            findings
                .warning(FieldRef::SPEC.field("volumeName"), "this claim counts as not yet bound")
                .help(format!("a bound claim has the annotation {BIND_COMPLETED}"));
        }
        Object::Storage(StorageObject::Claim(Arc::new(claim)))
    }

    fn admit(
        &self,
        mut found: core::PersistentVolumeClaim,
        key: Key,
        at: FieldRef,
        findings: &mut Findings,
    ) -> Claim {
        if found.metadata.uid.is_none() && annotation(&found.metadata, CLASS).is_none() {
            let class = &mut found.spec.get_or_insert_default().storage_class_name;
            *class = class.take().or(self.default_class.as_deref().map(String::from));
        }
        findings.claim(found, key, at)
    }
}
