//! Where objects come from.

use std::path::PathBuf;

use clap::{Args, ValueHint};
use lodesman_objects::{Files, Kind, ReadOptions, parse_namespace};

#[derive(Args)]
#[command(next_help_heading = "Objects")]
pub struct SourceFlags {
    /// A manifest, a folder of manifests, or - for standard input; may be repeated
    #[arg(short = 'f', long = "filename", value_name = "PATH", required = true)]
    #[arg(value_hint = ValueHint::AnyPath)]
    pub paths: Vec<PathBuf>,

    /// The namespace of objects that name none
    #[arg(short, long, default_value = "default", value_parser = parse_namespace)]
    pub namespace: String,
}

impl SourceFlags {
    pub fn open(self, kinds: &[Kind]) -> Files {
        Files::new(
            self.paths,
            ReadOptions { namespace: self.namespace.into(), kinds: kinds.into() },
        )
    }
}
