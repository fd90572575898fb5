//! Explains a TLS connection that is passed through or rejected. No rule is involved, since the
//! handshake decides.

use super::{CLOSED, Explanation, Outcome, Share, candidates::describe};
use crate::{
    request::RequestHead,
    table::{RouteTable, handshake::Handshake},
};

pub(super) fn explain(table: &RouteTable, request: &RequestHead) -> Option<Explanation> {
    let name = request.host().filter(|_| request.connection.is_secure)?;
    if table.rejects_handshake(&name) {
        let reason = "`ssl-reject-handshake` fails the handshake, as no host has this name".into();
        let outcome = Outcome::Reply { status: CLOSED, location: None, reason };
        return Some(Explanation::of(outcome));
    }
    let host = table.host(&name);
    let route = Some(describe(host, host.passthrough(&name)?));
    let (shares, outcome) = match table.handshake(Some(&name), request.connection) {
        Handshake::PassThrough(_, backend) => {
            let share = Share {
                service: backend.service.clone(),
                port: backend.port.to_string(),
                revision: None,
                percent: if backend.is_ready() { 100.0 } else { 0.0 },
                endpoints: backend.endpoints().iter().map(ToString::to_string).collect(),
                note: Some("`ssl-passthrough` relays the whole connection to it".into()),
                choice: None,
                filters: Vec::new(),
                outcome: None,
            };
            let (target, protocol) = (request.target_text().into(), "TLS passthrough".into());
            (vec![share], Outcome::Forward { target, protocol, host: None })
        }
        _ => {
            let reason = "the address is not let in, so the connection is closed".into();
            (Vec::new(), Outcome::Reply { status: CLOSED, location: None, reason })
        }
    };
    Some(Explanation { route, shares, ..Explanation::of(outcome) })
}
