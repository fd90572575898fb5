//! `lodesman check`

mod outcome;
mod text;

use std::process::ExitCode;

use clap::Args;

use self::outcome::Outcome;
use crate::{
    output::{self, Format},
    routes::RoutingFlags,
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
        let (objects, outcome) = self.routing.inspect(|refresh, router, locate| {
            (refresh.changes, Outcome::new(refresh.reports, router, locate))
        })?;
        match self.output {
            Format::Json => output::print_json(&outcome)?,
            Format::Text => output::print(&text::render(&outcome, objects))?,
        }
        Ok(if outcome.errors == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }
}
