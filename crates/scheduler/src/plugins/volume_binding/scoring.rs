//! Scores a node by how much of its storage a pod's unbound claims would use. This runs only if the
//! profile gives VolumeBinding a `shape`.

use lodesman_objects::{Name, Node};
use smallvec::SmallVec;

use super::Claims;
use crate::plugins::node_resources_fit::{args::Curve, points};

/// The bytes that the pod asks of each storage class, and those that the class offers.
#[derive(Default)]
struct Demand<'a>(SmallVec<[(&'a Name, i64, i64); 2]>);

impl<'a> Demand<'a> {
    fn of(&mut self, class: &'a Name) -> (&mut i64, &mut i64) {
        let index = self.0.iter().position(|(each, ..)| *each == class).unwrap_or_else(|| {
            self.0.push((class, 0, 0));
            self.0.len() - 1
        });
        let (_, asked, offered) = &mut self.0[index];
        (asked, offered)
    }
}

/// The mean score of the storage classes. As in kube-scheduler, volumes that must be provisioned
/// count only if the pod would get no existing volume on this node.
pub(super) fn score(claims: &Claims, node: &Node, curve: &Curve) -> i64 {
    let (mut existing, mut provisioned) = (Demand::default(), Demand::default());
    let mut taken = SmallVec::<[_; 4]>::new();
    for unbound in &claims.unbound {
        let wanted = &unbound.claim.traits;
        if let Some(volume) = unbound.volume_on(node, &taken) {
            taken.push(volume);
            let (asked, offered) = existing.of(&wanted.class);
            *asked = asked.saturating_add(wanted.bytes);
            *offered = offered.saturating_add(volume.traits.bytes);
        } else if let Some(free) = unbound.free_bytes_on(node) {
            // The claims of one class draw on the same free space, so it is not added up.
            let (asked, offered) = provisioned.of(&wanted.class);
            (*asked, *offered) = (asked.saturating_add(wanted.bytes), free);
        }
    }
    let Demand(classes) = if taken.is_empty() { provisioned } else { existing };
    let scores = classes.iter().map(|&(_, asked, offered)| match offered {
        1.. => points(curve, asked.clamp(0, offered), offered),
        _ => points(curve, 1, 1),
    });
    (scores.sum::<i64>() as f64 / classes.len().max(1) as f64).round() as i64
}
