//! Configuration, profiles, plugins, cache and queue: events in, actions out.

pub mod plan;
