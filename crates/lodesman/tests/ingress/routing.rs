//! Tests which route a request takes, and how manifests and settings change that.

mod aliases;
mod bans;
mod cases;
mod differential;
mod hosts_and_paths;
mod live_edits;
mod odd_bytes;
mod redirects;
mod settings;
mod snippets;
