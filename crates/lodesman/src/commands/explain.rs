//! `lodesman explain`: the two subcommands that show why a request or a pod goes where it does.

mod pod;
mod pod_devices;
mod pod_text;
mod request;
pub mod request_text;

use std::process::ExitCode;

use clap::Subcommand;
pub use pod_text::describe;

#[derive(Subcommand)]
pub enum Explain {
    Request(Box<request::Request>),
    Pod(Box<pod::ExplainPod>),
}

impl Explain {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        match self {
            Self::Request(command) => command.run(),
            Self::Pod(command) => command.run(),
        }
    }
}
