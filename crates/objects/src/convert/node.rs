//! Converts a Node to what the scheduler needs: labels, taints, allocatable resources and images.

use std::sync::Arc;

use k8s_openapi::api::core::v1 as api;

use super::{Convert, FieldRef, Findings, labels, requests::resources};
use crate::{Key, Kind, Node, Object, Taint, TaintEffect, intern, quantity::Quantity};

impl Convert for api::Node {
    const AS: Kind = Kind::Node;
    const IS_ALWAYS_KEPT: bool = true;

    fn to_object(self, key: Key, findings: &mut Findings) -> Object {
        let (spec, status) = (self.spec.unwrap_or_default(), self.status.unwrap_or_default());
        let taints = (FieldRef::SPEC.field("taints").items(&spec.taints))
            .map(|(taint, at)| Taint {
                key: taint.key.as_str().into(),
                value: taint.value.as_deref().unwrap_or_default().into(),
                // A taint with an unknown effect was still meant to keep pods away, so it does.
                effect: findings.taint_effect(&taint.effect, at).unwrap_or(TaintEffect::NoSchedule),
            })
            .collect();

        let (field, list) = match &status.allocatable {
            Some(list) if !list.is_empty() => ("allocatable", &status.allocatable),
            _ => ("capacity", &status.capacity),
        };
        let amounts = findings.amounts(list, Quantity::default(), FieldRef::STATUS.field(field));
        let amount = |name: &str| amounts.get(name).unwrap_or_default();

        let mut images = Vec::new();
        for image in status.images.iter().flatten() {
            let size = image.size_bytes.unwrap_or(0).max(0);
            images.extend(image.names.iter().flatten().map(|name| (intern::name(name), size)));
        }
        images.sort_by(|(one, _), (other, _)| one.cmp(other));
        images.dedup_by(|(one, _), (other, _)| one == other);

        Object::Node(Arc::new(Node {
            key,
            labels: labels(&self.metadata.labels),
            is_unschedulable: spec.unschedulable.unwrap_or(false),
            taints,
            allocatable: resources(amounts.names(), amount),
            pod_limit: amount("pods").units(),
            images: images.into(),
            declared_features: (status.declared_features.iter().flatten())
                .map(|feature| intern::name(feature))
                .collect(),
        }))
    }
}

impl Findings {
    pub(super) fn taint_effect(&mut self, word: &str, owner: FieldRef) -> Option<TaintEffect> {
        use TaintEffect::{NoExecute, NoSchedule, PreferNoSchedule};
        let words = ["NoSchedule", "PreferNoSchedule", "NoExecute"];
        let position = self.one_of(owner.field("effect"), word, &words)?;
        [NoSchedule, PreferNoSchedule, NoExecute].get(position).copied()
    }
}
