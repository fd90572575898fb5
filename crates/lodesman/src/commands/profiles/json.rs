//! The JSON output of `profiles`.

use lodesman_scheduler::{
    config::{Config, Member, Profile},
    extender::Extender,
    plan::{Point, ProfilePlan},
};
use serde::{Serialize, Serializer};
use serde_json::{Map, Value, json};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Document<'c> {
    version: &'static str,
    algorithm_provider: Option<String>,
    profiles: Ordered<'c, Ordered<'static, Vec<Value>>>,
    details: Ordered<'c, Value>,
    extenders: Vec<Value>,
}

/// An object whose keys keep their order.
struct Ordered<'k, T>(Vec<(&'k str, T)>);

pub fn document(config: &Config) -> Document<'_> {
    let profiles = config.profiles.iter();
    let plans = profiles.clone().zip(&config.plan.profiles);
    Document {
        version: config.version(),
        extenders: config.plan.extenders.iter().map(extender).collect(),
        algorithm_provider: config.provider.map(|provider| provider.to_string()),
        profiles: Ordered(profiles.map(|profile| (&*profile.name, points(profile))).collect()),
        details: Ordered(
            plans.map(|(profile, plan)| (&*profile.name, details(profile, plan))).collect(),
        ),
    }
}

fn points(profile: &Profile) -> Ordered<'static, Vec<Value>> {
    let list = |point, members: &[Member]| members.iter().map(|each| member(point, each)).collect();
    Ordered(
        profile
            .points
            .iter()
            .map(|(point, members)| (point.name(), list(*point, members)))
            .collect(),
    )
}

fn member(point: Point, Member { plugin, weight, origin }: &Member) -> Value {
    let runs_as = plugin.runs_as.map(|id| id.to_string());
    let mut member = json!({"name": plugin.name, "origin": origin, "runsAs": runs_as});
    if point == Point::Score {
        member["weight"] = json!(weight);
    }
    member
}

/// An extender as JSON. Its TLS settings are left out, because they may hold a private key.
fn extender(extender: &Extender) -> Value {
    json!({
        "urlPrefix": extender.url_prefix,
        "filterVerb": extender.filter_verb,
        "prioritizeVerb": extender.prioritize_verb,
        "preemptVerb": extender.preempt_verb,
        "bindVerb": extender.bind_verb,
        "weight": extender.weight,
        "httpTimeout": format!("{:?}", extender.timeout),
        "nodeCacheCapable": extender.is_node_cache_capable,
        "managedResources": extender.managed_resources,
        "ignorable": extender.is_ignorable,
    })
}

fn details(profile: &Profile, plan: &ProfilePlan) -> Value {
    let arguments =
        profile.arguments.iter().map(|(name, each)| ((*name).into(), each.values.clone()));
    let disabled = profile.disabled.iter().map(|(point, plugins)| {
        (point.name().into(), plugins.iter().map(|plugin| plugin.name).collect())
    });
    json!({
        "arguments": arguments.collect::<Map<_, _>>(),
        "disabled": disabled.collect::<Map<_, _>>(),
        "implied": profile.implied.iter().map(ToString::to_string).collect::<Vec<_>>(),
        "percentageOfNodesToScore": plan.percentage_of_nodes_to_score,
    })
}

impl<T: Serialize> Serialize for Ordered<'_, T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(key, value)| (key, value)))
    }
}
