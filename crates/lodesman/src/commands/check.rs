//! `lodesman check`

use std::process::ExitCode;

use clap::Args;
use lodesman_objects::{Report, Severity};
use serde::Serialize;

use crate::{
    output::{self, BOLD, Format, count},
    routes::{Refresh, RoutingFlags},
};

const EXAMPLES: &str = "\
Examples:
  lodesman check --configmap ingress-nginx/ingress-nginx-controller
  lodesman check -f manifests/
  helm template ./chart | lodesman check -f - -o json

The exit status is 1 if there is an error, and 0 if there are only warnings and notes.";

/// Audit Ingresses: errors, warnings and departures from ingress-nginx
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Check {
    /// The form of the result
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,

    #[command(flatten)]
    routing: RoutingFlags,
}

#[derive(Serialize)]
struct Verdict {
    diagnostics: Vec<Report>,
    errors: usize,
    warnings: usize,
}

impl Check {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let Refresh { changes: objects, reports, .. } = self.routing.read()?;
        let tally = |severity| reports.iter().filter(|report| report.severity == severity).count();
        let (errors, warnings) = (tally(Severity::Error), tally(Severity::Warning));
        match self.output {
            Format::Json => {
                output::print_json(&Verdict { diagnostics: reports, errors, warnings })?
            }
            Format::Text => {
                for report in &reports {
                    output::print(&(report.render(true) + "\n\n"))?;
                }
                output::print(&format!(
                    "{BOLD}{}, {}{BOLD:#} ({} loaded)\n",
                    count(errors, "error"),
                    count(warnings, "warning"),
                    count(objects, "object"),
                ))?;
            }
        }
        Ok(if errors == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }
}
