//! A profile that is ready to run: the plugins of one `schedulerName`, built from its plan and
//! listed by extension point.

use lodesman_objects::{Name, Pod};

use crate::{
    cache::{Cache, NodeId},
    framework::{Event, Plugin},
    plan::{Enabled, FitArguments, Point, ProfilePlan, ScoringStrategy},
    plugins::{
        PluginId, PluginSet, default_preemption::CandidateLimits,
        node_resources_fit::AllocatesDevices,
    },
    reservations::ByPlugin,
};

/// A search never stops before it has found this many feasible nodes, as in kube-scheduler.
const MINIMUM_SAMPLE: usize = 100;

pub(crate) struct Profile {
    pub name: Name,
    /// `None` if the profile does not preempt.
    pub preemption: Option<CandidateLimits>,
    /// NodeResourcesFit's strategy, if the profile scores with it and it packs.
    pub packing: Option<ScoringStrategy>,
    percentage_of_nodes_to_score: usize,
    /// Each plugin is built once, however many points it is enabled at.
    plugins: Vec<(PluginId, Box<dyn Plugin>)>,
    /// The plugins at each point, as an index into `plugins` and a weight.
    points: [Vec<(usize, i64)>; Point::ALL.len()],
    /// The plugins that may reserve something for a pod, as indexes into `plugins`.
    reserving: Vec<usize>,
}

impl Profile {
    pub fn new(plan: &ProfilePlan) -> Self {
        let mut built: Vec<&Enabled> = Vec::new();
        let allocates_devices = [Point::Filter, Point::PreBind]
            .into_iter()
            .all(|point| plan.has(point, PluginId::DynamicResources));
        let mut profile = Self {
            name: plan.name.clone(),
            preemption: (plan.has(Point::PostFilter, PluginId::DefaultPreemption))
                .then(|| plan.arguments.get()),
            packing: packing(plan),
            percentage_of_nodes_to_score: plan.percentage_of_nodes_to_score,
            plugins: Vec::new(),
            points: Default::default(),
            reserving: Vec::new(),
        };
        for (point, enabled) in Point::ALL
            .into_iter()
            .flat_map(|point| plan.at(point).iter().map(move |each| (point, each)))
            .chain(plan.unlisted_filters.iter().map(|each| (Point::Filter, each)))
        {
            let Enabled { plugin, weight, strategy } = enabled;
            let Some(definition) = plugin.definition() else { continue };
            let same =
                built.iter().position(|each| (&each.plugin, &each.strategy) == (plugin, strategy));
            let index = same.unwrap_or_else(|| {
                let mut arguments = plan.arguments.clone();
                arguments.set(AllocatesDevices(allocates_devices));
                if let Some(strategy) = strategy.clone() {
                    arguments.set(FitArguments { strategy, ..plan.arguments.get() });
                }
                profile.plugins.push((*plugin, (definition.build)(&arguments)));
                built.push(enabled);
                built.len() - 1
            });
            profile.points[point as usize].push((index, *weight));
            // If a plugin's filter is disabled, the chosen node may lack what it would reserve.
            let is_filter_disabled =
                definition.points.contains(&Point::Filter) && !plan.has(Point::Filter, *plugin);
            if point == Point::PreBind && !is_filter_disabled {
                profile.reserving.push(index);
            }
        }
        profile
    }

    /// The point's plugins in order, with their weights.
    pub fn at(&self, point: Point) -> impl Iterator<Item = (PluginId, &dyn Plugin, i64)> {
        self.points[point as usize]
            .iter()
            .map(|&(index, weight)| (self.plugins[index].0, &*self.plugins[index].1, weight))
    }

    /// Why the pod must stay out of the queue, if it must.
    pub fn pre_enqueue(&self, pod: &Pod, cache: &Cache) -> Option<String> {
        self.at(Point::PreEnqueue).find_map(|(_, plugin, _)| plugin.pre_enqueue(pod, cache))
    }

    /// Whether the plugin both checks nodes and makes its reservations.
    pub fn reserves_with(&self, plugin: PluginId) -> bool {
        self.reserving.iter().any(|&index| self.plugins[index].0 == plugin)
    }

    /// How many feasible nodes a search of `nodes` nodes looks for. One is enough if no plugin
    /// scores.
    pub fn sample_size(&self, nodes: usize) -> usize {
        if self.points[Point::Score as usize].is_empty() { 1 } else { self.share_of(nodes) }
    }

    /// How many feasible nodes to look for when scorers or extenders will choose among them.
    pub fn share_of(&self, nodes: usize) -> usize {
        let percentage = match self.percentage_of_nodes_to_score {
            0 => 50usize.saturating_sub(nodes / 125).max(5),
            percentage => percentage,
        };
        (nodes * percentage / 100).max(MINIMUM_SAMPLE)
    }

