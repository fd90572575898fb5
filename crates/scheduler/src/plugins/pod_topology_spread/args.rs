//! PodTopologySpread's arguments: the constraints for pods that have none of their own.

use k8s_openapi::api::core::v1 as api;
use lodesman_objects::{FieldPath, SpreadConstraint, parse_spread_constraint};

use crate::{
    config_file::{
        Location,
        Version::{V1, V1Beta1},
        VersionedField,
    },
    framework::{Args, ArgsContext, Arguments, args},
};

/// `None` stands for `defaultingType: System`. The constraints have no selectors, since each pod's
/// Services and controller supply one.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct DefaultConstraints(pub Option<Vec<SpreadConstraint>>);

args!(SpreadArgs { defaulting_type: String, default_constraints: Vec<api::TopologySpreadConstraint> });

impl Args for SpreadArgs {
    const VERSIONED: &[VersionedField] = &[("defaultingType", V1Beta1, V1, "it came with v1beta1")];

    fn complete(&mut self, at: &Location, context: &ArgsContext, arguments: &mut Arguments) {
        let written = self.default_constraints.as_deref().unwrap_or_default();
        let constraints = constraints(at, written);
        let uses_system = match context.version {
            V1 => true,
            V1Beta1 => written.is_empty(),
            // The system's constraints took the place of this plugin.
            _ => written.is_empty() && context.scorers.contains(&"DefaultPodTopologySpread"),
        };
        let given = self.defaulting_type.take().filter(|name| !name.is_empty());
        let name = given.unwrap_or_else(|| if uses_system { "System" } else { "List" }.into());
        match &*name {
            "List" => arguments.set(DefaultConstraints(Some(constraints))),
            "System" if written.is_empty() => arguments.set(DefaultConstraints(None)),
            "System" => at
                .field("defaultConstraints")
                .error("defaultConstraints need `defaultingType: List`"),
            _ => at
                .field("defaultingType")
                .error(format!("defaultingType is {name:?}, but must be System or List")),
        }
        self.defaulting_type = Some(name);
    }
}

fn constraints(
    args: &Location,
    written: &[api::TopologySpreadConstraint],
) -> Vec<SpreadConstraint> {
    let mut all: Vec<SpreadConstraint> = Vec::new();
    for (found, at) in args.items("defaultConstraints", written) {
        if found.label_selector.is_some() {
            let at = at.field("labelSelector").help("each pod's Services and owner supply it");
            at.error("a default constraint cannot have a labelSelector");
        }
        if found.match_label_keys.as_ref().is_some_and(|keys| !keys.is_empty()) {
            at.field("matchLabelKeys").warn("matchLabelKeys has no effect in a default constraint");
        }
        match parse_spread_constraint(found, &FieldPath::default()) {
            Ok(new) => {
                at.field("topologyKey").check_label_key(&new.topology_key);
                if all
                    .iter()
                    .any(|old| old.topology_key == new.topology_key && old.is_hard == new.is_hard)
                {
                    at.error(
                        "an earlier constraint has the same topologyKey and whenUnsatisfiable",
                    );
                }
                all.push(new);
            }
            Err(remarks) => remarks.into_iter().for_each(|remark| at.remark(remark)),
        }
    }
    all
}
