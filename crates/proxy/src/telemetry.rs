//! The counts and log lines that each worker collects. `request` adds to them, and `admin` and
//! `log_writer` read them. Nothing here does I/O.

pub(crate) mod histograms;
mod log_buffer;
mod runs;
pub(crate) mod series;
mod tallies;

pub(crate) use log_buffer::LogBuffer;
pub(crate) use runs::RunMonitor;
pub(crate) use series::SeriesSet;
pub(crate) use tallies::Tracked;
