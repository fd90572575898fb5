//! What many canaries at once cost the release controller, and how soon it stops a failing one.
//!
//! One proxy and one controller run on a real control plane. The images of several Deployments
//! change at the same moment, under steady traffic, and some of the new images fail every request.

mod estate;
mod report;
mod traffic;

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::ensure;
use clap::value_parser;
use lodesman_testkit::cluster::{self, Cluster, ReleaseController};
use lodesman_testkit::{IngressClass, Lodesman, Process, tools};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::sleep;

use super::machine;
use report::{Measurement, OUTCOMES};
use traffic::{PACE, Traffic};

#[derive(clap::Args)]
pub struct Options {
    /// Measures this program instead of building a release
    #[arg(long, value_name = "PATH")]
    binary: Option<PathBuf>,
    /// How many Deployments are annotated; those that get no release have 0 replicas
    #[arg(long, default_value_t = 1000, value_parser = value_parser!(u32).range(1..=10_000))]
    deployments: u32,
    /// How many of them get a new image at once
    #[arg(long, default_value_t = 50, value_parser = value_parser!(u32).range(1..=200))]
    releases: u32,
    /// Changes the images while a newly installed controller is still meeting the Deployments
    #[arg(long)]
    cold: bool,
}

/// A run stops waiting after this long, so that it ends within three minutes.
const TIME_LIMIT: Duration = Duration::from_secs(170);

/// How long traffic goes on after the last verdict, to catch a version that is still served.
const AFTERMATH: Duration = Duration::from_secs(5);

pub async fn run(options: Options) -> anyhow::Result<()> {
    let Options { binary, deployments, releases, cold: is_cold } = options;
    ensure!(releases <= deployments, "--releases must not exceed --deployments");
    // The sandbox has no network. It runs these lines again, and finds all built and installed.
    let binary = binary.map_or_else(crate::cargo::build_release, Ok)?;
    cluster::isolate()?;
    machine::raise_descriptor_limit()?;
    let deadline = Instant::now() + TIME_LIMIT;

    eprintln!("Starting the cluster, with {deployments} Deployments");
    let mut cluster = Cluster::start().await;
    let _controller_manager = start_controller_manager(&cluster)?;
    cluster.api.apply(&IngressClass::NGINX).await;
    estate::create(&cluster.api, deployments, releases).await;
    let has_settled = wait_until(deadline, async || estate::has_settled(&cluster.api).await).await;
    ensure!(
        has_settled,
        "kube-controller-manager did not handle {deployments} Deployments in time"
    );
    cluster.start_kubelet().await;

    eprintln!("Starting the proxy and the controller");
    let proxy = cluster.lodesman(&binary).argument("--update-status=false").start().await;
    let started = Instant::now();
    let controller = ReleaseController::start(&cluster, &binary, &[proxy.healthz_address()]).await;
    let is_served = wait_until(deadline, async || serves_all(&proxy, releases).await).await;
    ensure!(is_served, "the first revisions were not all served in time");
    let states = "/api/v1/namespaces/default/configmaps?labelSelector=lodesman/canary-of";
    let has_states = async || cluster.api.list(states).await.len() == deployments as usize;
    let is_known = is_cold || wait_until(deadline, has_states).await;
    ensure!(is_known, "the controller did not store every Deployment's state in time");
    eprintln!("The controller has run for {:.0?}", started.elapsed());

    eprintln!("Changing {releases} images");
    let before = controller.metrics().await;
    let traffic = release_all(&cluster, &proxy, &controller, releases, deadline).await?;
    let (after, peak_memory) = (controller.metrics().await, controller.process.peak_memory());
    let measurement = Measurement { deployments, traffic, before, after, peak_memory };
    println!("{}.\n\n{}", machine::description()?, measurement.markdown());
    measurement.check()
}

/// At its default of 20 requests a second, it would need minutes for a thousand Deployments.
fn start_controller_manager(cluster: &Cluster) -> anyhow::Result<Process> {
    let mut command = tools::KUBE_CONTROLLER_MANAGER.command()?;
    command
        .args(["--leader-elect=false", "--secure-port=0"])
        .args(["--kube-api-qps=1000", "--kube-api-burst=1000"])
        .arg("--controllers=deployment,replicaset,endpointslice");
    Ok(Process::spawn(command.arg("--kubeconfig").arg(cluster.kubeconfig())))
}

async fn serves_all(proxy: &Lodesman, releases: u32) -> bool {
    for index in 0..releases {
        if proxy.send(&estate::request(index)).await.status != 200 {
            return false;
        }
    }
    true
}

/// Changes the images under load, and returns each Deployment's traffic, in order.
async fn release_all(
    cluster: &Cluster,
    proxy: &Lodesman,
    controller: &ReleaseController,
    releases: u32,
    deadline: Instant,
) -> anyhow::Result<Vec<Traffic>> {
    let (running, receiver) = watch::channel(());
    let send = |index| {
        let (request, delay) = (estate::request(index), PACE * index / releases);
        tokio::spawn(traffic::send(proxy.http_address(), request, delay, receiver.clone()))
    };
    let senders: Vec<_> = (0..releases).map(send).collect();
    let changes = (0..releases).map(|index| estate::change_image(cluster.api.clone(), index));
    changes.collect::<JoinSet<()>>().join_all().await;

    // If time runs out, the report shows the figures so far and says which verdicts are missing.
    let have_ended = async || controller.metrics().await.sum(OUTCOMES, &[]) >= f64::from(releases);
    wait_until(deadline, have_ended).await;
    sleep(AFTERMATH).await;
    drop(running);
    let mut traffic = Vec::new();
    for sender in senders {
        traffic.push(sender.await?);
    }
    Ok(traffic)
}

/// Returns false at the deadline. It asks seldom, since asking takes time from what is measured.
async fn wait_until(deadline: Instant, mut condition: impl AsyncFnMut() -> bool) -> bool {
    while !condition().await {
        if Instant::now() >= deadline {
            return false;
        }
        sleep(Duration::from_secs(2)).await;
    }
    true
}
