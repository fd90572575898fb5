//! The arguments of the plugins that weigh resources.

use lodesman_objects::{Name, ResourceName};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Args, Context, Settled, args, check_key};
use crate::{
    config::{
        At,
        catalog::{LEAST_ALLOCATED, MOST_ALLOCATED, RATIO},
        version::{
            Dated,
            Version::{V1, V1Beta1},
        },
        written::ONLY_V1,
    },
    plan::{Curve, ScoringStrategy},
};

args!(Fit {
    ignored_resources: Vec<String>,
    ignored_resource_groups: Vec<String>,
    scoring_strategy: Strategy,
});
args!(Balanced { resources: Vec<Resource> });
args!(Least { resources: Vec<Resource> });
args!(Most { resources: Vec<Resource> });
args!(Ratio { shape: Vec<ShapePoint>, resources: Vec<Resource> });

#[derive(Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
struct Strategy {
    r#type: String,
    resources: Vec<Resource>,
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
pub(super) struct ShapePoint {
    utilization: i64,
    score: i64,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
struct Resource {
    name: String,
    weight: i64,
}

const TYPES: [&str; 3] = ["LeastAllocated", "MostAllocated", RATIO];

/// NodeResourcesFit's `scoringStrategy`.
pub(in crate::config) fn strategy_as_written(strategy: &ScoringStrategy) -> Value {
    let resource = |(name, weight): &(ResourceName, i64)| Resource {
        name: name.as_str().into(),
        weight: *weight,
    };
    let point = |&(utilization, score): &(i64, i64)| ShapePoint { utilization, score };
    let (name, shape) = match &strategy.curve {
        Curve::LeastAllocated => (TYPES[0], None),
        Curve::MostAllocated => (TYPES[1], None),
        Curve::RequestedToCapacityRatio(shape) => (RATIO, Some(shape.iter().map(point).collect())),
    };
    json!(Strategy {
        r#type: name.into(),
        resources: strategy.resources.iter().map(resource).collect(),
        requested_to_capacity_ratio: shape.map(|shape| Shape { shape }),
    })
}

impl Args for Fit {
    const DATED: &[Dated] = &[
        ("ignoredResourceGroups", V1Beta1, V1, "it came with v1beta1"),
        ("scoringStrategy", V1, V1, ONLY_V1),
    ];

    fn settle(&mut self, at: &At, context: &Context, settled: &mut Settled) {
        let names = |field, list: &Option<Vec<String>>, is_group: bool| {
            let checked = at.items(field, list.iter().flatten()).map(|(name, at)| {
                if is_group && name.contains('/') {
                    at.error(format!(
                        "{name:?} is no group: a group is what stands before the slash"
                    ));
                }
                check_key(&at, name);
                Name::from(&**name)
            });
            checked.collect()
        };
        let fit = &mut settled.plan.fit;
        fit.ignored_resources = names("ignoredResources", &self.ignored_resources, false);
        fit.ignored_resource_groups =
            names("ignoredResourceGroups", &self.ignored_resource_groups, true);
        if context.version == V1 {
            let default = Strategy { r#type: TYPES[0].into(), ..Default::default() };
            fit.strategy =
                self.scoring_strategy.get_or_insert(default).settle(&at.field("scoringStrategy"));
        }
    }
}

impl Strategy {
    fn settle(&mut self, at: &At) -> ScoringStrategy {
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
        ScoringStrategy { curve, resources: weighted(at, &mut self.resources) }
    }
}

impl Args for Balanced {
    fn settle(&mut self, at: &At, _: &Context, settled: &mut Settled) {
        let resources = complete(self.resources.get_or_insert_default());
        let mut names = Vec::new();
        for (Resource { name, weight }, at) in at.items("resources", resources) {
            if *weight != 1 {
                at.field("weight").error(format!("weight is {weight}, but here it must be 1"));
            }
            let resource = resource_name(&at, name);
            if names.contains(&resource) {
                at.error(format!("{name:?} is listed twice"));
            }
            names.push(resource);
        }
        settled.plan.balanced_resources = names;
    }
}

impl Args for Least {
    fn settle(&mut self, at: &At, _: &Context, settled: &mut Settled) {
        let resources = weighted(at, self.resources.get_or_insert_default());
        settled
            .strategies
            .insert(LEAST_ALLOCATED, ScoringStrategy { curve: Curve::LeastAllocated, resources });
    }
}

impl Args for Most {
    fn settle(&mut self, at: &At, _: &Context, settled: &mut Settled) {
        let resources = weighted(at, self.resources.get_or_insert_default());
        settled
            .strategies
            .insert(MOST_ALLOCATED, ScoringStrategy { curve: Curve::MostAllocated, resources });
    }
}

impl Args for Ratio {
    fn settle(&mut self, at: &At, _: &Context, settled: &mut Settled) {
        let curve = curve(at, self.shape.get_or_insert_default());
        let resources = weighted(at, self.resources.get_or_insert_default());
        settled.strategies.insert(RATIO, ScoringStrategy { curve, resources });
    }
}

fn complete(resources: &mut Vec<Resource>) -> &[Resource] {
    if resources.is_empty() {
        resources.extend(["cpu", "memory"].map(|name| Resource { name: name.into(), weight: 1 }));
    }
    resources.iter_mut().filter(|each| each.weight == 0).for_each(|each| each.weight = 1);
    resources
}

fn weighted(parent: &At, resources: &mut Vec<Resource>) -> Vec<(ResourceName, i64)> {
    let checked = parent.items("resources", complete(resources)).map(|(resource, at)| {
        (resource_name(&at, &resource.name), at.field("weight").within(resource.weight, 1..=100))
    });
    checked.collect()
}

fn resource_name(at: &At, name: &str) -> ResourceName {
    let resource = ResourceName::from(name);
    let is_extended = name.contains('/') || name.starts_with("hugepages-");
    if matches!(resource, ResourceName::Scalar(_)) && !is_extended {
        let at = at.suggest(name, ["cpu", "memory", "ephemeral-storage"]);
        at.warn(format!("no pod can request {name:?}, so it is never scored"));
    }
    resource
}

fn curve(parent: &At, shape: &[ShapePoint]) -> Curve {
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
