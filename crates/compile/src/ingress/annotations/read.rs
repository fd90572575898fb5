//! Reads an Ingress's annotations into a policy, and reports those that are bad, unknown or
//! misspelt.

use lodesman_objects::{FieldPath, Ingress, Name, Reason, Severity};
use lodesman_route::template::group_names;

use super::{
    ANNOTATIONS,
    snippets::defined_variables,
    unsupported::{self, unsupported_annotation},
};
use crate::{
    ingress::{
        declaration::{Declaration, all, declared_name, find, guard_names, is_near_miss},
        policy::{Closes, IngressPolicy},
        settings::IngressSettings,
        value::Invalid,
    },
    shared::report::{DiagnosticExt, IGNORED_UPSTREAM_TOO, Reporter, did_you_mean},
};

/// The last valid value of each annotation. It stays in force if a later edit has a bad one.
#[derive(Clone, Debug, Default)]
pub(crate) struct AcceptedValues(Vec<(Name, Name)>);

struct Reader<'a> {
    settings: &'a IngressSettings,
    policy: IngressPolicy,
    earlier: &'a AcceptedValues,
    accepted: AcceptedValues,
    report: &'a mut Reporter,
}

pub(crate) fn read_annotations(
    ingress: &Ingress,
    prefix: &str,
    settings: &IngressSettings,
    earlier: &AcceptedValues,
    report: &mut Reporter,
) -> (IngressPolicy, AcceptedValues) {
    let (policy, accepted) = (settings.policy.clone(), AcceptedValues::default());
    let mut reader = Reader { settings, policy, earlier, accepted, report };
    let is_set = |name: &str| {
        ingress.annotation(&format!("{prefix}/{name}")).is_some_and(|it| !it.trim().is_empty())
    };
    let mut ours = Vec::new();
    for (full_name, value) in &ingress.annotations {
        if let Some(name) = declared_name(full_name, prefix) {
            let is_wrongly_empty = |declared: &Declaration<IngressPolicy>| {
                declared.is_invalid_if_empty && !is_set(declared.name) && !is_set(declared.alias)
            };
            let may_be_meant = |declared: &&Declaration<IngressPolicy>| {
                [declared.name, declared.alias].iter().any(|guard| is_near_miss(name, guard))
            };
            let counts = !value.trim().is_empty()
                || (find(ANNOTATIONS, name).or_else(|| all(ANNOTATIONS).find(may_be_meant)))
                    .is_some_and(is_wrongly_empty);
            ours.extend(counts.then_some((name, full_name, value)));
        } else if let Some(guard) = misprefixed_guard(full_name, prefix)
            && !is_set(guard)
            && !value.trim().is_empty()
        {
            reader.close_for_misspelling(full_name, &format!("{prefix}/{guard}"));
        } else if let Some(meant) = with_right_prefix(full_name, prefix) {
            let field = FieldPath::annotation(full_name.clone());
            reader.report.warn(field, "this annotation's prefix is not read").help =
                Some(format!("did you mean `{meant}`?"));
        }
    }
    // Any annotation may use a variable that a snippet sets, or a path's named group.
    let paths = ingress.rules.iter().flat_map(|rule| &rule.paths);
    reader.policy.variables.extend(paths.flat_map(|each| group_names(&each.path)));
    for (.., text) in ours.iter().filter(|(name, ..)| name.ends_with("-snippet")) {
        reader.policy.variables.extend(defined_variables(text));
    }
    for &(name, full_name, value) in &ours {
        let Some(declaration) = find(ANNOTATIONS, name) else {
            reader.refuse(name, full_name, value);
            continue;
        };
        let needs = declaration.needs;
        if !needs.is_empty() && !ours.iter().any(|(each, ..)| *each == needs) {
            let message = format!("it has no effect without `{needs}`");
            reader
                .report
                .warn(FieldPath::annotation(full_name.clone()), message)
                .ignored_upstream_too();
            // An option of a guard that is off must not close a host, even if its value is bad.
            if declaration.guards == Closes::Host {
                continue;
            }
        }
        let newer = ours.iter().find(|(each, ..)| *each == declaration.name && *each != name);
        match newer {
            None => reader.set(declaration, full_name, value),
            Some((.., newer)) if *newer == value => {}
            Some(_) => {
                let message = format!("`{}` is set too, and wins", declaration.name);
                reader
                    .report
                    .warn(FieldPath::annotation(full_name.clone()), message)
                    .ignored_upstream_too();
            }
        }
        if declaration.guards != Closes::Nothing {
            reader.policy.add_guard((&ingress.key.namespace, declaration.name, value));
        }
    }
    (reader.policy, reader.accepted)
}

