//! `lodesman completions`: prints a shell completion script that is generated from the flags.

use std::process::ExitCode;

use clap::{Args, CommandFactory};
use clap_complete::Shell;

use super::Cli;
use crate::output;

const EXAMPLES: &str = "\
Examples:
  source <(lodesman completions bash)
  lodesman completions zsh > \"${fpath[1]}/_lodesman\"
  lodesman completions fish > ~/.config/fish/completions/lodesman.fish";

/// Print a completion script for a shell
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Completions {
    /// The shell that will load the script
    shell: Shell,
}

impl Completions {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        // The generator panics if a write fails, as on a closed pipe, so it writes to a buffer.
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut Cli::command(), "lodesman", &mut script);
        output::print_bytes(&script)?;
        Ok(ExitCode::SUCCESS)
    }
}
