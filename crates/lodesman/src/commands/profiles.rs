//! `lodesman profiles`: loads a scheduler configuration, and prints the plugins that each profile
//! ends up with.

mod json;
mod text;

use std::process::ExitCode;

use clap::{Args, ValueEnum};
use lodesman_objects::{Report, Severity};

use crate::{flags::ConfigFlags, output};

const EXAMPLES: &str = "\
Examples:
  lodesman profiles
  lodesman profiles --config scheduler.yaml
  lodesman profiles --config v1beta1.yaml -o yaml > v1.yaml";

/// Show the plugins of each scheduler profile, and which of them differ from the defaults
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Profiles {
    /// The output format
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,

    #[command(flatten)]
    config: ConfigFlags,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Text,
    Json,
    /// An equivalent v1 configuration
    Yaml,
}

impl Profiles {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let config = self.config.load()?;
        match self.output {
            Format::Text => output::print(&text::render(&config))?,
            Format::Json => output::print_json(&json::document(&config))?,
            Format::Yaml => {
                let upgrade = config.upgrade();
                for loss in upgrade.losses {
                    let mut report = Report::about_file(Severity::Warning, "".into(), loss);
                    report.file = None;
                    output::show([&report]);
                }
                output::print_bytes(upgrade.yaml.as_bytes())?;
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}
