//! `lodesman explain`

mod request;
mod request_text;

use std::process::ExitCode;

use clap::Subcommand;

#[derive(Subcommand)]
pub enum Explain {
    Request(request::Request),
}

impl Explain {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        match self {
            Self::Request(command) => command.run(),
        }
    }
}
