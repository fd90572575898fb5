//! Accepts the flags of ingress-nginx that Lodesman does not honour, so that an existing
//! Deployment's arguments work unchanged. [`FLAGS`] lists them, and says which deserve a warning.

use clap::{Arg, ArgMatches, Args, Command, FromArgMatches};
use lodesman_compile::{Entry, FLAGS, GivenFlag, Support};

use super::compat::IgnoredFlags;

/// An empty table still accepts the flags of Kubernetes' logging library.
const LOGGING: IgnoredFlags = IgnoredFlags { switches: "", options: "" };

pub struct NginxFlags {
    pub given: Vec<GivenFlag>,
    logging: Vec<&'static str>,
}

impl NginxFlags {
    /// A message for each flag that asks for something which Lodesman lacks, with any advice.
    pub fn warnings(&self) -> impl Iterator<Item = (String, &'static str)> {
        let own = self.given.iter().filter_map(|flag| Some((flag.warning()?, flag.entry.reason)));
        own.chain(self.logging.iter().map(|name| {
            let message = format!("--{name} is not supported, and has no effect");
            (message, "The key `error-log-level` sets how much is logged.")
        }))
    }
}

fn not_honoured() -> impl Iterator<Item = (&'static str, &'static Entry)> {
    let entries = FLAGS.iter().filter(|entry| entry.support != Support::Honoured);
    entries.flat_map(|entry| entry.names().map(move |name| (name, entry)))
}

impl FromArgMatches for NginxFlags {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let given = not_honoured().filter_map(|(name, entry)| {
            Some(GivenFlag { name, entry, value: matches.get_one::<String>(name)?.clone() })
        });
        Ok(Self { given: given.collect(), logging: LOGGING.given(matches) })
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        *self = Self::from_arg_matches(matches)?;
        Ok(())
    }
}

impl Args for NginxFlags {
    fn augment_args(command: Command) -> Command {
        LOGGING.accept(command).args(not_honoured().map(|(name, entry)| {
            let flag = Arg::new(name).long(name).hide(true);
            match entry.is_switch {
                true => flag.num_args(0..=1).require_equals(true).default_missing_value("true"),
                false => flag.allow_negative_numbers(true),
            }
        }))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}
