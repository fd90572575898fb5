//! Keeps count of the evictions that PodDisruptionBudgets still allow, for `simulate --shrink`, and
//! tells which pods a budget covers.

use std::collections::HashMap;

use lodesman_objects::{DisruptionBudget, Key, Labels, Name, Object, Pod};

use crate::snapshot::Snapshot;

#[derive(Default)]
pub(crate) struct Budgets<'a> {
    by_namespace: HashMap<&'a Name, Vec<&'a DisruptionBudget>>,
    /// The budgets that cover the pods with a namespace and labels. Replicas share the search.
    covering: HashMap<(Name, Labels), Vec<&'a DisruptionBudget>>,
    spent: Evictions<'a>,
}

/// A number of evictions for each budget.
pub(crate) type Evictions<'a> = HashMap<&'a Key, i32>;

impl<'a> Budgets<'a> {
    pub fn new(snapshot: &'a Snapshot) -> Self {
        let mut budgets = Self::default();
        for object in &snapshot.others {
            if let Object::DisruptionBudget(budget) = object {
                budgets.by_namespace.entry(&budget.key.namespace).or_default().push(budget);
            }
        }
        budgets
    }

    /// What evicting the pods would take from each budget, or why that is not allowed.
    pub fn cost<'p>(
        &mut self,
        pods: impl Iterator<Item = &'p Pod>,
    ) -> Result<Evictions<'a>, String> {
        let mut cost = Evictions::new();
        for pod in pods {
            let Some(all) = self.by_namespace.get(&pod.key.namespace) else { continue };
            let covering = (self.covering.entry((pod.key.namespace.clone(), pod.labels.clone())))
                .or_insert_with(|| all.iter().copied().filter(|it| covers(it, pod)).collect());
            let budget = match covering[..] {
                [] => continue,
                [budget] => budget,
                _ => {
                    return Err(format!(
                        "{} has several disruption budgets, so it cannot be evicted",
                        pod.key
                    ));
                }
            };
            let here = cost.entry(&budget.key).or_default();
            *here += 1;
            if *here + self.spent.get(&budget.key).unwrap_or(&0) > budget.disruptions_allowed {
                let (key, allowed) = (&budget.key, budget.disruptions_allowed);
                return Err(format!(
                    "the disruption budget {key} lets {allowed} of its pods go at once"
                ));
            }
        }
        Ok(cost)
    }

    /// Counts evictions that have happened already, whether or not the budgets allowed them.
    pub fn charge<'p>(&mut self, pods: impl Iterator<Item = &'p Pod>) {
        for pod in pods {
            let all = self.by_namespace.get(&pod.key.namespace).into_iter().flatten();
            for budget in all.filter(|budget| covers(budget, pod)) {
                *self.spent.entry(&budget.key).or_default() += 1;
            }
        }
    }

    pub fn spend(&mut self, cost: Evictions<'a>) {
        cost.into_iter().for_each(|(budget, pods)| *self.spent.entry(budget).or_default() += pods);
    }
}

pub(crate) fn covers(budget: &DisruptionBudget, pod: &Pod) -> bool {
    budget.key.namespace == pod.key.namespace
        && budget.selector.as_ref().is_some_and(|selector| selector.matches(&pod.labels))
}
