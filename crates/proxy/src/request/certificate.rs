//! What follows from routing's judgement of a client's certificate.

use http::StatusCode;
use lodesman_routing::{ClientAuth, Reply};

use crate::telemetry::Record;

pub(super) fn apply(record: &mut Record, auth: Option<&ClientAuth>, reply: Option<&Reply>) {
    if reply.is_some_and(|reply| reply.status == StatusCode::MISDIRECTED_REQUEST) {
        record.client.is_retired.set(true);
    }
    if let Some((auth, route)) = auth.zip(record.route.as_deref()) {
        let headers = auth.headers(route, &record.client.connection);
        record.extras.get_or_insert_default().to_backend.extend(headers);
    }
}
