//! Which errors get their page from a Service.

use std::sync::Arc;

use http::StatusCode;

use crate::{
    Policy, Reply, Route, RouteTable, Settings,
    annotations::{Declaration, declare, set, value::*},
    release::Release,
};

#[derive(Clone, Debug, Default)]
pub(crate) struct ErrorPages {
    statuses: Vec<StatusCode>,
    /// Only the proxy's own errors get a page.
    spares_backends: bool,
}

/// Who gave a status.
#[derive(Clone, Copy)]
pub enum Culprit<'a> {
    Backend,
    Proxy(&'a Reply),
}

pub(super) static ANNOTATIONS: &[Declaration<Policy>] = &[
    declare(
        "custom-http-errors",
        "",
        "The statuses whose page comes from `default-backend`, else `--default-backend-service`.",
        |policy, text| set(&mut policy.error_pages.statuses, statuses(text)),
    ),
    declare(
        "disable-proxy-intercept-errors",
        "false",
        "Leaves a backend's own responses alone, so that only the proxy's errors get a page.",
        |policy, text| set(&mut policy.error_pages.spares_backends, boolean(text)),
    ),
];

pub(crate) static KEYS: &[Declaration<Settings>] = &[
    declare(
        "custom-http-errors",
        "",
        "The statuses whose page comes from `--default-backend-service`, where an Ingress lists none.",
        |settings, text| set(&mut settings.error_pages.statuses, statuses(text)),
    ),
    declare(
        "disable-proxy-intercept-errors",
        "false",
        "Leaves backends' own responses with those statuses alone.",
        |settings, text| set(&mut settings.error_pages.spares_backends, boolean(text)),
    ),
];

impl Route {
    /// Whether a response is to give way to an error page.
    pub fn intercepts(&self, settings: &Settings, status: StatusCode, culprit: Culprit) -> bool {
        let pages = self.own_error_pages().unwrap_or(&settings.error_pages);
        pages.statuses.contains(&status)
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
        let release = Release::single(unclaimed.id, Some(member.backend.clone()));
        Some(Arc::new(Self { release, ..Self::clone(unclaimed) }))
    }

    /// A closed route reaches none of its Ingress's Services.
    fn own_error_pages(&self) -> Option<&ErrorPages> {
        let policy = &self.policy;
        let is_open = policy.closed_by.is_none() && policy.host_closed_by.is_none();
        Some(&*policy.error_pages).filter(|pages| is_open && !pages.statuses.is_empty())
    }
}

fn statuses(text: &str) -> Result<Vec<StatusCode>, Invalid> {
    list(text).map(|code| status(code, 300..=599)).collect()
}
