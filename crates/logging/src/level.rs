//! Decides which events are logged. The level of the proxy's own events can change while it runs.

use std::sync::OnceLock;

use tracing::Level;
use tracing_subscriber::{Registry, filter::Targets, reload};

/// The handle that replaces the filter, and the level that the command started with.
static FILTER: OnceLock<(reload::Handle<Targets, Registry>, Level)> = OnceLock::new();

/// Sets the level of the proxy's events, which are about requests and connections.
///
/// Other events keep the level that the command started with, so reports on manifests are never
/// lost. It is the same in ingress-nginx, where `error-log-level` is nginx's and not the
/// controller's.
pub fn set_level(level: Level) {
    if let Some((handle, others)) = FILTER.get() {
        // This fails only if the subscriber is gone, and then there is no log to filter.
        drop(handle.reload(own_events(*others).with_target("lodesman_proxy", level)));
    }
}

/// The filter for the process's one subscriber.
pub(crate) fn filter(level: Level) -> reload::Layer<Targets, Registry> {
    let (filter, handle) = reload::Layer::new(own_events(level));
    FILTER.get_or_init(|| (handle, level));
    filter
}

/// Libraries log each failed request, which our own messages already cover.
fn own_events(level: Level) -> Targets {
    Targets::new().with_target("lodesman", level)
}
