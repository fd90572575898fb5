//! The arguments of the three resource scorers that v1 replaced with NodeResourcesFit's
//! `scoringStrategy`. Each is read into such a strategy, which `convert` then gives to that plugin.

use std::collections::BTreeMap;

use super::catalog::{LEAST_ALLOCATED, MOST_ALLOCATED, RATIO};
use crate::{
    config_file::Location,
    framework::{Args, ArgsContext, ArgsType, Arguments, args},
    plan::{Curve, ScoringStrategy},
    plugins::node_resources_fit::args::{Resource, ShapePoint, curve, weighted},
};

/// The strategy of each old scorer that a profile enables, by the scorer's name.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct OldScorers(pub BTreeMap<&'static str, ScoringStrategy>);

args!(LeastArgs { resources: Vec<Resource> });
args!(MostArgs { resources: Vec<Resource> });
args!(RatioArgs { shape: Vec<ShapePoint>, resources: Vec<Resource> });

pub(super) fn args_of(plugin: &str) -> Option<ArgsType> {
    match plugin {
        LEAST_ALLOCATED => Some(ArgsType::of::<LeastArgs>()),
        MOST_ALLOCATED => Some(ArgsType::of::<MostArgs>()),
        RATIO => Some(ArgsType::of::<RatioArgs>()),
        _ => None,
    }
}

impl Args for LeastArgs {
    fn complete(&mut self, at: &Location, _: &ArgsContext, arguments: &mut Arguments) {
        let resources = weighted(at, self.resources.get_or_insert_default());
        add(
            arguments,
            LEAST_ALLOCATED,
            ScoringStrategy { curve: Curve::LeastAllocated, resources },
        );
    }
}

impl Args for MostArgs {
    fn complete(&mut self, at: &Location, _: &ArgsContext, arguments: &mut Arguments) {
        let resources = weighted(at, self.resources.get_or_insert_default());
        add(arguments, MOST_ALLOCATED, ScoringStrategy { curve: Curve::MostAllocated, resources });
    }
}

impl Args for RatioArgs {
    fn complete(&mut self, at: &Location, _: &ArgsContext, arguments: &mut Arguments) {
        let curve = curve(at, self.shape.get_or_insert_default());
        let resources = weighted(at, self.resources.get_or_insert_default());
        add(arguments, RATIO, ScoringStrategy { curve, resources });
    }
}

fn add(arguments: &mut Arguments, scorer: &'static str, strategy: ScoringStrategy) {
    let mut scorers: OldScorers = arguments.get();
    scorers.0.insert(scorer, strategy);
    arguments.set(scorers);
}
