//! What every front end needs: the stored objects, the backends and certificates that are made
//! of them, and the diagnostics.

pub(crate) mod backends;
pub(crate) mod certificates;
pub(crate) mod findings;
pub(crate) mod index;
pub(crate) mod names;
pub(crate) mod report;
pub(crate) mod store;

/// With this annotation, an Ingress or a route lets other namespaces have its hosts.
pub(crate) const SHARING_ANNOTATION: &str = "lodesman/share-hosts-with";