impl Reader<'_> {
    fn set(&mut self, declaration: &Declaration<IngressPolicy>, full_name: &Name, value: &Name) {
        let name = declaration.name;
        let invalid = match self.parse(declaration, value) {
            Err(invalid) if !invalid.is_applied => invalid,
            accepted => {
                self.accepted.0.push((full_name.clone(), value.clone()));
                if let Err(remark) = accepted {
                    let field = FieldPath::annotation(full_name.clone());
                    self.report.add(remark.severity, field, remark.message);
                }
                return;
            }
        };
        let last_good = self.earlier.0.iter().find(|(each, _)| each == full_name);
        let mut severity = invalid.severity;
        let mut reason = Reason::Other;
        let help = match last_good {
            // A guard does not keep its last good value: the edit may have been meant to shut out
            // someone whom the old value lets in.
            _ if declaration.guards != Closes::Nothing => {
                severity = Severity::Error;
                self.policy.close(declaration.guards, name).into()
            }
            // The map may have been what decides who gets where.
            _ if self.policy.variables.has_unusable_map(value) => {
                severity = Severity::Error;
                self.policy.close(Closes::Route, name);
                "this Ingress's routes answer 503 until the map has a value".into()
            }
            Some(good) if self.parse(declaration, &good.1).err().is_none_or(|it| it.is_applied) => {
                self.accepted.0.push(good.clone());
                format!("its last good value, {:?}, stays in force", good.1)
            }
            _ if severity == Severity::Warning => {
                reason = Reason::IgnoredUpstreamToo;
                IGNORED_UPSTREAM_TOO.into()
            }
            _ => match declaration.fallback {
                Some(fall_back) => fall_back(&mut self.policy).into(),
                None => "the annotation has no effect".into(),
            },
        };
        let field = FieldPath::annotation(full_name.clone());
        let diagnostic = self.report.add(severity, field, invalid.message);
        (diagnostic.help, diagnostic.reason) = (Some(help), reason);
    }

    fn parse(
        &mut self,
        declaration: &Declaration<IngressPolicy>,
        value: &str,
    ) -> Result<(), Invalid> {
        let Declaration { risk, is_snippet, .. } = declaration;
        if *risk > self.settings.risk_level && !is_snippet {
            let level = self.settings.risk_level;
            return Err(
                format!("its risk is {risk:?}, and `annotations-risk-level` is {level:?}").into()
            );
        }
        declaration.apply(&mut self.policy, value)
    }

    fn close_for_misspelling(&mut self, full_name: &Name, meant: &str) {
        self.policy.close(Closes::Route, full_name);
        let message = "this unknown annotation looks like a guard, so its routes answer 503";
        self.report.error(FieldPath::annotation(full_name.clone()), message).help =
            Some(format!("did you mean `{meant}`?"));
    }

    /// Reports an annotation that is not honoured, and closes what it would have guarded.
    fn refuse(&mut self, name: &str, full_name: &Name, value: &str) {
        let field = FieldPath::annotation(full_name.clone());
        if !unsupported::names().any(|each| each == name) {
            let guards = guard_names(ANNOTATIONS).filter(|guard| is_near_miss(name, guard));
            if let Some(guard) = guards.min_by_key(|guard| strsim::osa_distance(name, guard)) {
                return self.close_for_misspelling(full_name, guard);
            }
            let own_name = format!("lodesman/{name}");
            let message = format!("`{}` is no known annotation", name.escape_debug());
            self.report.warn(field, message).help =
                did_you_mean(name, known_names()).or_else(|| {
                    did_you_mean(&own_name, known_names().filter(|each| *each == own_name))
                });
            return;
        }
        match unsupported_annotation(name, value) {
            Closes::Nothing => {
                self.report.warn(field, format!("`{name}` is not supported, and has no effect"));
            }
            covers => {
                self.report.error(field, format!("`{name}` is not supported")).help =
                    Some(self.policy.close(covers, name).into());
            }
        }
    }
}

fn known_names() -> impl Iterator<Item = &'static str> {
    let declared = all(ANNOTATIONS).flat_map(|each| [each.name, each.alias]);
    declared.filter(|name| !name.is_empty()).chain(unsupported::names())
}

/// The guard that was meant, if the annotation's prefix or slash is misspelt.
fn misprefixed_guard(full_name: &str, prefix: &str) -> Option<&'static str> {
    let is_as_long = |guard: &&str| full_name.len().abs_diff(prefix.len() + 1 + guard.len()) <= 2;
    let mut guards = guard_names(ANNOTATIONS).filter(is_as_long);
    guards.find(|guard| is_near_miss(full_name, &format!("{prefix}/{guard}")))
}

/// The annotation that was meant, when only its prefix is misspelt.
fn with_right_prefix(full_name: &str, prefix: &str) -> Option<String> {
    let (found, name) = full_name.split_once('/')?;
    let is_usual = found == "nginx.ingress.kubernetes.io";
    let meant =
        lodesman_objects::nearest(found, [prefix, "lodesman"]).or(is_usual.then_some(prefix))?;
    let meant = format!("{meant}/{name}");
    let declared = declared_name(&meant, prefix)?;
    known_names().any(|each| each == declared).then_some(meant)
}
