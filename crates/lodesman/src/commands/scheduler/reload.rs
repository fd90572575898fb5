//! Reloads the scheduler's configuration when its file changes. An invalid file is logged, and the
//! last good configuration stays in force.

use std::{
    path::{Path, PathBuf},
    thread,
};

use anyhow::{Context, anyhow, ensure};
use lodesman_cluster::scheduler::Setup;
use lodesman_files::Watcher;
use lodesman_logging::log_report;
use lodesman_scheduler::config::Config;
use tokio::sync::{mpsc, watch};

use super::Scheduler;
use crate::flags::scheduler_config::read;

/// Delivers the file's content each time that it may have changed.
pub struct ConfigWatcher {
    path: PathBuf,
    contents: mpsc::Receiver<Result<Vec<u8>, String>>,
}

impl ConfigWatcher {
    /// Starts watching. Call it before the file is first read, so that no edit is missed. Returns
    /// `None` for a pipe or standard input, which can't be read again.
    pub fn watch(path: &Path) -> anyhow::Result<Option<Self>> {
        if path == Path::new("-") || !path.is_file() {
            return Ok(None);
        }
        let (mut watcher, watched) = (Watcher::new(vec![path.into()]), path.to_owned());
        let (sender, contents) = mpsc::channel(1);
        let follow = move || {
            loop {
                watcher.wait();
                if sender.blocking_send(read(&watched).map_err(|it| it.to_string())).is_err() {
                    return;
                }
            }
        };
        let thread = thread::Builder::new().name("configuration".into());
        thread.spawn(follow).context("cannot start a thread")?;
        Ok(Some(Self { path: path.into(), contents }))
    }

    /// Sends each new valid configuration to `setups`. `first` is the configuration that the
    /// process started with.
    pub async fn follow(
        mut self,
        flags: &Scheduler,
        first: &Config,
        setups: &watch::Sender<Setup>,
    ) {
        let file = self.path.display().to_string();
        while let Some(contents) = self.contents.recv().await {
            let loaded = contents.map_err(|cause| anyhow!("cannot read {file}: {cause}")).and_then(
                |bytes| {
                    let (config, reports) = flags.config.parse(&self.path, &bytes);
                    reports.iter().for_each(log_report);
                    let config = config?;
                    refuse_to_compete(flags, first, &config)?;
                    let setup = Setup::new(config.plan.clone()).map_err(|cause| anyhow!(cause))?;
                    Ok((config, setup))
                },
            );
            match loaded {
                Ok((config, setup)) => {
                    warn_of_fixed_settings(flags, first, &config);
                    let profiles: Vec<_> = config.profiles.iter().map(|it| &it.name).collect();
                    setups.send_replace(setup);
                    tracing::info!("reloaded {file}; scheduling for {profiles:?}");
                }
                Err(error) => {
                    let cause = lodesman_objects::printable(&error.to_string()).into_owned();
                    tracing::error!("{cause}; the last good configuration stays in force");
                }
            }
        }
    }
}

/// Refuses a reload that adds the profile `default-scheduler` under another Lease, as happens when
/// a file loses its `profiles`. This process would start placing the same pods as kube-scheduler,
/// without holding kube-scheduler's Lease.
fn refuse_to_compete(flags: &Scheduler, first: &Config, config: &Config) -> anyhow::Result<()> {
    let lease = |it: &Config| Some(flags.election.over(it.leader_election.clone()).ok()??.lease);
    ensure!(
        first.has_default_scheduler()
            || !config.has_default_scheduler()
            || lease(first) == lease(config),
        "the profile default-scheduler comes with another Lease, so it needs a restart"
    );
    Ok(())
}

/// Warns of changes that need a restart. The Lease is one of them, because replicas reload at
/// different moments, and two could lead at once under different Leases.
fn warn_of_fixed_settings(flags: &Scheduler, first: &Config, config: &Config) {
    let election = |config: &Config| {
        let election = flags.election.over(config.leader_election.clone()).ok()?;
        Some(election.map(|it| (it.lease, it.duration, it.renew_deadline, it.retry_period)))
    };
    if election(first) != election(config) {
        tracing::warn!("the Lease and leaderElection stay as they were until a restart");
    }
    if first.client != config.client {
        tracing::warn!("clientConnection stays as it was until a restart");
    }
}
