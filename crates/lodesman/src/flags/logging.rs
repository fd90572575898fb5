//! The flag that chooses the form of a server's log.

use clap::{Args, ValueEnum};

#[derive(Args)]
pub struct LogFlags {
    /// The form of each line of the log
    // kube-scheduler has this flag under the other name.
    #[arg(long, value_name = "FORMAT", default_value = "text", alias = "logging-format")]
    log_format: LogFormat,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum LogFormat {
    Text,
    Json,
}

impl LogFlags {
    /// Call it before anything is logged.
    pub fn apply(&self) {
        if self.log_format == LogFormat::Json {
            lodesman_logging::use_json();
        }
    }
}
