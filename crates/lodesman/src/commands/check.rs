//! `lodesman check`

mod text;

use std::process::ExitCode;

use clap::Args;
use lodesman_inspect::check::CheckResult;

use crate::{
    flags::RoutingFlags,
    output::{self, Format},
};

const EXAMPLES: &str = "\
Examples:
  lodesman check --configmap ingress-nginx/ingress-nginx-controller
  lodesman check -f manifests/
  helm template ./chart | lodesman check -f - -o json

Each Ingress is the same as in ingress-nginx, differs, or is blocked until it is changed.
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

impl Check {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let (objects, result) = self.routing.inspect(|refresh, router, locate| {
            (refresh.changes, CheckResult::new(refresh.reports, router, locate))
        })?;
        match self.output {
            Format::Json => output::print_json(&result)?,
            Format::Text => output::print(&text::render(&result, objects))?,
        }
        Ok(if result.errors == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }
}
