//! What is kept of each request: a line in the access log, and metrics.

mod access_log;
mod expose;
pub(crate) mod facts;
mod family;
mod histograms;
mod log_writer;
mod record;
mod scrape;
mod series;
pub(crate) mod tallies;
mod watchers;

pub(crate) use log_writer::{LogBuffer, LogWriter};
pub(crate) use record::{Attempt, Record, may_complain};
pub(crate) use scrape::Scrape;
pub(crate) use series::SeriesSet;
pub(crate) use watchers::Watchers;
