//! Chooses the backend for a whole connection or UDP session of a TLS, TCP or UDP route.

use crate::{
    balance::deck::Dealer,
    split::Member,
    table::{RouteTable, route::Route},
};

/// Deals each member exactly its share, whether or not it can serve. The caller refuses a connection
/// that is dealt to one that [cannot](Member::takes_streams). `None` if no member has a weight.
pub fn choose_for_stream<'r>(
    table: &RouteTable,
    route: &'r Route,
    dealer: &mut Dealer,
) -> Option<&'r Member> {
    let draw = &route.traffic.otherwise;
    route.traffic.members.get(dealer.deal(table, draw.id, &draw.weights)?)
}

impl Member {
    pub fn takes_streams(&self) -> bool {
        self.fault.is_none() && self.backend.is_ready()
    }
}
