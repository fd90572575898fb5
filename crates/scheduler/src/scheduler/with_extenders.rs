//! Chooses a node for a pod that extenders have a say in.
//!
//! This follows `attempt`, but waits for the extenders between the stages. No change is applied to
//! the cache while it waits.

use lodesman_objects::{Name, Pod};
use rand::{RngExt, rngs::SmallRng};

use super::{
    Nomination, Scheduler,
    attempt::{Rejection, best_of, post_filter},
    extender_calls::{ExtenderCalls, ExtenderRejection},
};
use crate::{
    cache::NodeId,
    cycle::{Cycle, Diagnosis},
    extender::ExtenderClient,
    preemption::{self, Candidate},
    profile::Profile,
};

impl Scheduler {
    pub(super) fn needs_extenders(&self, pod: &Pod) -> bool {
        self.extenders.iter().any(|each| each.is_interested_in(pod))
            && !self.cache.nodes().is_empty()
    }

    /// The outer error is a failed call to an extender. The inner one means that no node fits.
    pub(super) async fn choose_with(
        &mut self,
        pod: &Pod,
        profile: usize,
        nominated: Option<&Name>,
        client: &impl ExtenderClient,
    ) -> Result<Result<NodeId, Rejection>, String> {
        let profile = &self.profiles[profile];
        let cycle = Cycle::new(profile, pod, &self.cache);
        let extenders =
            ExtenderCalls { extenders: &self.extenders, client, pod, cache: &self.cache };
        let mut awaited = Vec::from_iter(nominated.and_then(|node| cycle.fits_nominated(node)));
        extenders.filter(&mut awaited).await?;
        if let [id] = awaited[..] {
            return Ok(Ok(id));
        }
        let (mut feasible, mut diagnosis) =
            cycle.search(self.next_start, profile.share_of(cycle.candidates().len()));
        self.next_start = (self.next_start + diagnosis.nodes_asked) % self.cache.nodes().len();
        let rejections = extenders.filter(&mut feasible).await?;
        Ok(match feasible[..] {
            [] => {
                add_rejections(&mut diagnosis, &rejections);
                let rng = Some(&mut self.rng);
                Err(post_filter_with(profile, &cycle, &diagnosis, nominated, rng, &extenders).await)
            }
            [only] => Ok(only),
            _ => {
                let mut totals = cycle.score(&feasible, |_, _| ());
                let extra = extenders.score(&feasible).await.unwrap_or_default();
                for (total, extra) in totals.iter_mut().zip(extra) {
                    *total = total.saturating_add(extra);
                }
                let best = cycle.finalists(best_of(&feasible, &totals));
                Ok(best[self.rng.random_range(0..best.len())])
            }
        })
    }
}

pub(super) fn add_rejections(diagnosis: &mut Diagnosis, rejections: &[ExtenderRejection]) {
    for ExtenderRejection { node, reason, is_resolvable, .. } in rejections {
        diagnosis.add_extender_rejection(reason.clone(), is_resolvable.then_some(*node));
    }
}

/// Tries preemption, and then lets the extenders drop nodes or change the victims.
pub(super) async fn post_filter_with<'a>(
    profile: &Profile,
    cycle: &Cycle<'a>,
    diagnosis: &Diagnosis,
    nominated: Option<&Name>,
    mut rng: Option<&mut SmallRng>,
    extenders: &ExtenderCalls<'a, impl ExtenderClient>,
) -> Rejection {
    let mut rejection = post_filter(profile, cycle, diagnosis, nominated, rng.as_deref_mut());
    let is_reviewed =
        matches!(rejection.nomination, Nomination::Preempt(_)) && extenders.reviews_preemption();
    let Some(limits) = profile.preemption.filter(|_| is_reviewed) else {
        return rejection;
    };
    let candidates =
        preemption::candidates(limits, cycle, &diagnosis.blocked, rng, &mut Vec::new());
    let chosen = extenders.review(candidates).await.and_then(|candidates| {
        Candidate::best(cycle, candidates).ok_or_else(|| "no candidate node for preemption".into())
    });
    rejection.nomination = match chosen {
        Ok(preemption) => Nomination::Preempt(preemption),
        Err(cause) => {
            rejection.message += &format!(" preemption: {cause}");
            Nomination::Keep
        }
    };
    rejection
}
