//! The counts and log lines that each worker collects. `request` adds to them, and `admin` and
//! `log_writer` read them. The error log's lines about causes are shaped and throttled here too.

mod config;
pub(crate) mod error_log;
pub(crate) mod histograms;
mod log_buffer;
pub(crate) mod outcome;
pub(crate) mod room;
mod runs;
pub(crate) mod series;
pub(crate) mod streams;
mod tallies;
mod throttle;

pub use config::MetricsConfig;
pub(crate) use error_log::printable;
pub(crate) use log_buffer::LogBuffer;
pub(crate) use runs::RunMonitor;
pub(crate) use series::SeriesSet;
pub(crate) use tallies::Tracked;
pub(crate) use throttle::Pace;
