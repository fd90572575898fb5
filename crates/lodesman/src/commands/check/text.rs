//! The text output of `check`: first the diagnostics, then each Ingress with the worst last, then
//! the totals.

use lodesman_compile::Compatibility;
use lodesman_inspect::check::{AnnotationCounts, CheckResult, IngressResult, Summary};
use lodesman_objects::{Kind, Report, Severity, printable};

use crate::output::{BLUE, BOLD, DIM, GREEN, RED, count};

const INDENT: &str = "         ";

pub fn render(result: &CheckResult, objects: usize) -> String {
    let CheckResult { diagnostics, errors, warnings, ingresses, summary } = result;
    let mut text: String = diagnostics.iter().map(|report| report.render(true) + "\n\n").collect();
    if !ingresses.is_empty() {
        text.extend(ingresses.iter().map(ingress_lines));
        text.push('\n');
    }
    text += &totals(summary);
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

fn totals(summary: &Summary) -> String {
    let Summary { same, differs, blocked, annotations, keys_not_honoured } = summary;
    let AnnotationCounts { supported, no_op, unsupported, unknown } = annotations;
    let mut text = format!(
        "Ingresses    {same} same, {differs} different, {blocked} blocked\n\
         Annotations  {supported} supported, {}, {unsupported} unsupported, {unknown} unknown\n",
        count(*no_op, "no-op buffer setting"),
    );
    if *keys_not_honoured > 0 {
        text +=
            &format!("ConfigMap    {} not honoured as written\n", count(*keys_not_honoured, "key"));
    }
    text
}
