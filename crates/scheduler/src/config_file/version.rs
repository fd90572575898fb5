//! The versions of KubeSchedulerConfiguration, and which fields and extension points each has.

use lodesman_objects::yaml::Node;

use super::Location;
use crate::point::Point;

pub(crate) const GROUP: &str = "kubescheduler.config.k8s.io";
pub(crate) const KIND: &str = "KubeSchedulerConfiguration";
pub(crate) const MULTI_POINT: &str = "multiPoint";
/// The extension points of pod groups, which came after Kubernetes 1.34. No plugin runs at them.
pub(crate) const GROUP_POINTS: [&str; 3] =
    ["placementGenerate", "placementScore", "podGroupPostFilter"];
/// The advice for a field or plugin that older versions lack.
pub(crate) const ONLY_V1: &str = "it needs v1; `lodesman profiles -o yaml` upgrades a file";

/// We read v1alpha1 and v1alpha2 as Kubernetes 1.18 did, v1beta1 as 1.20 did, and v1 as 1.34 does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Version {
    V1Alpha1,
    V1Alpha2,
    V1Beta1,
    V1,
}

/// A field that only some versions have: its name, the first and the last version with it, and
/// advice for a file of another version.
pub(crate) type VersionedField = (&'static str, Version, Version, &'static str);

impl Version {
    pub fn read(root: &Location) -> Option<Self> {
        let (api_version, kind) = (root.field("apiVersion"), root.field("kind"));
        let expected = format!("the file starts with `apiVersion: {GROUP}/v1` and `kind: {KIND}`");
        match kind.node().and_then(Node::text) {
            Some(KIND) => {}
            found => {
                let expected = match found {
                    Some("ConfigMap") => "give the file that stands under its `data`".into(),
                    Some("Policy") => "write its predicates and priorities as plugins".into(),
                    _ => expected,
                };
                let found = found.map_or("missing".into(), |kind| format!("{kind:?}"));
                kind.help(expected).error(format!("the kind is {found}, but must be {KIND}"));
                return None;
            }
        }
        let text = api_version.node().and_then(Node::text).unwrap_or_default();
        let name = text.strip_prefix(GROUP).and_then(|rest| rest.strip_prefix('/'));
        if let Some(name @ ("v1beta2" | "v1beta3")) = name {
            api_version
                .warn(format!("{name} is read as v1, so v1's default plugins and weights apply"));
            return Some(Self::V1);
        }
        let all = [Self::V1Alpha1, Self::V1Alpha2, Self::V1Beta1, Self::V1];
        let version = all.into_iter().find(|version| Some(version.name()) == name);
        if version.is_none() {
            let known = format!("use {GROUP}/v1, or v1alpha1, v1alpha2 or v1beta1 to v1beta3");
            api_version.help(known).error(format!("the apiVersion {text:?} is not known"));
        }
        version
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::V1Alpha1 => "v1alpha1",
            Self::V1Alpha2 => "v1alpha2",
            Self::V1Beta1 => "v1beta1",
            Self::V1 => "v1",
        }
    }

    /// Reports an error for each of `fields` that the mapping `at` has, but this version does not.
    pub fn check_versioned_fields(self, at: &Location, fields: &[VersionedField]) {
        for (name, first, last, advice) in fields {
            let at = at.field(name);
            if at.node().is_some() && !(first..=last).contains(&&self) {
                at.help(*advice).error(format!("{} has no field {name:?}", self.name()));
            }
        }
    }

    /// The key under `plugins` that configures `point`, if the version has the point.
    pub fn key(self, point: Point) -> Option<&'static str> {
        match point {
            Point::PreEnqueue if self < Self::V1 => None,
            Point::PostFilter if self < Self::V1Beta1 => None,
            // v1alpha1 called this point `postFilter`. Later versions use that name for preemption.
            Point::PreScore if self == Self::V1Alpha1 => Some(Point::PostFilter.name()),
            _ => Some(point.name()),
        }
    }

    /// Every key that may stand under `plugins`.
    pub fn keys(self) -> Vec<&'static str> {
        let extra = match self {
            Self::V1Alpha1 | Self::V1Alpha2 => Some("unreserve"),
            Self::V1Beta1 => None,
            Self::V1 => Some(MULTI_POINT),
        };
        let groups = GROUP_POINTS.into_iter().filter(|_| self == Self::V1);
        let points = Point::ALL.into_iter().filter_map(|point| self.key(point));
        points.chain(extra).chain(groups).collect()
    }
}
