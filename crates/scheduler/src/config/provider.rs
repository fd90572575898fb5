//! Algorithm providers, which chose the default plugins before v1 of the configuration.

use std::{fmt, str::FromStr};

use super::written::Configuration;
use crate::config_file::{Location, Version};

/// An algorithm provider: a named set of default plugins.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Provider {
    Default,
    ClusterAutoscaler,
}

impl Provider {
    /// Picks the provider from the file and from `--algorithm-provider`. `None` for v1, which has
    /// none.
    pub(super) fn choose(
        root: &Location,
        version: Version,
        written: &Configuration,
        flag: Option<Self>,
    ) -> Option<Self> {
        let advice = match version {
            Version::V1Alpha1 => "set algorithmSource.provider",
            Version::V1Alpha2 => "to pack nodes, score with NodeResourcesMostAllocated",
            Version::V1Beta1 => return Some(flag.unwrap_or(Self::Default)),
            Version::V1 => "to pack nodes, give NodeResourcesFit the scoringStrategy MostAllocated",
        };
        if flag.is_some() {
            let message =
                format!("--algorithm-provider has no effect on a {} file", version.name());
            root.field("apiVersion").help(advice).warn(message);
        }
        let at = root.field("algorithmSource");
        if written.algorithm_source.policy.is_some() {
            let at = at.field("policy").help("write its predicates and priorities as plugins");
            at.error("a scheduling Policy is not supported");
        }
        let named = written.algorithm_source.provider.as_deref().and_then(|name| {
            name.parse()
                .map_err(|why| at.field("provider").error(format!("{name:?} is {why}")))
                .ok()
        });
        (version < Version::V1).then_some(named.unwrap_or(Self::Default))
    }
}

impl FromStr for Provider {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        let found = [Self::Default, Self::ClusterAutoscaler]
            .into_iter()
            .find(|each| each.to_string() == name);
        found.ok_or("neither DefaultProvider nor ClusterAutoscalerProvider")
    }
}

impl fmt::Display for Provider {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{self:?}Provider")
    }
}
