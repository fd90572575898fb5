//! nginx's `limit_req`: limits on the request rate that are counted in named zones.
//!
//! Unlike the `limit-*` annotations, which count for each Ingress, a zone's counts are shared by
//! all routes that name it.

use std::{sync::Arc, time::Duration};

use http::StatusCode;

use crate::{name::Name, template::Template};

/// `limit_req_zone`.
#[derive(Debug)]
pub struct Zone {
    pub name: Name,
    /// The value that tells clients apart. A request for which it is empty is not counted.
    pub key: Template,
    /// The time between two requests at the zone's rate.
    pub interval: Duration,
}

/// One `limit_req`.
#[derive(Clone, Debug)]
pub struct ZoneLimit {
    pub zone: Arc<Zone>,
    /// How many requests a client may be ahead of the rate before it is refused.
    pub burst: u32,
    /// How many it may be ahead before its requests have to wait.
    pub delay: u32,
}

/// The `limit_req` directives of one level, or of one route once it has inherited.
#[derive(Clone, Debug, Default)]
pub struct ZoneLimits {
    pub list: Vec<ZoneLimit>,
    /// `limit_req_status`. It also applies to `limit-rps` and `limit-rpm`.
    pub status: Option<StatusCode>,
    /// `limit_req_dry_run`: requests are counted, but neither refused nor delayed.
    pub is_dry_run: Option<bool>,
    /// `limit_conn_status`, which applies to `limit-connections`.
    pub connection_status: Option<StatusCode>,
}

impl ZoneLimits {
    pub fn is_empty(&self) -> bool {
        self.list.is_empty()
            && self.status.or(self.connection_status).is_none()
            && self.is_dry_run.is_none()
    }

    /// Adds directives that stand at the same level. A zone counts a request only once.
    pub fn extend(&mut self, later: &Self) {
        self.list.retain(|own| later.list.iter().all(|it| it.zone.name != own.zone.name));
        self.list.extend_from_slice(&later.list);
        self.status = later.status.or(self.status);
        self.connection_status = later.connection_status.or(self.connection_status);
        self.is_dry_run = later.is_dry_run.or(self.is_dry_run);
    }
}
