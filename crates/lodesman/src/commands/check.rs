//! `lodesman check`: compiles the routes without serving them, and prints their errors and how the
//! Ingresses would differ from ingress-nginx. It also checks the annotations of Deployments' canaries.

mod text;

use std::process::ExitCode;

use clap::{Arg, Args};
use lodesman_inspect::check::CheckResult;
use lodesman_objects::{Report, Severity};

use super::ingress::Ingress;
use crate::output::{self, Format};

const EXAMPLES: &str = "\
Examples:
  lodesman check --configmap ingress-nginx/ingress-nginx-controller
  lodesman check -f manifests/
  helm template ./chart | lodesman check -f - -o json

It takes every flag of `lodesman ingress`, so you can paste the arguments of a controller.

Each Ingress is listed as `same` (it behaves as in ingress-nginx), `differs`, or `blocked` (it must
be changed before you migrate). Each object of Gateway API is listed as `accepted`, `degraded` (a
part of it is not valid) or `refused`. A Deployment's lodesman/canary annotations are checked too.
The exit status is 1 if there is an error, and 0 if there are only warnings and notes.";

/// Check Ingresses and Gateway API routes for errors, and for differences from ingress-nginx
#[derive(Args)]
#[command(after_help = EXAMPLES, mut_args = hide_if_only_for_serving)]
pub struct Check {
    /// The output format
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,

    #[command(flatten)]
    controller: Ingress,
}

/// Most flags of `ingress` change no verdict, and would only crowd the help.
fn hide_if_only_for_serving(flag: Arg) -> Arg {
    let matters = matches!(flag.get_help_heading(), Some("Routing" | "Objects"));
    if matters || flag.get_id() == "output" { flag } else { flag.hide(true) }
}

impl Check {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let (mut routing, other) = self.controller.for_check()?;
        routing.reads_deployments = true;
        let (objects, result) = routing.inspect(|refresh, router, locate| {
            let warning = |(message, help): (String, &str)| {
                Report::new(Severity::Warning, message).with_help(help)
            };
            let mut reports: Vec<_> = other.warnings().map(warning).collect();
            reports.extend(refresh.reports);
            reports.extend(router.check_deployments().into_iter().map(locate));
            reports.sort_by_key(|report| (report.file.clone(), report.position));
            (refresh.changes, CheckResult::new(reports, router, &other.given, locate))
        })?;
        match self.output {
            Format::Json => output::print_json(&result)?,
            Format::Text => output::print(&text::render(&result, objects))?,
        }
        Ok(if result.errors == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }
}
