//! Reads a KubeSchedulerConfiguration of any version into the scheduler's [`Plan`].
//!
//! A profile passes through three forms. `written` has it as the user wrote it. `merge` applies
//! that to the default plugins of the file's version, which gives a [`Profile`]. `convert` maps the
//! plugins of old versions to today's, which gives a [`crate::plan::ProfilePlan`].

mod arguments;
mod catalog;
mod convert;
mod emit;
mod extenders;
mod merge;
mod newer;
mod old_scorers;
mod plugin_lists;
mod profile;
mod provider;
mod settings;
mod upgrade;
mod written;

use lodesman_objects::{
    Name, Report, Severity,
    yaml::{SyntaxError, Tree},
};

use crate::{
    config_file::{DEFAULT_SCHEDULER, Location, Source, Version},
    plan::Plan,
};
pub use arguments::PluginArguments;
pub use catalog::Plugin;
pub use merge::{Member, Provenance};
pub use profile::Profile;
pub use provider::Provider;
pub use settings::{Client, LeaderElection};
pub use upgrade::Upgrade;

/// A valid configuration, with every default filled in.
#[derive(Clone, Debug)]
pub struct Config {
    pub plan: Plan,
    pub client: Client,
    pub leader_election: LeaderElection,
    /// The profiles as `lodesman profiles` shows them, in the same order as those of `plan`.
    pub profiles: Vec<Profile>,
    /// The algorithm provider that supplied an old version's default plugins. `None` for v1.
    pub provider: Option<Provider>,
    version: Version,
    written: written::Configuration,
}

impl Config {
    /// Returns the configuration and all problems found, or no configuration if one of them is an
    /// error. `provider` is the value of `--algorithm-provider`.
    pub fn read(
        file: &Name,
        bytes: &[u8],
        provider: Option<Provider>,
    ) -> (Option<Self>, Vec<Report>) {
        let tree = match Tree::parse(bytes) {
            Ok(tree) => tree,
            Err(SyntaxError { message, help, text, offset }) => {
                let mut report = Report::about_file(Severity::Error, file.clone(), message);
                report.help = help.map(Into::into);
                return (None, vec![report.at(&text, offset..offset)]);
            }
        };
        let source = Source::new(file, &tree);
        let config = source.root().and_then(|at| {
            let version = Version::read(&at)?;
            let written = written::Configuration::read(&at, version)?;
            let provider = Provider::choose(&at, version, &written, provider);
            Some(Self::build(&at, version, written, provider))
        });
        (config.filter(|_| source.errors() == 0), source.into_reports())
    }

    /// The configuration for `--algorithm-provider` without a file: the defaults of Kubernetes
    /// 1.20.
    pub fn of_provider(provider: Provider) -> Self {
        Self::build(&Location::nowhere(), Version::V1Beta1, Default::default(), Some(provider))
    }

    /// The version whose rules were applied, such as `v1alpha2`.
    pub fn version(&self) -> &'static str {
        self.version.name()
    }

    /// Whether a profile is named `default-scheduler`, and so takes the pods that name no
    /// scheduler.
    pub fn has_default_scheduler(&self) -> bool {
        self.profiles.iter().any(|profile| &*profile.name == DEFAULT_SCHEDULER)
    }

    /// Goes on after an error, so that all problems are reported at once. The result then holds
    /// placeholders, and must not be used.
    fn build(
        at: &Location,
        version: Version,
        written: written::Configuration,
        provider: Option<Provider>,
    ) -> Self {
        let (profiles, mut plans) = profile::build_all(at, version, &written, provider);
        let extenders = extenders::build_all(at, version, &written.extenders, &mut plans);
        let (initial_backoff, max_backoff) = settings::backoff(at, &written);
        settings::check_rest(at, version, &written);
        Self {
            plan: Plan { profiles: plans, extenders, initial_backoff, max_backoff },
            client: Client::new(&at.field("clientConnection"), &written.client_connection),
            leader_election: LeaderElection::new(at, version, &written.leader_election, &profiles),
            profiles,
            provider,
            version,
            written,
        }
    }
}

/// The configuration that kube-scheduler 1.34 has when it is given no file.
impl Default for Config {
    fn default() -> Self {
        Self::build(&Location::nowhere(), Version::V1, Default::default(), None)
    }
}
