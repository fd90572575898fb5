//! Runs Gateway API's own conformance suite against Lodesman, on a real control plane.
//!
//! The suite is upstream's Go test, which `conformance/` imports unmodified. Lodesman is installed
//! by its chart. Its pods and the suite's backends are real programs, which testkit's stand-in
//! kubelet runs, and the suite reaches each Gateway through testkit's stand-in load balancer.

mod installation;
mod suite;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use lodesman_testkit::cluster::gateway_api::Channel;
use lodesman_testkit::cluster::{self, Cluster, Images, LoadBalancer, ProcessKubelet};
use lodesman_testkit::tools;

use crate::cargo;
use suite::{Selection, Suite};

#[derive(clap::Args)]
pub struct Conformance {
    #[command(flatten)]
    selection: Selection,
    /// Tests this program instead of building a release
    #[arg(long, value_name = "PATH")]
    binary: Option<PathBuf>,
    /// Tests the debug build that the other tests use, instead of building a release
    #[arg(long, conflicts_with = "binary")]
    dev: bool,
}

impl Conformance {
    /// Prints the results to stdout, and progress to stderr.
    pub fn run(self) -> anyhow::Result<()> {
        // The sandbox has no network. It runs these lines again, and finds all built and installed.
        let binary = match self.binary {
            Some(binary) => binary,
            None if self.dev => cargo::build_for_tests()?,
            None => cargo::build_release()?,
        };
        ensure!(binary.is_file(), "--binary: {} is not a file", binary.display());
        let folder = cargo::workspace().join("target/conformance");
        let suite = Suite::new(&folder, self.selection);
        let images = Images::from([
            ("lodesman", binary),
            ("echo-basic", suite.backend()),
            ("coredns", tools::COREDNS.path()?),
        ]);
        tools::NSENTER.path()?;
        if !cluster::is_inside() {
            clear(&folder).with_context(|| format!("cannot empty {}", folder.display()))?;
            suite.build()?;
        }
        cluster::isolate()?;

        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let outcome = runtime.block_on(test(&suite, images, &folder.join(POD_LOGS)));
        eprintln!("The report and the logs are in {}", folder.display());
        outcome
    }
}

const POD_LOGS: &str = "pods";

/// An earlier run's report must never pass for this one's.
fn clear(folder: &Path) -> std::io::Result<()> {
    if folder.exists() {
        fs::remove_dir_all(folder)?;
    }
    fs::create_dir_all(folder.join(POD_LOGS))
}

async fn test(suite: &Suite, images: Images, pod_logs: &Path) -> anyhow::Result<()> {
    eprintln!("Starting the cluster");
    let mut cluster = Cluster::start().await;
    // Some extended tests use fields that only the experimental CRDs have.
    let channel = if suite.is_core_only() { Channel::Standard } else { Channel::Experimental };
    cluster.install_gateway_channel(channel).await;
    cluster.start_controller_manager();
    cluster.start_scheduler();
    let kubelet = ProcessKubelet::start(&cluster, images, pod_logs.to_owned()).await;
    let _load_balancer = LoadBalancer::start(&cluster.api);

    eprintln!("Installing Lodesman");
    let class = installation::install(&cluster, &kubelet).await?;
    eprintln!("Running the suite");
    let mut faults = suite.run(&cluster, &class).await?;
    faults.extend(kubelet.faults());
    faults.extend(installation::faults(pod_logs)?);
    ensure!(faults.is_empty(), "the conformance run failed:\n  {}", faults.join("\n  "));
    Ok(())
}
