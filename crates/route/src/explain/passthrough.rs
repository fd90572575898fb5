//! Explains a TLS connection that is passed through or rejected. No rule is involved, since the
//! handshake decides.

use super::{Explanation, Outcome, Share, candidates::describe};
use crate::{
    request::RequestHead,
    table::{RouteTable, handshake::Handshake},
};

/// nginx's status for a connection that is closed without an answer.
const CLOSED: u16 = 444;

pub(super) fn explain(table: &RouteTable, request: &RequestHead) -> Option<Explanation> {
    let name = request.host().filter(|_| request.connection.is_secure)?;
    if table.rejects_handshake(&name) {
        let reason = "`ssl-reject-handshake` fails the handshake, as no host has this name".into();
        let outcome = Outcome::Reply { status: CLOSED, location: None, reason };
        let (candidates, shares, calls) = Default::default();
        return Some(Explanation { route: None, candidates, rule: None, shares, calls, outcome });
    }
    let host = table.host(&name);
    let route = Some(describe(host, host.passthrough(&name)?));
    let (shares, outcome) = match table.handshake(Some(&name), request.connection) {
        Handshake::PassThrough(backend) => {
            let share = Share {
                service: backend.service.clone(),
                port: backend.port.to_string(),
                revision: None,
                percent: if backend.is_ready() { 100.0 } else { 0.0 },
                endpoints: backend.endpoints().iter().map(ToString::to_string).collect(),
                note: Some("`ssl-passthrough` relays the whole connection to it".into()),
                choice: None,
            };
            let (target, protocol) = (request.target_text().into(), "TLS passthrough".into());
            (vec![share], Outcome::Forward { target, protocol })
        }
        _ => {
            let reason = "the address is not let in, so the connection is closed".into();
            (Vec::new(), Outcome::Reply { status: CLOSED, location: None, reason })
        }
    };
    let (candidates, calls) = (Vec::new(), Vec::new());
    Some(Explanation { route, candidates, rule: None, shares, calls, outcome })
}
