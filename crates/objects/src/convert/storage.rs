//! Converts the kinds of `storage.k8s.io`, which tell the scheduler where volumes can be created
//! and attached.

use std::sync::Arc;

use k8s_openapi::api::{core::v1 as core, storage::v1 as api};

use super::{Convert, FieldRef, Findings, pod::name, volumes::annotation};
use crate::{
    CsiDriver, CsiNode, InTree, Key, Kind, Name, Object, Operator, Reach, Requirement, Selector,
    StorageCapacity, StorageClass, StorageObject, VolumeAttachment, intern, quantity::Quantity,
};

impl Convert for api::StorageClass {
    const AS: Kind = Kind::StorageClass;
    const IS_ALWAYS_KEPT: bool = true;

    fn to_object(self, key: Key, findings: &mut Findings) -> Object {
        if self.provisioner.is_empty() {
            findings.error(FieldRef::Root.field("provisioner"), "a provisioner is required");
        }
        let waits_for_consumer = findings.choose(
            FieldRef::Root.field("volumeBindingMode"),
            self.volume_binding_mode.as_deref(),
            [("Immediate", false), ("WaitForFirstConsumer", true)],
        );
        let terms = self.allowed_topologies.filter(|terms| !terms.is_empty());
        let reach = Reach(terms.map(|terms| terms.into_iter().filter_map(topology).collect()));
        let provisioner =
            name(&Some(self.provisioner)).filter(|name| &**name != "kubernetes.io/no-provisioner");
        let class = StorageClass { key, provisioner, waits_for_consumer, reach };
        Object::Storage(StorageObject::Class(Arc::new(class)))
    }
}

impl Convert for api::CSIDriver {
    const AS: Kind = Kind::CSIDriver;
    const IS_ALWAYS_KEPT: bool = true;

    fn to_object(self, key: Key, _: &mut Findings) -> Object {
        let driver = CsiDriver {
            key,
            reports_capacity: self.spec.storage_capacity == Some(true),
            must_be_installed: self.spec.prevent_pod_scheduling_if_missing == Some(true),
        };
        Object::Storage(StorageObject::Driver(Arc::new(driver)))
    }
}

impl Convert for api::CSINode {
    const AS: Kind = Kind::CSINode;
    const IS_ALWAYS_KEPT: bool = true;

    fn to_object(self, key: Key, _: &mut Findings) -> Object {
        let limit = |driver: api::CSINodeDriver| {
            Some((driver.name.into(), driver.allocatable?.count?.try_into().unwrap_or(0)))
        };
        let migrated = annotation(&self.metadata, "storage.alpha.kubernetes.io/migrated-plugins");
        Object::Storage(StorageObject::Node(Arc::new(CsiNode {
            key,
            drivers: self.spec.drivers.iter().map(|driver| intern::name(&driver.name)).collect(),
            limits: self.spec.drivers.into_iter().filter_map(limit).collect(),
            migrated: migrated.unwrap_or_default().split(',').filter_map(InTree::named).collect(),
        })))
    }
}

impl Convert for api::CSIStorageCapacity {
    const AS: Kind = Kind::CSIStorageCapacity;
    const IS_ALWAYS_KEPT: bool = true;

    fn to_object(self, key: Key, findings: &mut Findings) -> Object {
        let fields = [("maximumVolumeSize", self.maximum_volume_size), ("capacity", self.capacity)];
        let given = fields.into_iter().filter_map(|(field, size)| Some((field.to_owned(), size?)));
        let given = Some(given.collect());
        let sizes = findings.amounts(&given, Quantity::default(), FieldRef::Root);
        let nodes =
            findings.selector(self.node_topology.as_ref(), FieldRef::Root.field("nodeTopology"));
        Object::Storage(StorageObject::Capacity(Arc::new(StorageCapacity {
            key,
            class: self.storage_class_name.into(),
            most_bytes: sizes
                .get("maximumVolumeSize")
                .or(sizes.get("capacity"))
                .map(Quantity::units),
            free_bytes: sizes.get("capacity").map(Quantity::units),
            reach: Reach(Some(nodes.into_iter().collect())),
        })))
    }
}

impl Convert for api::VolumeAttachment {
    const AS: Kind = Kind::VolumeAttachment;
    const IS_ALWAYS_KEPT: bool = true;

    fn to_object(self, key: Key, _: &mut Findings) -> Object {
        Object::Storage(StorageObject::Attachment(Arc::new(VolumeAttachment {
            key,
            node: self.spec.node_name.into(),
            driver: self.spec.attacher.into(),
            volume: name(&self.spec.source.persistent_volume_name),
        })))
    }
}

/// An empty term matches no node.
fn topology(term: core::TopologySelectorTerm) -> Option<Selector> {
    let requirement = |found: core::TopologySelectorLabelRequirement| Requirement {
        key: found.key.into(),
        operator: Operator::In(found.values.into_iter().map(Name::from).collect()),
    };
    let selector = Selector(term.match_label_expressions?.into_iter().map(requirement).collect());
    (!selector.is_empty()).then_some(selector)
}
