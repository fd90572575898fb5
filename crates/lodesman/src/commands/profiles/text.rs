//! The text output of `profiles`: a table of plugins and their arguments for each profile, then the
//! extenders.

use lodesman_objects::printable;
use lodesman_scheduler::{
    config::{Config, Member, Plugin, Profile, Provenance},
    extender::Extender,
    plan::{Point, ProfilePlan},
};
use serde_json::Value;

use crate::output::{BLUE, BOLD, DIM, GREEN, RED};

/// The length of the longest plugin name, NodeResourcesBalancedAllocation.
const NAME_WIDTH: usize = 31;

pub fn render(config: &Config) -> String {
    let defaults = match config.provider {
        Some(provider) => format!("{}, over {provider}'s plugins", config.version()),
        None => config.version().into(),
    };
    let profiles = config.profiles.iter().zip(&config.plan.profiles);
    let blocks = profiles.map(|(profile, plan)| block(profile, plan, &defaults));
    let blocks: Vec<_> = blocks.chain(config.plan.extenders.iter().map(extender)).collect();
    blocks.join("\n")
}

fn block(profile: &Profile, plan: &ProfilePlan, defaults: &str) -> String {
    let mut lines = vec![
        format!("{BOLD}Profile {}{BOLD:#} {DIM}({defaults}){DIM:#}", printable(&profile.name)),
        String::new(),
        format!("  {DIM}{:12}{:NAME_WIDTH$}  WEIGHT  ORIGIN{DIM:#}", "POINT", "PLUGIN"),
    ];
    for point in Point::ALL {
        let members =
            profile.points.get(&point).into_iter().flatten().map(|each| running(point, each));
        let rows = members.chain(profile.disabled.get(&point).into_iter().flatten().map(disabled));
        for (index, row) in rows.enumerate() {
            lines.push(format!(
                "  {BOLD}{:12}{BOLD:#}{row}",
                if index == 0 { point.name() } else { "" }
            ));
        }
    }
    lines.push(String::new());
    if !profile.implied.is_empty() {
        let names: Vec<_> = profile.implied.iter().map(ToString::to_string).collect();
        lines.push(format!(
            "  {BOLD}Also run{BOLD:#}, though this version cannot list them: {}",
            names.join(", ")
        ));
    }
    lines.push(match plan.percentage_of_nodes_to_score {
        0 => format!("  {BOLD}Nodes scored{BOLD:#}: a share that shrinks as the cluster grows"),
        share => format!("  {BOLD}Nodes scored{BOLD:#}: {share}%, and at least 100"),
    });
    let mut rows = Vec::new();
    for (name, arguments) in &profile.arguments {
        let style = if arguments.is_given { BLUE } else { DIM };
        for (index, line) in settings("", &arguments.values).iter().enumerate() {
            let name = if index == 0 { name } else { "" };
            rows.push(format!("    {name:NAME_WIDTH$}  {style}{}{style:#}", printable(line)));
        }
    }
    if !rows.is_empty() {
        lines.push(format!("\n  {BOLD}Arguments{BOLD:#}\n{}", rows.join("\n")));
    }
    lines.join("\n") + "\n"
}

fn extender(extender: &Extender) -> String {
    let steps = [
        (&extender.filter_verb, "filters".into()),
        (&extender.prioritize_verb, format!("scores, with the weight {}", extender.weight)),
        (&extender.preempt_verb, "reviews preemptions".into()),
        (&extender.bind_verb, "binds".into()),
    ];
    let steps = steps.map(|(verb, what)| verb.as_ref().map(|verb| format!("/{verb} {what}")));
    let pods = match extender.managed_resources.join(" or ") {
        names if names.is_empty() => "every pod".into(),
        names => format!("pods that name {names}"),
    };
    let kind = if extender.is_ignorable { "ignorable" } else { "not ignorable" };
    let terms = format!("For {pods}; {kind}; answers within {:?}", extender.timeout);
    let lines = steps.into_iter().flatten().chain([terms]);
    let lines: String = lines.map(|line| format!("  {}\n", printable(&line))).collect();
    format!("{BOLD}Extender {}{BOLD:#}\n{lines}", printable(&extender.url_prefix))
}

fn running(point: Point, Member { plugin, weight, origin }: &Member) -> String {
    let weight = if point == Point::Score { weight.to_string() } else { String::new() };
    let (style, origin) = match origin {
        Provenance::Default => (DIM, "default"),
        Provenance::Overridden => (BLUE, "overridden"),
        Provenance::Added => (GREEN, "added"),
    };
    let today = match plugin.runs_as {
        None => "; has no equivalent, and does nothing".into(),
        Some(successor) if plugin.is_retired() => format!("; runs as {successor}"),
        Some(_) => String::new(),
    };
    format!("{:NAME_WIDTH$}  {weight:>6}  {style}{origin}{today}{style:#}", plugin.name)
}

fn disabled(plugin: &Plugin) -> String {
    format!("{DIM}{:NAME_WIDTH$}{DIM:#}  {:6}  {RED}disabled{RED:#}", plugin.name, "")
}

/// Flattens a plugin's arguments to one line for each value, such as `scoringStrategy.type:
/// MostAllocated`.
fn settings(path: &str, value: &Value) -> Vec<String> {
    match value {
        Value::Object(fields) => {
            let dot = if path.is_empty() { "" } else { "." };
            fields
                .iter()
                .flat_map(|(key, value)| settings(&format!("{path}{dot}{key}"), value))
                .collect()
        }
        _ => vec![format!("{path}: {}", inline(value))],
    }
}

fn inline(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Array(items) => {
            format!("[{}]", items.iter().map(inline).collect::<Vec<_>>().join(", "))
        }
        Value::Object(fields) => match (fields.get("name"), fields.get("weight")) {
            (Some(name), Some(weight)) => match fields.get("type") {
                Some(own) => format!("{} x{weight} {}", inline(name), inline(own)),
                None => format!("{} x{weight}", inline(name)),
            },
            _ => {
                let pairs = fields.iter().map(|(key, value)| format!("{key}: {}", inline(value)));
                format!("{{{}}}", pairs.collect::<Vec<_>>().join(", "))
            }
        },
        other => other.to_string(),
    }
}
