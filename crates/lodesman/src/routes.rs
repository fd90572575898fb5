//! Objects to a route table: the one path that `ingress`, `check`, `explain` and `demo` take.

use std::sync::Arc;

use clap::{Args, builder::NonEmptyStringValueParser};
use lodesman_objects::{Files, Key, Kind, Relist, Report, Watcher};
use lodesman_routing::{Options, RouteTable, Router};

use crate::source::SourceFlags;

#[derive(Args)]
#[command(next_help_heading = "Routing")]
pub struct RoutingFlags {
    /// The ConfigMap that holds the controller's settings
    #[arg(long, value_name = "NAMESPACE/NAME")]
    configmap: Option<Key>,

    /// The class of the Ingresses to serve
    #[arg(long, value_name = "NAME", default_value_t = Options::default().ingress_class)]
    ingress_class: String,

    /// The spec.controller of the IngressClasses to serve
    #[arg(long, value_name = "NAME", default_value_t = Options::default().controller_class)]
    pub controller_class: String,

    /// What stands before the slash in annotations' names
    #[arg(long, value_name = "PREFIX", default_value_t = Options::default().annotations_prefix)]
    #[arg(value_parser = NonEmptyStringValueParser::new())]
    annotations_prefix: String,

    /// The TLS Secret for hosts that have none [default: a generated certificate]
    #[arg(long, value_name = "NAMESPACE/NAME")]
    default_ssl_certificate: Option<Key>,

    /// The Service for requests that no Ingress takes [default: answer 404]
    #[arg(long, value_name = "NAMESPACE/NAME")]
    default_backend_service: Option<Key>,

    #[command(flatten)]
    source: SourceFlags,
}

impl RoutingFlags {
    pub fn open(self) -> Routes {
        let options = Options {
            configmap: self.configmap,
            ingress_class: self.ingress_class,
            controller_class: self.controller_class,
            annotations_prefix: self.annotations_prefix,
            default_ssl_certificate: self.default_ssl_certificate,
            default_backend_service: self.default_backend_service,
            ..Options::default()
        };
        Routes::new(self.source, options)
    }
}

pub struct Routes {
    files: Files,
    router: Router,
}

pub struct Refresh {
    /// How many objects were added, changed or removed.
    pub changes: usize,
    /// What was not wrong at the last refresh, by file and line.
    pub reports: Vec<Report>,
    /// A file cannot be read or parsed.
    pub failed: bool,
}

impl Routes {
    pub fn new(source: SourceFlags, options: Options) -> Self {
        let router = Router::new(Options { from_files: true, ..options });
        Self { files: source.open(Kind::ROUTING), router }
    }

    pub fn refresh(&mut self) -> Refresh {
        let Relist { changes, mut reports, failed } = self.files.relist();
        let count = changes.len();
        let diagnostics = self.router.apply(changes);
        reports.extend(diagnostics.into_iter().map(|diagnostic| self.files.locate(diagnostic)));
        reports.sort_by_key(|report| (report.file.clone(), report.position));
        Refresh { changes: count, reports, failed }
    }

    pub fn table(&self) -> Arc<RouteTable> {
        self.router.table()
    }

    pub fn watcher(&self) -> Watcher {
        self.files.watcher()
    }
}
