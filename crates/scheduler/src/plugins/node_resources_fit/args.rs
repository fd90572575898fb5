//! NodeResourcesFit's arguments. The other plugins that weigh resources share some of the types.

use lodesman_objects::{Name, ResourceName};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{
    config_file::{
        Location, ONLY_V1,
        Version::{V1, V1Beta1},
        VersionedField,
    },
    framework::{Args, ArgsContext, Arguments, args},
};

/// NodeResourcesFit's checked arguments.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct FitArguments {
    pub ignored_resources: Vec<Name>,
    pub ignored_resource_groups: Vec<Name>,
    pub strategy: ScoringStrategy,
}

/// How a node's use of resources becomes its score.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ScoringStrategy {
    pub curve: Curve,
    pub resources: Vec<ScoredResource>,
}

/// A resource that counts in a node's score.
#[derive(Clone, Debug, PartialEq)]
pub struct ScoredResource {
    pub name: ResourceName,
    pub weight: i64,
    /// Replaces the strategy's curve for this resource. kube-scheduler has no such field.
    pub curve: Option<Curve>,
}

impl ScoringStrategy {
    pub(crate) fn curve_of<'a>(&'a self, resource: &'a ScoredResource) -> &'a Curve {
        resource.curve.as_ref().unwrap_or(&self.curve)
    }

    /// Whether some resource is `MostAllocated`, and none follows a shape.
    pub(crate) fn packs(&self) -> bool {
        let mut curves = self.resources.iter().map(|resource| self.curve_of(resource));
        curves.clone().any(|curve| *curve == Curve::MostAllocated) && !curves.any(Curve::is_shape)
    }
}

/// How the used share of one resource is scored.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Curve {
    #[default]
    LeastAllocated,
    MostAllocated,
    /// Points of utilisation (0 to 100, rising) and score (0 to 10). There is at least one.
    RequestedToCapacityRatio(Vec<(i64, i64)>),
}

impl Curve {
    pub(crate) fn is_shape(&self) -> bool {
        matches!(self, Self::RequestedToCapacityRatio(_))
    }

    fn name(&self) -> &'static str {
        match self {
            Self::LeastAllocated => TYPES[0],
            Self::MostAllocated => TYPES[1],
            Self::RequestedToCapacityRatio(_) => RATIO,
        }
    }
}

args!(FitArgs {
    ignored_resources: Vec<String>,
    ignored_resource_groups: Vec<String>,
    scoring_strategy: Strategy,
});

#[derive(Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
struct Strategy {
    r#type: String,
    resources: Vec<TypedResource>,
    #[serde(skip_serializing_if = "Option::is_none")]
    requested_to_capacity_ratio: Option<Shape>,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
struct Shape {
    shape: Vec<ShapePoint>,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
pub(crate) struct ShapePoint {
    pub utilization: i64,
    pub score: i64,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
pub(crate) struct Resource {
    pub name: String,
    pub weight: i64,
}

/// A [`Resource`] that may have a `type` of its own.
#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
struct TypedResource {
    name: String,
    weight: i64,
    #[serde(skip_serializing_if = "Option::is_none")]
    r#type: Option<String>,
}

const RATIO: &str = "RequestedToCapacityRatio";
const TYPES: [&str; 3] = ["LeastAllocated", "MostAllocated", RATIO];

/// The strategy as the JSON of a `scoringStrategy` field.
pub(crate) fn strategy_as_written(strategy: &ScoringStrategy) -> Value {
    let resource = |ScoredResource { name, weight, curve }: &ScoredResource| TypedResource {
        name: name.as_str().into(),
        weight: *weight,
        r#type: curve.as_ref().map(|curve| curve.name().into()),
    };
    let point = |&(utilization, score): &(i64, i64)| ShapePoint { utilization, score };
    let shape = match &strategy.curve {
        Curve::RequestedToCapacityRatio(shape) => Some(shape.iter().map(point).collect()),
        _ => None,
    };
    json!(Strategy {
        r#type: strategy.curve.name().into(),
        resources: strategy.resources.iter().map(resource).collect(),
        requested_to_capacity_ratio: shape.map(|shape| Shape { shape }),
    })
}

impl Args for FitArgs {
    const VERSIONED: &[VersionedField] = &[
        ("ignoredResourceGroups", V1Beta1, V1, "it came with v1beta1"),
        ("scoringStrategy", V1, V1, ONLY_V1),
    ];

