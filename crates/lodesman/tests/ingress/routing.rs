//! Tests which route a request takes, and how manifests and settings change that.

mod aliases;
mod bans;
mod cases;
mod differential;
mod directives;
mod hosts_and_paths;
mod http_snippet;
mod keys_like_nginx;
mod live_edits;
mod odd_bytes;
mod redirects;
mod settings;
mod snippets;
