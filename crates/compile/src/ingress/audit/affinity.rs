//! Reports routes on which the affinity cookie and a canary Ingress can disagree.
//!
//! In ingress-nginx the cookie always wins, so a client stays even on a version that was rolled
//! back. In Lodesman a canary's header or cookie rule comes first, and a weight of 0 ends a pin.

use lodesman_route::TrafficSplit;

use super::{Auditor, example::Example};

impl Auditor<'_> {
    pub(super) fn affinity_beside_canaries(&mut self) {
        // An Ingress that splits its own traffic takes no canary, and differs for that reason.
        if !self.ingress.policy.rules.is_empty() {
            return;
        }
        for (host, claimed, place) in self.routes() {
            // Canaries are attached during the merge, so look at the route in the table.
            let route = host.paths.routes().iter().find(|route| route.id == claimed.id);
            let sticky = route.filter(|it| it.policy.affinity.is_on && it.traffic.has_primary);
            if let Some(message) = sticky.and_then(|route| what_beats_the_cookie(&route.traffic)) {
                let request = Example::for_route(host, claimed);
                self.differs(place.field().field("backend"), message, request);
            }
        }
    }
}

fn what_beats_the_cookie(split: &TrafficSplit) -> Option<&'static str> {
    if !split.rules.is_empty() {
        return Some(
            "the canary's header or cookie rule beats the affinity cookie, where ingress-nginx \
             keeps the client on its version",
        );
    }
    let mut weighted = split.members.iter().zip(&split.otherwise.weights);
    weighted.any(|(member, &weight)| member.can_be_pinned && weight == 0).then_some(
        "a version of weight 0 loses the clients that have its affinity cookie, where \
         ingress-nginx keeps them on it",
    )
}
