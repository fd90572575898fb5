//! From a KubeSchedulerConfiguration, of any version, to the scheduler's [`Plan`].
//!
//! A profile passes through three forms: as the user wrote it (`written`), merged with its
//! version's defaults ([`Profile`]), and in today's plugins ([`crate::plan::ProfilePlan`]).

mod arguments;
mod catalog;
mod convert;
mod emit;
mod extenders;
mod merge;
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

#[derive(Clone, Debug)]
pub struct Config {
    pub plan: Plan,
    pub client: Client,
    pub leader_election: LeaderElection,
    /// In the order of the plan's.
    pub profiles: Vec<Profile>,
    /// Where an old version's default plugins came from.
    pub provider: Option<Provider>,
    version: Version,
    written: written::Configuration,
}

impl Config {
    /// There is no configuration if a report is an error. `provider` is `--algorithm-provider`.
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

    /// What `--algorithm-provider` means without a file: 1.20's defaults.
    pub fn of_provider(provider: Provider) -> Self {
        Self::build(&Location::nowhere(), Version::V1Beta1, Default::default(), Some(provider))
    }

    /// The version whose rules were applied, such as `v1alpha2`.
    pub fn version(&self) -> &'static str {
        self.version.name()
    }

    /// Whether it takes the pods that name no scheduler.
    pub fn has_default_scheduler(&self) -> bool {
        self.profiles.iter().any(|profile| &*profile.name == DEFAULT_SCHEDULER)
    }

    /// After an error the result holds placeholders.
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

/// kube-scheduler 1.34 without a file.
impl Default for Config {
    fn default() -> Self {
        Self::build(&Location::nowhere(), Version::V1, Default::default(), None)
    }
}
