//! Finds what a pod asks for that the scheduler cannot check: a place in a gang, or a field that is
//! newer than this build. Such a pod is held Pending, because any node might be the wrong one.

use k8s_openapi::api::core::v1 as api;

use super::{FieldRef, Findings};
use crate::{FieldPath, Labels, Name, Segment};

/// The labels by which the Coscheduling plugin of scheduler-plugins groups pods, the newest first.
const GANG_LABELS: [&str; 3] = [
    "scheduling.x-k8s.io/pod-group",
    "pod-group.scheduling.sigs.k8s.io",
    "pod-group.scheduling.sigs.k8s.io/name",
];

/// Kubernetes 1.35's name for `schedulingGroup`. Today's types lack it, so it arrives as an unknown
/// field.
const WORKLOAD_REF: &str = "workloadRef";

impl Findings {
    /// Why the pod must stay Pending, if it must. `at` is the path of its spec.
    pub(super) fn hold(
        &mut self,
        spec: &api::PodSpec,
        labels: &Labels,
        at: FieldRef,
    ) -> Option<Name> {
        let unknown = self.unknown_constraint(spec, at);
        if let Some(group) = &spec.scheduling_group {
            let name = group.pod_group_name.as_deref().unwrap_or_default();
            return Some(gang(&format!("spec.schedulingGroup names {name:?}")));
        }
        let labelled = GANG_LABELS.iter().find_map(|label| {
            let name = labels.get(label).filter(|name| !name.is_empty())?;
            Some(gang(&format!("the label {label} names {name:?}")))
        });
        labelled.or(unknown)
    }

    pub(super) fn unknown_field_under(&self, at: FieldRef) -> Option<&FieldPath> {
        let is_under =
            |field: &&FieldPath| field.segments().starts_with(FieldPath::from(at).segments());
        self.unknown_fields.iter().find(is_under)
    }

    /// The reason that the first unknown field among the pod's constraints gives for holding it.
    fn unknown_constraint(&mut self, spec: &api::PodSpec, at: FieldRef) -> Option<Name> {
        if self.unknown_fields.is_empty() {
            return None;
        }
        let root = FieldPath::from(at);
        let (field, reason) = self.unknown_fields.iter().find_map(|field| {
            Some((field, reason_to_hold(field.segments().strip_prefix(root.segments())?)?))
        })?;
        // The decoder has called the field ignored, which is true only of a pod that has its node.
        if spec.node_name.as_deref().is_none_or(str::is_empty)
            && let Some(Segment::Field(name)) = field.segments().last()
            && let Some(warning) = self.diagnostics.iter_mut().find(|it| it.field == *field)
        {
            warning.message = format!("unknown field {name:?} keeps the pod Pending");
        }
        Some(reason)
    }
}

/// `field` is the path of an unknown field, from the pod's spec down.
fn reason_to_hold(field: &[Segment]) -> Option<Name> {
    let names = field.iter().filter_map(|segment| match segment {
        Segment::Field(name) => Some(&**name),
        Segment::Index(_) => None,
    });
    match names.collect::<Vec<_>>()[..] {
        [WORKLOAD_REF] => Some(gang("it has spec.workloadRef")),
        ["affinity" | "tolerations" | "topologySpreadConstraints", ..]
        | ["resources" | "resourceClaims", ..]
        | ["containers" | "initContainers", "resources", ..]
        | ["volumes", "persistentVolumeClaim", ..] => {
            let path = FieldPath::root("spec").join(field);
            Some(format!("Lodesman does not know the field {path}, so it cannot check it").into())
        }
        _ => None,
    }
}

fn gang(evidence: &str) -> Name {
    format!("the pod is in a gang ({evidence}), and Lodesman cannot yet bind a gang as a whole")
        .into()
}
