//! Settles which of an HTTPRoute and a GRPCRoute is accepted when their hostnames intersect on one
//! listener. Gateway API gives it to the older one.
//!
//! A route that lists no hostnames takes no part. It claims no name, and it would otherwise keep
//! every route of the other kind off the listener. Nor does a route that is refused for its rules.

use foldhash::{HashMap, HashSet};
use lodesman_objects::{Kind, ObjectRef};

use super::Attachment;
use crate::gateway::hostnames::intersection;

#[derive(Default)]
pub(super) struct Contest {
    pub losers: HashSet<ObjectRef>,
    /// The GRPCRoutes. They are usually few, so an HTTPRoute is compared with them quickly.
    grpc: HashMap<ObjectRef, Attachment>,
    /// Every route that has a rival is here, and perhaps some that had one.
    rivals: HashSet<ObjectRef>,
    is_stale: bool,
}

impl Contest {
    /// `others` are the listener's other routes.
    pub fn enter(
        &mut self,
        route: &ObjectRef,
        attachment: &Attachment,
        others: &HashMap<ObjectRef, Attachment>,
    ) {
        let others = match route.kind {
            Kind::HTTPRoute => Some(&self.grpc),
            Kind::GRPCRoute => Some(others).filter(|all| all.len() > self.grpc.len()),
            _ => None,
        };
        for (other, theirs) in others.into_iter().flatten() {
            if other.kind != route.kind && intersect(attachment, theirs) {
                self.rivals.extend([route.clone(), other.clone()]);
                self.is_stale = true;
            }
        }
        if route.kind == Kind::GRPCRoute {
            self.grpc.insert(route.clone(), attachment.clone());
        }
    }

    pub fn leave(&mut self, route: &ObjectRef) {
        self.grpc.remove(route);
        self.losers.remove(route);
        self.is_stale |= self.rivals.remove(route);
    }

    /// Returns the routes that have become losers, or have stopped being so.
    pub fn settle(&mut self, attached: &HashMap<ObjectRef, Attachment>) -> Vec<ObjectRef> {
        if !std::mem::take(&mut self.is_stale) {
            return Vec::new();
        }
        let mut rivals: Vec<_> =
            self.rivals.iter().filter_map(|route| attached.get_key_value(route)).collect();
        rivals.sort_unstable_by_key(|&(route, it)| (it.rules.route.meta.seniority(), route.kind));
        let (mut http, mut grpc, mut losers) = (Vec::new(), Vec::new(), HashSet::default());
        for (route, attachment) in rivals {
            let (own, other) = match route.kind {
                Kind::GRPCRoute => (&mut grpc, &http),
                _ => (&mut http, &grpc),
            };
            if other.iter().any(|winner: &&Attachment| intersect(attachment, winner)) {
                losers.insert(route.clone());
            } else {
                own.push(attachment);
            }
        }
        if losers.is_empty() {
            self.rivals = HashSet::default();
        }
        let changed = losers.symmetric_difference(&self.losers).cloned().collect();
        self.losers = losers;
        changed
    }
}

fn intersect(one: &Attachment, other: &Attachment) -> bool {
    let [mut own, theirs] = [one, other].map(|it| it.names.iter().filter(|name| !name.is_empty()));
    own.any(|name| theirs.clone().any(|theirs| intersection(name, theirs).is_some()))
        && !one.is_refused()
        && !other.is_refused()
}
