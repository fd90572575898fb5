//! The flags that say where objects come from: the files given with `-f`, or else a cluster.

use std::path::PathBuf;

use clap::{Args, ValueHint};
use lodesman_cluster::Connection;
use lodesman_files::Files;
use lodesman_objects::{Kind, ReadOptions, parse_namespace};

use super::compat::{CompatArg, Optional};

#[derive(Args, Default)]
#[command(next_help_heading = "Objects")]
pub struct SourceFlags {
    /// A manifest, a folder of manifests, or - for standard input; may be repeated [default: the cluster]
    #[arg(short = 'f', long = "filename", value_name = "PATH", value_hint = ValueHint::AnyPath)]
    #[arg(conflicts_with_all = ["kubeconfig", "context"])]
    pub paths: Vec<PathBuf>,

    /// In files, the namespace of objects that name none; in a cluster, the only one to read
    #[arg(short, long, value_parser = parse_namespace)]
    pub namespace: Option<String>,

    #[command(flatten)]
    pub cluster: ClusterFlags,
}

#[derive(Args, Default)]
pub struct ClusterFlags {
    /// The kubeconfig [default: KUBECONFIG, ~/.kube/config, then the pod's ServiceAccount]
    #[arg(long, optional = "PATH", value_hint = ValueHint::FilePath)]
    kubeconfig: Optional<PathBuf>,

    /// The kubeconfig's context to use
    #[arg(long, optional = "NAME")]
    context: Optional<String>,
}

impl SourceFlags {
    /// The files that `-f` names, or `None` if the cluster is to be read.
    pub fn files(&self, kinds: &[Kind]) -> Option<Files> {
        let namespace = self.namespace.as_deref().unwrap_or("default").into();
        let options = ReadOptions { namespace, kinds: kinds.into() };
        (!self.paths.is_empty()).then(|| Files::new(self.paths.clone(), options))
    }
}

impl ClusterFlags {
    pub fn connection(&self) -> Connection {
        Connection { kubeconfig: self.kubeconfig.get(), context: self.context.get() }
    }
}
