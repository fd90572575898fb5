//! The flags that choose the scheduler's configuration, and the loading of its file. `scheduler`,
//! `profiles`, `simulate` and `explain pod` share them.

use std::{
    fs::File,
    io::Read,
    path::{Path, PathBuf},
};

use anyhow::{Context, ensure};
use clap::Args;
use lodesman_objects::{Name, Report};
use lodesman_scheduler::config::{Config, Provider};

use crate::output;

/// Far larger than any real configuration. It stops an endless read from a path such as /dev/zero.
const SIZE_LIMIT: u64 = 4 << 20;

#[derive(Args)]
pub struct ConfigFlags {
    /// A KubeSchedulerConfiguration, from v1alpha1 to v1 [default: kube-scheduler 1.34's profile]
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,

    /// DefaultProvider or ClusterAutoscalerProvider: the default plugins of Kubernetes 1.20, alone
    /// or under a v1beta1 file
    #[arg(long, value_name = "NAME")]
    algorithm_provider: Option<Provider>,
}

impl ConfigFlags {
    /// Loads the configuration, and prints its errors and warnings on stderr.
    pub fn load(&self) -> anyhow::Result<Config> {
        let Some(path) = &self.config else {
            return Ok(self.algorithm_provider.map_or_else(Config::default, Config::of_provider));
        };
        self.load_from(path)
    }

    pub fn load_from(&self, path: &Path) -> anyhow::Result<Config> {
        let bytes = read(path).with_context(|| format!("cannot read {}", path.display()))?;
        let (config, reports) = self.parse(path, &bytes);
        output::show(&reports);
        config
    }

    pub fn parse(&self, path: &Path, bytes: &[u8]) -> (anyhow::Result<Config>, Vec<Report>) {
        let file = Name::from(path.to_string_lossy());
        let (config, reports) = Config::read(&file, bytes, self.algorithm_provider);
        (config.with_context(|| format!("{file} is not a valid scheduler configuration")), reports)
    }
}

pub fn read(path: &Path) -> anyhow::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if path == Path::new("-") {
        std::io::stdin().take(SIZE_LIMIT + 1).read_to_end(&mut bytes)?;
    } else {
        File::open(path)?.take(SIZE_LIMIT + 1).read_to_end(&mut bytes)?;
    }
    ensure!(bytes.len() as u64 <= SIZE_LIMIT, "it is larger than {} MiB", SIZE_LIMIT >> 20);
    Ok(bytes)
}