    /// Has each plugin reserve what the pod needs on the node. If one refuses, the earlier
    /// reservations are released, and the error has that plugin and its reason.
    pub fn reserve(
        &self,
        pod: &Pod,
        node: NodeId,
        cache: &mut Cache,
    ) -> Result<ByPlugin, (PluginId, String)> {
        let mut made = ByPlugin::new();
        for (id, plugin) in self.reserving.iter().map(|&index| &self.plugins[index]) {
            match plugin.reserve(pod, node, cache) {
                Ok(None) => {}
                Ok(Some(reservation)) => made.push((*id, reservation)),
                Err(reason) => {
                    // No other pod has seen these reservations, so none needs another try.
                    made.into_iter().rev().for_each(|(_, earlier)| _ = earlier.release(cache));
                    return Err((*id, reason));
                }
            }
        }
        Ok(made)
    }

    /// Whether the event may help a pod that the plugins `rejecting` have rejected. If that set is
    /// empty, the cluster had no nodes.
    pub fn is_helped_by(&self, pod: &Pod, rejecting: PluginSet, event: &Event) -> bool {
        if rejecting == PluginSet::default() {
            return matches!(event, Event::Node(..));
        }
        // We cannot know what an extender bases its answer on, so any event may help.
        if rejecting.contains(PluginId::Extender) {
            return true;
        }
        self.plugins
            .iter()
            .any(|(id, plugin)| rejecting.contains(*id) && plugin.is_helped_by(pod, event))
    }
}

fn packing(plan: &ProfilePlan) -> Option<ScoringStrategy> {
    let is_fit = |it: &Enabled| it.plugin == PluginId::NodeResourcesFit && it.strategy.is_none();
    let scores = plan.at(Point::Score).iter().any(|each| is_fit(each) && each.weight > 0);
    Some(plan.arguments.get::<FitArguments>().strategy).filter(|it| scores && it.packs())
}

#[cfg(test)]
mod tests {
    use std::sync::{Arc, Mutex};

    use lodesman_objects::{Key, Life};

    use super::*;
    use crate::{
        config::Config,
        framework::{Readiness, Reservation, Write},
    };

    /// A plugin, and also its reservation, that notes each call.
    #[derive(Clone)]
    struct Recorder {
        name: &'static str,
        calls: Arc<Mutex<Vec<String>>>,
    }

    impl Plugin for Recorder {
        fn reserve(
            &self,
            _: &Pod,
            _: NodeId,
            _: &mut Cache,
        ) -> Result<Option<Box<dyn Reservation>>, String> {
            self.calls.lock().unwrap().push(format!("reserve {}", self.name));
            if self.name == "refusing" {
                Err("no".into())
            } else {
                Ok(Some(Box::new(self.clone())))
            }
        }
    }

    impl Reservation for Recorder {
        fn writes(&self) -> Vec<Write> {
            Vec::new()
        }

        fn ready(&self, _: &Cache) -> Readiness {
            Readiness::Ready
        }

        fn release(self: Box<Self>, _: &mut Cache) -> bool {
            self.calls.lock().unwrap().push(format!("release {}", self.name));
            false
        }

        fn simulate(self: Box<Self>, _: &mut Cache) {}
    }

    /// Returns the calls that plugins of these names get, and how many reservations the pod keeps.
    fn reserve_with(names: &[&'static str]) -> (String, Option<usize>) {
        let (mut profile, calls) =
            (Profile::new(&Config::default().plan.profiles[0]), Arc::new(Mutex::new(Vec::new())));
        profile.reserving = (0..names.len()).collect();
        for ((_, plugin), name) in profile.plugins.iter_mut().zip(names) {
            *plugin = Box::new(Recorder { name, calls: Arc::clone(&calls) });
        }
        let pod = Pod {
            key: Key::new("default", "pod"),
            uid: None,
            labels: Default::default(),
            created: None,
            started: None,
            owner: None,
            node: None,
            nominated_node: None,
            generated_claims: [].into(),
            life: Life::Active,
            unscheduled: None,
            spec: Default::default(),
        };
        let kept = profile.reserve(&pod, 0, &mut Cache::default()).ok().map(|made| made.len());
        (calls.lock().unwrap().join(", "), kept)
    }

    #[test]
    fn plugins_reserve_in_order_and_a_refusal_releases_the_earlier_ones_in_reverse() {
        assert_eq!(reserve_with(&["a", "b"]), ("reserve a, reserve b".into(), Some(2)));
        let undone = "reserve a, reserve b, reserve refusing, release b, release a";
        assert_eq!(reserve_with(&["a", "b", "refusing", "c"]), (undone.into(), None));
    }

    #[test]
    fn the_sample_shrinks_with_the_cluster_but_not_below_a_hundred() {
        let profile = Profile::new(&Config::default().plan.profiles[0]);
        assert_eq!(
            [150, 1000, 5000, 20_000].map(|nodes| profile.sample_size(nodes)),
            [100, 420, 500, 1000]
        );
    }
}
