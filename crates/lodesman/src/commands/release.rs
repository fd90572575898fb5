//! `lodesman release`: its subcommands, and the flags with which they find the cluster and the
//! proxy's replicas. The release logic is in the `release` crate.

mod change;
mod controller;
mod deployment;
mod follow;
mod narrator;
pub(super) mod progress;
mod report;
mod run;
mod status;
pub(super) mod ui;

use std::{process::ExitCode, time::Duration};

use anyhow::anyhow;
use clap::{Args, Subcommand};
use lodesman_cluster::release::{ClusterSite, Replicas};
use lodesman_compile::Options;
use lodesman_objects::parse_namespace;
use lodesman_release::{Operator, Target};

use crate::{
    flags::{ClusterFlags, compat},
    runtime,
};

pub const EXAMPLES: &str = "\
Examples:
  lodesman release status deploy/shop --wait
  lodesman release promote deploy/shop
  lodesman release status shop --watch
  lodesman release shift shop v2=10
  lodesman release run shop v2 --steps 5,25,50,100 --interval 1m
  lodesman release rollback shop

A release is a new revision of a Deployment that has the annotation lodesman/canary, or an Ingress
that lists two or more Services under one path.";

#[derive(Subcommand)]
pub enum Release {
    Status(status::Status),
    Shift(change::Shift),
    Promote(change::Promote),
    Rollback(change::Rollback),
    Retry(change::Retry),
    Run(run::Run),
    Ui(Box<ui::Ui>),
    Controller(Box<controller::Controller>),
    OpenGates(controller::OpenGates),
}

#[derive(Args)]
#[command(next_help_heading = "Cluster")]
struct SiteFlags {
    /// The release's namespace [default: the kubeconfig context's]
    #[arg(short, long, value_parser = parse_namespace)]
    namespace: Option<String>,

    #[command(flatten)]
    cluster: ClusterFlags,

    /// The prefix of annotation names: the part before the slash
    #[arg(long, value_name = "PREFIX", default_value_t = Options::default().annotations_prefix)]
    annotations_prefix: String,

    #[command(flatten)]
    replicas: ReplicaFlags,
}

#[derive(Args)]
struct ReplicaFlags {
    /// A proxy replica's healthz address; may be repeated [default: the pods with the chart's
    /// labels]
    #[arg(long = "replica", value_name = "HOST:PORT", value_parser = parse_address)]
    addresses: Vec<String>,

    /// The namespace in which to look for the proxy's pods and the releases' state [default: all]
    #[arg(long, value_name = "NAME", value_parser = parse_namespace, conflicts_with = "addresses")]
    controller_namespace: Option<String>,
}

/// The flags of every subcommand that changes a release.
#[derive(Args)]
struct WriteFlags {
    /// Show the change, and write nothing
    #[arg(long)]
    dry_run: bool,

    /// Continue even if a Service has too few ready endpoints, or its rollout is not finished
    #[arg(long)]
    force: bool,

    /// How long the replicas may take to apply a change
    #[arg(long, value_name = "TIME", default_value = "15s", value_parser = compat::duration)]
    timeout: Duration,

    #[command(flatten)]
    site: SiteFlags,
}

impl Release {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        runtime::block_on(async {
            match self {
                Self::Status(command) => command.run().await,
                Self::Shift(command) => command.run().await,
                Self::Promote(command) => command.run().await,
                Self::Rollback(command) => command.run().await,
                Self::Retry(command) => command.run().await,
                Self::Run(command) => command.run().await,
                Self::Ui(command) => command.run().await,
                Self::Controller(command) => command.run().await,
                Self::OpenGates(command) => command.run().await,
            }
        })
    }
}

impl SiteFlags {
    async fn open(&self) -> anyhow::Result<ClusterSite> {
        self.replicas.site(&self.cluster, self.namespace.clone(), &self.annotations_prefix).await
    }
}

impl ReplicaFlags {
    async fn site(
        &self,
        flags: &ClusterFlags,
        namespace: Option<String>,
        prefix: &str,
    ) -> anyhow::Result<ClusterSite> {
        let cluster = connect(flags).await?;
        let replicas = match self.addresses.is_empty() {
            true => Replicas::Labelled(self.controller_namespace.clone()),
            false => Replicas::Named(self.addresses.clone()),
        };
        let namespace = namespace.unwrap_or_else(|| cluster.namespace.clone());
        Ok(ClusterSite { cluster, namespace, prefix: prefix.into(), replicas })
    }
}

impl WriteFlags {
    fn operator<'a>(&self, site: &'a ClusterSite, ingress: &'a str) -> Operator<'a, ClusterSite> {
        Operator { site, ingress, is_forced: self.force, patience: self.timeout }
    }
}

/// These commands take no `-f`, so the error for a missing cluster must not suggest it.
async fn connect(flags: &ClusterFlags) -> anyhow::Result<lodesman_cluster::Cluster> {
    flags.connection().open().await.map_err(|error| match error {
        lodesman_cluster::ConnectError::NoCluster => {
            anyhow!("there is no cluster to use: give --kubeconfig, or set KUBECONFIG")
        }
        other => other.into(),
    })
}

fn parse_address(text: &str) -> Result<String, &'static str> {
    let authority = text
        .parse::<http::uri::Authority>()
        .ok()
        .filter(|it| it.port().is_some() && !it.host().is_empty());
    authority.map(|_| text.into()).ok_or("expected HOST:PORT, such as 127.0.0.1:10254")
}

/// Parses `deploy/NAME`, in any of kubectl's spellings, or else an Ingress's name.
fn parse_target(text: &str) -> Result<Target, &'static str> {
    let kinds = ["deploy/", "deployment/", "deployments/", "deployment.apps/", "deployments.apps/"];
    let target = match kinds.iter().find_map(|kind| text.strip_prefix(kind)) {
        Some(name) => is_name(name).then(|| Target::Deployment(name.into())),
        None => parse_ingress(text).ok().map(Target::Ingress),
    };
    target.ok_or("expected an Ingress's name or deploy/NAME; its namespace goes in -n")
}

fn is_name(text: &str) -> bool {
    !text.is_empty()
        && text.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'.'))
}

/// Parses an Ingress's name. Like kubectl, it also accepts `ingress/NAME`.
fn parse_ingress(text: &str) -> Result<String, &'static str> {
    let kinds = ["ingress/", "ingresses/", "ing/", "ingress.networking.k8s.io/"];
    let name = kinds.iter().find_map(|kind| text.strip_prefix(kind)).unwrap_or(text);
    is_name(name).then(|| name.into()).ok_or("expected an Ingress's name; its namespace goes in -n")
}
