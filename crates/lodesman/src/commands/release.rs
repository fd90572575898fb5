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
use lodesman_objects::{Kind, gateway::GROUP, parse_namespace};
use lodesman_release::{Document, Operator, Target};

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
  lodesman release run httproute/shop v2

A release is a new revision of a Deployment that has the annotation lodesman/canary, an Ingress
that lists two or more Services under one path, or a new Service in an HTTPRoute or a GRPCRoute.";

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

/// Parses `deploy/NAME`, in any of kubectl's spellings, or else an Ingress or a route.
fn parse_target(text: &str) -> Result<Target, &'static str> {
    let kinds = ["deploy/", "deployment/", "deployments/", "deployment.apps/", "deployments.apps/"];
    let target = match kinds.iter().find_map(|kind| text.strip_prefix(kind)) {
        Some(name) => is_name(name).then(|| Target::Deployment(name.into())),
        None => parse_document(text).ok().map(Target::Document),
    };
    target.ok_or("expected an Ingress's name, httproute/NAME, grpcroute/NAME or deploy/NAME; its namespace goes in -n")
}

fn is_name(text: &str) -> bool {
    !text.is_empty()
        && text.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'.'))
}

/// Parses an Ingress's name, or `KIND/NAME` in any of kubectl's spellings, into a document's label.
fn parse_document(text: &str) -> Result<String, &'static str> {
    let (kind, name) = text.split_once('/').unwrap_or(("ingress", text));
    let kind = kind.to_ascii_lowercase();
    let kind = match kind.split_once('.').unwrap_or((kind.as_str(), "")) {
        ("ingress" | "ingresses" | "ing", "" | "networking.k8s.io") => Some(Kind::Ingress),
        ("httproute" | "httproutes", "" | GROUP) => Some(Kind::HTTPRoute),
        ("grpcroute" | "grpcroutes", "" | GROUP) => Some(Kind::GRPCRoute),
        _ => None,
    };
    let label =
        kind.filter(|_| is_name(name)).map(|kind| Document::label_of(kind, name).to_string());
    label.ok_or(
        "expected an Ingress's name, httproute/NAME or grpcroute/NAME; its namespace goes in -n",
    )
}
