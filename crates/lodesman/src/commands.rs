//! The command line: the list of subcommands, and the dispatch to the module of each.

mod check;
mod completions;
mod demo;
mod explain;
mod ingress;
mod profiles;
mod release;
mod scheduler;
mod simulate;

use std::{env, ffi::OsString, process::ExitCode};

use clap::{CommandFactory, Parser, Subcommand, error::ErrorKind};

use crate::flags::pasted;

const EXAMPLES: &str = "\
Examples:
  lodesman demo
  lodesman check -f app.yaml
  lodesman explain request http://app.example.com/ -H 'Cookie: ring=staff' -f app.yaml
  lodesman ingress -f app.yaml --http-port 8080 --https-port 8443
  lodesman scheduler --config scheduler.yaml
  lodesman release run shop v2 --steps 5,25,50,100
  lodesman explain pod shop/checkout-0
  lodesman simulate -f nodes.yaml -f app.yaml

Exit status: 0 for an answer, 1 for bad input or a failure, 2 for bad usage.";

/// An ingress controller for canary and blue-green releases, and a scheduler with profiles.
#[derive(Parser)]
#[command(name = "lodesman", version, after_help = EXAMPLES, max_term_width = 100)]
// As in kubectl and other Go programs, a flag may be repeated, and its last value counts.
#[command(args_override_self = true)]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Demo(demo::Demo),
    Ingress(Box<ingress::Ingress>),
    Scheduler(Box<scheduler::Scheduler>),
    Check(Box<check::Check>),
    /// Explain how a request is routed, or where a pod is placed
    #[command(subcommand)]
    Explain(Box<explain::Explain>),
    Simulate(Box<simulate::Simulate>),
    Profiles(profiles::Profiles),
    /// Watch a release, shift its traffic, promote it or roll it back
    #[command(subcommand, after_help = release::EXAMPLES)]
    Release(Box<release::Release>),
    Completions(completions::Completions),
}

/// The process's arguments, ready for clap.
///
/// An ingress-nginx Deployment passes `/nginx-ingress-controller` as the first argument. We read
/// that as `ingress`, so that such a Deployment starts when only its image is changed.
pub fn arguments() -> Vec<OsString> {
    let mut arguments: Vec<_> = env::args_os().collect();
    if let Some(first) = arguments.get_mut(1).filter(|first| *first == pasted::PROGRAM) {
        *first = "ingress".into();
    }
    let arguments = with_the_command_first(arguments);
    if arguments.get(1).is_none_or(|command| command != "check") {
        return arguments;
    }
    pasted::prepare(&arguments)
        .unwrap_or_else(|cause| Cli::command().error(ErrorKind::InvalidValue, cause).exit())
}

/// Moves the subcommand in front of any flags that choose a cluster. As with kubectl, users may
/// write `lodesman -n shop release status`, but clap accepts `-n` only after the subcommand.
fn with_the_command_first(mut arguments: Vec<OsString>) -> Vec<OsString> {
    const EARLY: [&str; 4] = ["-n", "--namespace", "--context", "--kubeconfig"];
    let cli = Cli::command();
    let (mut command, mut words, mut next) = (&cli, 1, 1);
    while let Some(word) = arguments.get(next).and_then(|word| word.to_str()) {
        if !command.has_subcommands() {
            break;
        } else if let Some(inner) = command.find_subcommand(word) {
            arguments[words..=next].rotate_right(1);
            (command, words, next) = (inner, words + 1, next + 1);
        } else if let Some(rest) = EARLY.iter().find_map(|flag| word.strip_prefix(flag)) {
            next += if rest.is_empty() { 2 } else { 1 };
        } else {
            break;
        }
    }
    arguments
}

impl Cli {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        match self.command {
            Command::Demo(command) => command.run(),
            Command::Ingress(command) => command.run(),
            Command::Scheduler(command) => command.run(),
            Command::Check(command) => command.run(),
            Command::Explain(command) => command.run(),
            Command::Simulate(command) => command.run(),
            Command::Profiles(command) => command.run(),
            Command::Release(command) => command.run(),
            Command::Completions(command) => command.run(),
        }
    }
}
