//! The options of cookie affinity, which keeps a client on one version and one pod. `balance` reads
//! and writes the cookie.

use crate::name::Name;

#[derive(Clone, Debug, Default)]
pub struct Affinity {
    pub is_on: bool,
    pub is_persistent: bool,
    /// Clients are not pinned to a canary.
    pub leaves_out_canaries: bool,
    pub changes_on_failure: bool,
    pub name: Name,
    pub path: Option<Name>,
    pub domain: Option<Name>,
    /// In seconds.
    pub expires: Option<i64>,
    pub max_age: Option<i64>,
    pub is_secure: bool,
    pub same_site: Option<&'static str>,
    pub spares_old_browsers: bool,
}
