//! The text output of `check`: first the diagnostics, then each Ingress and each object of Gateway
//! API with the worst last, then the totals.

use lodesman_compile::Compatibility;
use lodesman_inspect::check::{
    Acceptance, AnnotationCounts, CheckResult, GatewayResult, IngressResult, Problem, Summary,
};
use lodesman_objects::{Kind, Report, Severity, printable};

use crate::output::{BLUE, BOLD, DIM, GREEN, RED, count};

const INDENT: &str = "         ";

pub fn render(result: &CheckResult, objects: usize) -> String {
    let CheckResult { diagnostics, errors, warnings, ingresses, gateway_api, summary } = result;
    let mut text: String = diagnostics.iter().map(|report| report.render(true) + "\n\n").collect();
    if !ingresses.is_empty() {
        text.extend(ingresses.iter().map(ingress_lines));
        text.push('\n');
    }
    // Another controller may have thousands of objects, so those are only counted.
    if gateway_api.iter().any(|object| object.verdict != Acceptance::Ignored) {
        text.extend(gateway_api.iter().filter_map(gateway_lines));
        text.push('\n');
    }
    if !ingresses.is_empty() || gateway_api.is_empty() {
        text += &ingress_totals(summary);
    }
    if summary.keys_not_honoured > 0 {
        let keys = count(summary.keys_not_honoured, "key");
        text += &format!("ConfigMap    {keys} not honoured as written\n");
    }
    if !gateway_api.is_empty() {
        text += &gateway_totals(gateway_api);
    }
    text + &format!(
        "{BOLD}{}, {}{BOLD:#} ({} loaded)\n",
        count(*errors, "error"),
        count(*warnings, "warning"),
        count(objects, "object"),
    )
}

fn ingress_lines(ingress: &IngressResult) -> String {
    let (style, word) = match ingress.verdict {
        Compatibility::Same => (GREEN, "same"),
        Compatibility::Differs => (BLUE, "differs"),
        Compatibility::Blocked => (RED, "blocked"),
    };
    let name = format!("{}/{}", ingress.namespace, ingress.name);
    let mut text = format!("{style}{word:<7}{style:#}  {}\n", printable(&name));
    for reason in &ingress.reasons {
        let place = place(&reason.report, &name);
        text += &format!("{INDENT}- {}\n", printable(&reason.report.message));
        text += &format!("{INDENT}  {DIM}at{DIM:#} {}\n", printable(&place));
        if let Some(request) =
            reason.request.as_ref().filter(|_| reason.verdict == Compatibility::Differs)
        {
            text += &format!("{INDENT}  {DIM}try{DIM:#} {}\n", printable(&request.to_string()));
        }
        // A note's help is the setting that restores ingress-nginx's behaviour.
        let Report { help, severity, .. } = &reason.report;
        if let Some(undo) = help.as_ref().filter(|_| *severity == Severity::Note) {
            text += &format!("{INDENT}  {DIM}undo{DIM:#} {}\n", printable(undo));
        }
    }
    text
}

/// Where a problem is: the file and line, the object unless it is the Ingress itself, and the
/// field.
fn place(report: &Report, ingress: &str) -> String {
    let line =
        report.file.as_ref().zip(report.position).map(|(file, at)| format!("{file}:{}", at.line));
    let object = report.object.as_ref();
    let other = object.filter(|it| it.kind != Kind::Ingress || it.key.to_string() != ingress);
    let field = Some(report.field.to_string()).filter(|field| !field.is_empty());
    [line, other.map(ToString::to_string), field]
        .into_iter()
        .flatten()
        .collect::<Vec<_>>()
        .join(", ")
}

fn ingress_totals(summary: &Summary) -> String {
    let Summary { same, differs, blocked, annotations, .. } = summary;
    let AnnotationCounts { supported, no_op, unsupported, unknown } = annotations;
    format!(
        "Ingresses    {same} same, {differs} different, {blocked} blocked\n\
         Annotations  {supported} supported, {}, {unsupported} unsupported, {unknown} unknown\n",
        count(*no_op, "no-op buffer setting"),
    )
}

fn gateway_lines(object: &GatewayResult) -> Option<String> {
    let (style, word) = match object.verdict {
        Acceptance::Ignored => return None,
        Acceptance::Accepted => (GREEN, "accepted"),
        Acceptance::Degraded => (BLUE, "degraded"),
        Acceptance::Refused => (RED, "refused"),
    };
    let namespace = object.namespace.as_ref().map(|namespace| format!("{namespace}/"));
    let name = format!("{} {}{}", object.kind, namespace.unwrap_or_default(), object.name);
    let mut text = format!("{style}{word:<8}{style:#} {}\n", printable(&name));
    for Problem { of, reason, message, .. } in &object.conditions {
        let of = of.as_ref().map(|of| format!(", at {of}")).unwrap_or_default();
        text +=
            &format!("{INDENT}- {} {DIM}({reason}{}){DIM:#}\n", printable(message), printable(&of));
    }
    Some(text)
}

fn gateway_totals(objects: &[GatewayResult]) -> String {
    let [accepted, degraded, refused, ignored] =
        [Acceptance::Accepted, Acceptance::Degraded, Acceptance::Refused, Acceptance::Ignored]
            .map(|verdict| objects.iter().filter(|object| object.verdict == verdict).count());
    format!(
        "Gateway API  {accepted} accepted, {degraded} degraded, {refused} refused, {ignored} ignored\n"
    )
}