    fn complete(&mut self, at: &Location, context: &ArgsContext, arguments: &mut Arguments) {
        let names = |field, list: &Option<Vec<String>>, is_group: bool| {
            let checked = at.items(field, list.iter().flatten()).map(|(name, at)| {
                if is_group && name.contains('/') {
                    at.error(format!(
                        "{name:?} is no group: a group is what stands before the slash"
                    ));
                }
                at.check_label_key(name);
                Name::from(&**name)
            });
            checked.collect()
        };
        let mut fit: FitArguments = arguments.get();
        fit.ignored_resources = names("ignoredResources", &self.ignored_resources, false);
        fit.ignored_resource_groups =
            names("ignoredResourceGroups", &self.ignored_resource_groups, true);
        if context.version == V1 {
            let default = Strategy { r#type: TYPES[0].into(), ..Default::default() };
            fit.strategy =
                self.scoring_strategy.get_or_insert(default).complete(&at.field("scoringStrategy"));
        }
        arguments.set(fit);
    }
}

impl Strategy {
    fn complete(&mut self, at: &Location) -> ScoringStrategy {
        let block = at.field("requestedToCapacityRatio");
        let ratio =
            self.requested_to_capacity_ratio.as_ref().map(|given| curve(&block, &given.shape));
        let name = &*self.r#type;
        if ratio.is_some() && TYPES[..2].contains(&name) {
            block.warn(format!("requestedToCapacityRatio has no effect, as the type is {name}"));
        }
        let curve = match name {
            "LeastAllocated" => Curve::LeastAllocated,
            "MostAllocated" => Curve::MostAllocated,
            RATIO => ratio.unwrap_or_else(|| curve(&block, &[])),
            _ => {
                let found = if name.is_empty() { "missing".into() } else { format!("{name:?}") };
                let message = format!(
                    "the strategy's type is {found}, but must be one of {}",
                    TYPES.join(", ")
                );
                at.field("type").suggest(name, TYPES).error(message);
                Curve::LeastAllocated
            }
        };
        ScoringStrategy { curve, resources: self.complete_resources(at) }
    }

    fn complete_resources(&mut self, at: &Location) -> Vec<ScoredResource> {
        let plain = |it: &TypedResource| Resource { name: it.name.clone(), weight: it.weight };
        let mut resources = weighted(at, &mut self.resources.iter().map(plain).collect());
        self.resources.resize_with(resources.len(), Default::default);
        for ((written, resource), at) in
            at.items("resources", self.resources.iter_mut().zip(&mut resources))
        {
            (written.name, written.weight) = (resource.name.as_str().into(), resource.weight);
            resource.curve = written.r#type.as_deref().and_then(|name| own_curve(&at, name));
        }
        resources
    }
}

/// Checks the `type` of one resource.
fn own_curve(resource: &Location, name: &str) -> Option<Curve> {
    let curves = [Curve::LeastAllocated, Curve::MostAllocated];
    let names = curves.each_ref().map(Curve::name);
    let found = curves.into_iter().find(|curve| curve.name() == name);
    if found.is_none() {
        let message = format!("a resource's type is {name:?}, but must be {}", names.join(" or "));
        resource.field("type").suggest(name, names).error(message);
    }
    found
}

/// Fills in the defaults: CPU and memory for an empty list, and 1 for a missing weight.
pub(crate) fn with_defaults(resources: &mut Vec<Resource>) -> &[Resource] {
    if resources.is_empty() {
        resources.extend(["cpu", "memory"].map(|name| Resource { name: name.into(), weight: 1 }));
    }
    resources.iter_mut().filter(|each| each.weight == 0).for_each(|each| each.weight = 1);
    resources
}

/// Completes and checks the `resources` list under `parent`.
pub(crate) fn weighted(parent: &Location, resources: &mut Vec<Resource>) -> Vec<ScoredResource> {
    let checked = parent.items("resources", with_defaults(resources)).map(|(resource, at)| {
        let weight = at.field("weight").within(resource.weight, 1..=100);
        ScoredResource { name: resource_name(&at, &resource.name), weight, curve: None }
    });
    checked.collect()
}

/// Parses a resource's name, and warns if no pod could request it.
pub(crate) fn resource_name(at: &Location, name: &str) -> ResourceName {
    let resource = ResourceName::from(name);
    let is_extended = name.contains('/') || name.starts_with("hugepages-");
    if matches!(resource, ResourceName::Scalar(_)) && !is_extended {
        let at = at.suggest(name, ["cpu", "memory", "ephemeral-storage"]);
        at.warn(format!("no pod can request {name:?}, so it is never scored"));
    }
    resource
}

/// Checks the `shape` list under `parent`.
pub(crate) fn curve(parent: &Location, shape: &[ShapePoint]) -> Curve {
    if shape.is_empty() {
        let at = parent.field("shape").help("a point is written {utilization: 100, score: 10}");
        at.error(format!("{RATIO} needs a shape with at least one point"));
        return Curve::LeastAllocated;
    }
    let mut points: Vec<(i64, i64)> = Vec::new();
    for (point, at) in parent.items("shape", shape) {
        let utilization = at.field("utilization").within(point.utilization, 0..=100);
        if points.last().is_some_and(|(before, _)| *before >= utilization) {
            at.field("utilization").error("utilization must rise from each point to the next");
        }
        points.push((utilization, at.field("score").within(point.score, 0..=10)));
    }
    Curve::RequestedToCapacityRatio(points)
}
