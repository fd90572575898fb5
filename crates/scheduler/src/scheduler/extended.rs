//! The cycle of a pod in which extenders take an interest. Nothing changes while it waits for them.

use lodesman_objects::{Name, Pod};
use rand::{RngExt, rngs::SmallRng};

use super::{
    Nomination, Scheduler,
    attempt::{Rejection, best_of, post_filter},
    panel::{Panel, Veto},
};
use crate::{
    cache::NodeId,
    cycle::{Cycle, Diagnosis},
    extender::Courier,
    plugins::preemption::Candidate,
    profile::Profile,
};

impl Scheduler {
    pub(super) fn needs_extenders(&self, pod: &Pod) -> bool {
        self.extenders.iter().any(|each| each.is_interested_in(pod))
            && !self.cache.nodes().is_empty()
    }

    /// The outer error is an extender's failure, which says nothing about the pod.
    pub(super) async fn choose_with(
        &mut self,
        pod: &Pod,
        profile: usize,
        nominated: Option<&Name>,
        courier: &impl Courier,
    ) -> Result<Result<NodeId, Rejection>, String> {
        let profile = &self.profiles[profile];
        let cycle = Cycle::new(profile, pod, &self.cache);
        let panel = Panel { extenders: &self.extenders, courier, pod, cache: &self.cache };
        let mut awaited = Vec::from_iter(nominated.and_then(|node| cycle.fits_nominated(node)));
        panel.filter(&mut awaited).await?;
        if let [id] = awaited[..] {
            return Ok(Ok(id));
        }
        let (mut feasible, mut diagnosis) =
            cycle.search(self.next_start, profile.share_of(cycle.candidates().len()));
        self.next_start = (self.next_start + diagnosis.nodes_asked) % self.cache.nodes().len();
        let vetoes = panel.filter(&mut feasible).await?;
        Ok(match feasible[..] {
            [] => {
                note(&mut diagnosis, &vetoes);
                let rng = Some(&mut self.rng);
                Err(post_filter_with(profile, &cycle, &diagnosis, nominated, rng, &panel).await)
            }
            [only] => Ok(only),
            _ => {
                let mut totals = cycle.score(&feasible, |_, _| ());
                let extra = panel.score(&feasible).await.unwrap_or_default();
                for (total, extra) in totals.iter_mut().zip(extra) {
                    *total = total.saturating_add(extra);
                }
                let best: Vec<_> = best_of(&feasible, &totals).collect();
                Ok(best[self.rng.random_range(0..best.len())])
            }
        })
    }
}

pub(super) fn note(diagnosis: &mut Diagnosis, vetoes: &[Veto]) {
    for Veto { node, reason, is_resolvable, .. } in vetoes {
        diagnosis.add_veto(reason.clone(), is_resolvable.then_some(*node));
    }
}

/// Where the plugins would preempt, the extenders have the last word on the node and the victims.
pub(super) async fn post_filter_with<'a>(
    profile: &Profile,
    cycle: &Cycle<'a>,
    diagnosis: &Diagnosis,
    nominated: Option<&Name>,
    mut rng: Option<&mut SmallRng>,
    panel: &Panel<'a, impl Courier>,
) -> Rejection {
    let mut rejection = post_filter(profile, cycle, diagnosis, nominated, rng.as_deref_mut());
    let is_reviewed =
        matches!(rejection.nomination, Nomination::Preempt(_)) && panel.reviews_preemption();
    let Some(plugin) = profile.preemption.as_ref().filter(|_| is_reviewed) else {
        return rejection;
    };
    let candidates = plugin.candidates(cycle, &diagnosis.blocked, rng, &mut Vec::new());
    let chosen = panel.review(candidates).await.and_then(|candidates| {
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
