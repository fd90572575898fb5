//! Accepts flags in the forms that ingress-nginx and kube-scheduler take, such as `--flag=false`
//! and an empty `--flag=`. That lets the arguments of an existing Deployment start Lodesman
//! unchanged.

use std::str::FromStr;

use clap::{Arg, ArgAction, ArgMatches, Command, builder::BoolishValueParser};
pub use lodesman_objects::parse_duration as duration;

/// Flags of the upstream program that are accepted with a warning, and have no effect.
pub struct IgnoredFlags {
    /// The names of the flags that need no value, separated by white space.
    pub switches: &'static str,
    /// The names of the flags that take a value.
    pub options: &'static str,
}

/// The flags of klog, the logging library of every Kubernetes component.
const LOGGING: IgnoredFlags = IgnoredFlags {
    switches: "add_dir_header alsologtostderr legacy_stderr_threshold_behavior logtostderr
        one_output skip_headers skip_log_headers",
    options: "v alsologtostderrthreshold log_backtrace_at log_dir log_file log_file_max_size
        stderrthreshold vmodule",
};

/// An option for which an empty value means "not set". Helm templates often produce `--flag=`.
#[derive(Clone, Debug)]
pub struct Optional<T>(Option<T>);

impl<T> Default for Optional<T> {
    fn default() -> Self {
        Self(None)
    }
}

impl<T: Clone> Optional<T> {
    pub fn get(&self) -> Option<T> {
        self.0.clone()
    }
}

impl<T: FromStr> FromStr for Optional<T> {
    type Err = T::Err;

    fn from_str(text: &str) -> Result<Self, T::Err> {
        (!text.is_empty()).then(|| text.parse()).transpose().map(Self)
    }
}

/// Extra settings for clap's `#[arg(...)]` attribute.
pub trait CompatArg {
    /// `--flag`, `--flag=true` or `--flag=false`.
    fn switch(self, default: bool) -> Self;
    /// Sets up a flag whose field is an [`Optional`].
    fn optional(self, value_name: &'static str) -> Self;
}

impl CompatArg for Arg {
    fn switch(self, default: bool) -> Self {
        self.action(ArgAction::Set)
            .value_parser(BoolishValueParser::new())
            .value_name("BOOL")
            .num_args(0..=1)
            .require_equals(true)
            .required(false)
            .default_missing_value("true")
            .default_value(if default { "true" } else { "false" })
            .hide_possible_values(true)
    }

    fn optional(self, value_name: &'static str) -> Self {
        self.value_name(value_name).required(false).default_value("").hide_default_value(true)
    }
}

impl IgnoredFlags {
    pub fn accept(&self, command: Command) -> Command {
        let flag = |name| Arg::new(name).long(name).hide(true).short((name == "v").then_some('v'));
        let switches =
            [self.switches, LOGGING.switches].into_iter().flat_map(str::split_whitespace);
        let options = [self.options, LOGGING.options].into_iter().flat_map(str::split_whitespace);
        command
            .args(switches.map(|name| flag(name).num_args(0..=1).require_equals(true)))
            .args(options.map(|name| flag(name).allow_negative_numbers(true)))
    }

    pub fn given(&self, matches: &ArgMatches) -> Vec<&'static str> {
        let all = [self.switches, self.options, LOGGING.switches, LOGGING.options];
        all.into_iter()
            .flat_map(str::split_whitespace)
            .filter(|name| matches.contains_id(name))
            .collect()
    }
}

/// Declares a type for `#[command(flatten)]` that accepts the flags in an [`IgnoredFlags`] table.
/// Its `warn` method logs those that were given.
macro_rules! ignored_flags {
    ($name:ident, $table:expr) => {
        pub struct $name(Vec<&'static str>);

        impl $name {
            pub fn warn(&self) {
                for flag in &self.0 {
                    tracing::warn!("--{flag} is not supported, and has no effect");
                }
            }
        }

        impl clap::FromArgMatches for $name {
            fn from_arg_matches(matches: &clap::ArgMatches) -> Result<Self, clap::Error> {
                Ok(Self($table.given(matches)))
            }

            fn update_from_arg_matches(
                &mut self,
                matches: &clap::ArgMatches,
            ) -> Result<(), clap::Error> {
                self.0 = $table.given(matches);
                Ok(())
            }
        }

        impl clap::Args for $name {
            fn augment_args(command: clap::Command) -> clap::Command {
                $table.accept(command)
            }

            fn augment_args_for_update(command: clap::Command) -> clap::Command {
                $table.accept(command)
            }
        }
    };
}
pub(crate) use ignored_flags;
