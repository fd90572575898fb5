//! Checks a request's client certificate against what its host requires.

use http::StatusCode;

use super::Walk;
use crate::{
    policy::client_certificates::Admission,
    reply::{Cause, Reply},
    table::RouteTable,
    visit::Visit,
};

impl Walk<'_, '_> {
    /// As in nginx, this comes before every rule of the host.
    pub(super) fn enter(&mut self, table: &RouteTable, name: &str) -> Result<(), Reply> {
        let connection = self.request.connection;
        if !connection.is_secure || self.host.closed_by.is_some() {
            return Ok(());
        }
        table.check_direction(self.host, name, connection)?;
        let Some(auth) = &self.host.handshake.client_auth else { return Ok(()) };
        match auth.admit(self.request) {
            Ok(Admission::Granted) => {}
            Ok(Admission::ErrorPage(path)) => {
                let visit = self.visit.insert(Visit::new(path.as_bytes()));
                (visit.is_rewritten, visit.is_internal) = (true, true);
                visit.query = Some(Vec::new());
                // The error page replaces the client's path. This keeps `compare_readings` from
                // comparing the two.
                self.start = self.request.target.path();
            }
            Err(reply) => {
                // The route is looked up only for `explain`. A real refusal must not get the
                // route's headers.
                let found = self.host.find(self.request, self.start).ok().flatten();
                self.route = found.map(|found| found.route).filter(|_| connection.tls.is_none());
                return Err(reply);
            }
        }
        Ok(())
    }

    /// On a host that requires certificates, plain HTTP gets only redirects, errors, probes and
    /// ACME challenges.
    pub(super) fn refuse_plain_http(&self, reply: Option<Reply>) -> Option<Reply> {
        let is_probe = reply.is_some() && self.path() == b"/healthz";
        let is_refused =
            self.host.handshake.client_auth.as_ref().is_some_and(|auth| auth.insists())
                && !self.request.connection.is_secure
                && !self.route.is_some_and(|route| route.is_acme_challenge())
                && !is_probe
                && reply.as_ref().is_none_or(|reply| reply.status.is_success());
        match is_refused {
            true => Some(
                Reply::new(StatusCode::BAD_REQUEST, "the host needs a client certificate")
                    .because(Cause::ClientCertificate),
            ),
            false => reply,
        }
    }
}
