//! Decides whether an error gets a custom page, and finds the Service that makes it.

use std::sync::Arc;

use http::StatusCode;

use crate::{
    policy::error_pages::{Culprit, ErrorPages},
    settings::Settings,
    split::TrafficSplit,
    table::{RouteTable, route::Route},
};

impl Route {
    /// Whether an error page replaces a response with this status.
    pub fn intercepts(&self, settings: &Settings, status: StatusCode, culprit: Culprit) -> bool {
        let pages = self.own_error_pages().unwrap_or(&settings.error_pages);
        pages.statuses.contains(&status)
            && !self.policy.is_standard
            && match culprit {
                Culprit::Backend => {
                    !pages.spares_backends && !self.policy.error_pages.spares_backends
                }
                Culprit::Proxy(reply) => reply.text.is_none() && reply.location.is_none(),
            }
    }

    /// A route to the Service that makes this one's error pages, if that is ready. It has the
    /// default policy: the annotations were written for another backend.
    pub fn error_page_route(&self, table: &RouteTable) -> Option<Arc<Self>> {
        let unclaimed = table.unclaimed.as_ref()?;
        let own = self.fallback.as_ref().filter(|_| self.own_error_pages().is_some());
        let member = own.into_iter().chain(unclaimed.members()).find(|it| it.backend.is_ready())?;
        let traffic = TrafficSplit::single(unclaimed.id, Some(member.backend.clone()));
        Some(Arc::new(Self { traffic, ..Self::clone(unclaimed) }))
    }

    /// `None` for a closed route, which must not reach any Service of its source, even for a page.
    fn own_error_pages(&self) -> Option<&ErrorPages> {
        let policy = &self.policy;
        let is_open = policy.closed_by.is_none() && policy.host_closed_by.is_none();
        Some(&*policy.error_pages).filter(|pages| is_open && !pages.statuses.is_empty())
    }
}
