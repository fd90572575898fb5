//! Finds the backend of a UDP session in the current route table.

use std::sync::Arc;

use lodesman_route::{Backend, ListenerId, Member, Name, RouteTable, choose_for_stream};

use crate::worker::Worker;

/// Whose session it is. A session that loses its target gets no more replies from it.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Target {
    /// The port's entry in `udp-services`.
    Service,
    /// The member of a Gateway's route that the session was dealt to.
    Member { server_set: u64, member: u64 },
}

impl Target {
    /// The target of a new session. `None` if the port has no route, or no member has a weight.
    pub fn choose(worker: &Worker, table: &RouteTable, id: ListenerId) -> Option<Self> {
        let Some(set) = &table.listener(id)?.servers else { return Some(Self::Service) };
        let member = choose_for_stream(table, set.stream()?, &mut worker.dealer.borrow_mut())?;
        Some(Self::Member { server_set: set.id, member: member.id })
    }

    /// Whether the port still leads to this target.
    pub fn holds(self, table: &RouteTable, id: ListenerId) -> bool {
        match self {
            Self::Service => table.listener(id).is_some_and(|it| it.service.is_some()),
            Self::Member { .. } => self.member(table, id).is_some(),
        }
    }

    /// The backend, and why it is invalid if it is.
    pub fn backend(
        self,
        table: &RouteTable,
        id: ListenerId,
    ) -> Option<(Arc<Backend>, Option<Name>)> {
        match self.member(table, id) {
            Some(member) => Some((member.backend.clone(), member.fault.clone())),
            None => Some((table.listener(id)?.service.as_ref()?.backend.clone(), None)),
        }
    }

    fn member(self, table: &RouteTable, id: ListenerId) -> Option<&Member> {
        let Self::Member { server_set, member } = self else { return None };
        let set = table.listener(id)?.servers.as_ref().filter(|set| set.id == server_set)?;
        let traffic = &set.stream()?.traffic;
        let mut weighted = traffic.members.iter().zip(&traffic.otherwise.weights);
        weighted.find(|(each, weight)| each.id == member && **weight > 0).map(|(each, _)| each)
    }
}
