//! Reads an Ingress's annotations into a policy.

use lodesman_objects::{FieldPath, Ingress, Name};

use super::{
    ANNOTATIONS, Closes,
    unsupported::{self, unsupported_annotation},
};
use crate::{
    Policy,
    report::{Report, did_you_mean},
};

/// The last valid value of each annotation, which stands in for a later bad one.
#[derive(Clone, Debug, Default)]
pub(crate) struct AcceptedValues(Vec<(Name, Name)>);

pub(crate) fn read(
    ingress: &Ingress,
    prefix: &str,
    mut policy: Policy,
    earlier: &AcceptedValues,
    report: &mut Report,
) -> (Policy, AcceptedValues) {
    let mut accepted = AcceptedValues::default();
    for (full_name, value) in &ingress.annotations {
        let field = || FieldPath::annotation(full_name.clone());
        let Some(name) = declared_name(full_name, prefix) else {
            if let Some(meant) = with_right_prefix(full_name, prefix) {
                report.warn(field(), "this annotation's prefix is not read").help =
                    Some(format!("did you mean `{meant}`?"));
            }
            continue;
        };
        if value.trim().is_empty() {
            continue;
        }
        let Some(declaration) = ANNOTATIONS.iter().find(|each| each.name == name) else {
            refuse(name, value, field(), &mut policy, report);
            continue;
        };
        // Positions in the release rules count from the start of the untrimmed text.
        let text = |value| if name.starts_with("service-") { value } else { str::trim(value) };
        let Err(invalid) = (declaration.parse)(&mut policy, text(value)) else {
            accepted.0.push((full_name.clone(), value.clone()));
            continue;
        };
        let last_good = earlier.0.iter().find(|(each, _)| each == full_name);
        let help = match last_good {
            Some(good) if (declaration.parse)(&mut policy, text(&good.1)).is_ok() => {
                accepted.0.push(good.clone());
                format!("its last good value, {:?}, stays in force", good.1)
            }
            // Read as "false", the Ingress could take over its primary's route.
            _ if name == "canary" => {
                policy.canary.enabled = true;
                policy.canary.is_withheld = true;
                "the Ingress serves nothing".into()
            }
            _ if name.starts_with("canary-") => {
                policy.canary.is_withheld = true;
                "the canary gets no traffic".into()
            }
            _ => "the annotation has no effect".into(),
        };
        report.add(invalid.severity, field(), invalid.message).help = Some(help);
    }
    (policy, accepted)
}

fn declared_name<'a>(full_name: &'a str, prefix: &str) -> Option<&'a str> {
    match full_name.split_once('/')? {
        ("lodesman", _) => Some(full_name),
        (found, name) => (found == prefix).then_some(name),
    }
}

fn known_names() -> impl Iterator<Item = &'static str> {
    ANNOTATIONS.iter().map(|each| each.name).chain(unsupported::names())
}

/// The annotation that was meant, when only its prefix is misspelt.
fn with_right_prefix(full_name: &str, prefix: &str) -> Option<String> {
    let (found, name) = full_name.split_once('/')?;
    let meant = lodesman_objects::nearest(found, [prefix, "lodesman"])?;
    let meant = format!("{meant}/{name}");
    let declared = declared_name(&meant, prefix)?;
    known_names().any(|each| each == declared).then_some(meant)
}

/// Reports an annotation that is not honoured, and closes what it would have guarded.
fn refuse(name: &str, value: &str, field: FieldPath, policy: &mut Policy, report: &mut Report) {
    if !unsupported::names().any(|each| each == name) {
        let own_name = format!("lodesman/{name}");
        report.warn(field, format!("`{}` is no known annotation", name.escape_debug())).help =
            did_you_mean(name, known_names()).or_else(|| {
                did_you_mean(&own_name, known_names().filter(|each| *each == own_name))
            });
        return;
    }
    let (closed_by, covered) = match unsupported_annotation(name, value) {
        Closes::Nothing => {
            report.warn(field, format!("`{name}` is not supported, and has no effect"));
            return;
        }
        Closes::Route => (&mut policy.closed_by, "this Ingress's routes"),
        Closes::Host => (&mut policy.host_closed_by, "all routes of this Ingress's hosts"),
    };
    *closed_by = Some(name.into());
    report.error(field, format!("`{name}` is not supported, so {covered} answer 503")).help =
        Some("a route is never served without a guard that it asks for".into());
}
