//! Converts the objects around pods that the scheduler reads: Namespaces, the controllers that own
//! pods, and PodDisruptionBudgets.

use std::sync::Arc;

use k8s_openapi::{
    api::{apps::v1 as apps, core::v1 as core, policy::v1 as policy},
    apimachinery::pkg::apis::meta::v1::LabelSelector,
};

use super::{Convert, FieldRef, Findings, labels};
use crate::{DisruptionBudget, Key, Kind, Namespace, Object, PodOwner, Selector};

impl Convert for core::Namespace {
    const AS: Kind = Kind::Namespace;
    const IS_ALWAYS_KEPT: bool = true;

    fn to_object(self, key: Key, _: &mut Findings) -> Object {
        let mut labels = self.metadata.labels.unwrap_or_default();
        labels.insert("kubernetes.io/metadata.name".into(), key.name.to_string());
        Object::Namespace(Arc::new(Namespace { key, labels: (&labels).into() }))
    }
}

impl Convert for apps::ReplicaSet {
    const AS: Kind = Kind::ReplicaSet;

    fn to_object(self, key: Key, findings: &mut Findings) -> Object {
        findings.pod_owner(Self::AS, key, &self.spec.selector)
    }
}

impl Convert for apps::StatefulSet {
    const AS: Kind = Kind::StatefulSet;

    fn to_object(self, key: Key, findings: &mut Findings) -> Object {
        findings.pod_owner(Self::AS, key, &self.spec.selector)
    }
}

impl Convert for core::ReplicationController {
    const AS: Kind = Kind::ReplicationController;

    fn to_object(self, key: Key, _: &mut Findings) -> Object {
        let spec = self.spec.unwrap_or_default();
        let written = spec.selector.filter(|selector| !selector.is_empty());
        let selector =
            Selector::from(&labels(&written.or_else(|| spec.template?.metadata?.labels)));
        Object::PodOwner(Self::AS, Arc::new(PodOwner { key, selector }))
    }
}

impl Convert for policy::PodDisruptionBudget {
    const AS: Kind = Kind::PodDisruptionBudget;
    const IS_ALWAYS_KEPT: bool = true;

    fn to_object(self, key: Key, findings: &mut Findings) -> Object {
        let (spec, status) = (self.spec.unwrap_or_default(), self.status.unwrap_or_default());
        let disrupted = status.disrupted_pods.into_iter().flatten();
        Object::DisruptionBudget(Arc::new(DisruptionBudget {
            key,
            selector: findings.selector(spec.selector.as_ref(), FieldRef::SPEC.field("selector")),
            disruptions_allowed: status.disruptions_allowed.unwrap_or(0),
            disrupted: disrupted.map(|(name, _)| name.into()).collect(),
        }))
    }
}

impl Findings {
    fn pod_owner(&mut self, kind: Kind, key: Key, selector: &LabelSelector) -> Object {
        let selector =
            self.selector(Some(selector), FieldRef::SPEC.field("selector")).unwrap_or_default();
        Object::PodOwner(kind, Arc::new(PodOwner { key, selector }))
    }
}
