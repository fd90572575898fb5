//! The runtime profile: one scheduler name's plugins, ready to run.

use std::time::Duration;

use lodesman_objects::{Name, Pod};

use crate::{
    framework::{Event, Plugin},
    plan::{Enabled, PluginId, Point, ProfilePlan},
    plugins::{self, preemption::DefaultPreemption},
};

const MINIMUM_SAMPLE: usize = 100;

pub(crate) struct Profile {
    pub name: Name,
    pub preemption: Option<DefaultPreemption>,
    /// `None` if the profile binds no volumes.
    pub volume_bind_timeout: Option<Duration>,
    percentage_of_nodes_to_score: usize,
    /// One of each, however many points it is at.
    plugins: Vec<(PluginId, Box<dyn Plugin>)>,
    /// By point: an index into `plugins`, and a weight.
    points: [Vec<(usize, i64)>; 12],
}

/// The plugins that rejected a pod.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct PluginSet(u32);

type Hook = fn(&mut dyn Plugin, &Pod, &Name) -> Result<(), String>;

impl Profile {
    pub fn new(plan: &ProfilePlan) -> Self {
        Self::with(plan, |enabled| plugins::build(enabled, &plan.arguments))
    }

    pub fn with(plan: &ProfilePlan, build: impl Fn(&Enabled) -> Box<dyn Plugin>) -> Self {
        let (mut built, mut points): (Vec<&Enabled>, [Vec<_>; 12]) = Default::default();
        for (point, enabled) in
            plan.plugins.iter().flat_map(|(point, list)| list.iter().map(move |each| (point, each)))
        {
            let same = built.iter().position(|each| {
                (each.plugin, &each.strategy) == (enabled.plugin, &enabled.strategy)
            });
            points[*point as usize].push((same.unwrap_or(built.len()), enabled.weight));
            built.extend(same.is_none().then_some(enabled));
        }
        let preempts = plan
            .at(Point::PostFilter)
            .iter()
            .any(|each| each.plugin == PluginId::DefaultPreemption);
        let binds_volumes = [Point::Filter, Point::PreBind]
            .iter()
            .all(|point| plan.at(*point).iter().any(|each| each.plugin == PluginId::VolumeBinding));
        Self {
            name: plan.name.clone(),
            volume_bind_timeout: binds_volumes.then_some(plan.arguments.volume_bind_timeout),
            preemption: preempts.then(|| DefaultPreemption::new(&plan.arguments)),
            percentage_of_nodes_to_score: plan.percentage_of_nodes_to_score,
            plugins: built.into_iter().map(|enabled| (enabled.plugin, build(enabled))).collect(),
            points,
        }
    }

    /// The point's plugins in order, with their weights.
    pub fn at(&self, point: Point) -> impl Iterator<Item = (PluginId, &dyn Plugin, i64)> {
        self.points[point as usize]
            .iter()
            .map(|&(index, weight)| (self.plugins[index].0, &*self.plugins[index].1, weight))
    }

    pub fn gate(&self, pod: &Pod) -> Option<String> {
        self.at(Point::PreEnqueue).find_map(|(_, plugin, _)| plugin.pre_enqueue(pod))
    }

    /// How many feasible nodes, of `nodes`, are enough to choose from.
    pub fn sample_size(&self, nodes: usize) -> usize {
        if self.points[Point::Score as usize].is_empty() { 1 } else { self.share_of(nodes) }
    }

    /// The same where there is a choice to make, by scorers or by extenders.
    pub fn share_of(&self, nodes: usize) -> usize {
        let percentage = match self.percentage_of_nodes_to_score {
            0 => 50usize.saturating_sub(nodes / 125).max(5),
            percentage => percentage,
        };
        (nodes * percentage / 100).max(MINIMUM_SAMPLE)
    }

    /// Everything between the choice of a node and the bind. A failure has been undone.
    pub fn prepare_bind(&mut self, pod: &Pod, node: &Name) -> Result<(), (PluginId, String)> {
        let hooks: [(Point, Hook); 3] = [
            (Point::Reserve, |plugin, pod, node| plugin.reserve(pod, node)),
            (Point::Permit, |plugin, pod, node| plugin.permit(pod, node)),
            (Point::PreBind, |plugin, pod, node| plugin.pre_bind(pod, node)),
        ];
        let result = hooks.into_iter().try_for_each(|(point, hook)| {
            self.points[point as usize].iter().try_for_each(|&(index, _)| {
                let (id, plugin) = &mut self.plugins[index];
                hook(&mut **plugin, pod, node).map_err(|reason| (*id, reason))
            })
        });
        result.inspect_err(|_| self.end_bind(pod, node, false))
    }

    pub fn end_bind(&mut self, pod: &Pod, node: &Name, is_bound: bool) {
        if is_bound {
            self.points[Point::PostBind as usize]
                .iter()
                .for_each(|&(index, _)| self.plugins[index].1.post_bind(pod, node));
        } else {
            self.points[Point::Reserve as usize]
                .iter()
                .rev()
                .for_each(|&(index, _)| self.plugins[index].1.unreserve(pod, node));
        }
    }

    /// A pod that no plugin rejected had no node to try.
    pub fn is_helped_by(&self, pod: &Pod, rejecting: PluginSet, event: &Event) -> bool {
        if rejecting == PluginSet::default() {
            return matches!(event, Event::Node(..));
        }
        // There is no telling what an extender goes by.
        if rejecting.contains(PluginId::Extender) {
            return true;
        }
        self.plugins
            .iter()
            .any(|(id, plugin)| rejecting.contains(*id) && plugin.is_helped_by(pod, event))
    }
}

impl PluginSet {
    pub fn insert(&mut self, plugin: PluginId) {
        self.0 |= 1 << plugin as u32;
    }

    pub fn contains(self, plugin: PluginId) -> bool {
        self.0 & 1 << plugin as u32 != 0
    }
}

#[cfg(test)]
mod tests {
    use std::sync::{Arc, Mutex};

    use lodesman_objects::{Key, Life};

    use super::*;
    use crate::config::Config;

    /// Notes each call, and fails at one point.
    struct Recorder(PluginId, Arc<Mutex<Vec<String>>>, &'static str);

    impl Recorder {
        fn note(&self, point: &str) -> Result<(), String> {
            self.1.lock().unwrap().push(format!("{point} {}", self.0));
            if point == self.2 { Err("no".into()) } else { Ok(()) }
        }
    }

    impl Plugin for Recorder {
        fn reserve(&mut self, _: &Pod, _: &Name) -> Result<(), String> {
            self.note("reserve")
        }

        fn unreserve(&mut self, _: &Pod, _: &Name) {
            self.note("unreserve").unwrap();
        }

        fn permit(&mut self, _: &Pod, _: &Name) -> Result<(), String> {
            self.note("permit")
        }

        fn pre_bind(&mut self, _: &Pod, _: &Name) -> Result<(), String> {
            self.note("preBind")
        }

        fn post_bind(&mut self, _: &Pod, _: &Name) {
            self.note("postBind").unwrap();
        }
    }

    fn calls(failing: &'static str) -> String {
        let (mut plan, calls) =
            (Config::default().plan.profiles.remove(0), Arc::new(Mutex::new(Vec::new())));
        for point in [Point::Permit, Point::PreBind, Point::PostBind] {
            plan.plugins.insert(point, plan.at(Point::Reserve)[..1].to_vec());
        }
        let mut profile =
            Profile::with(&plan, |each| Box::new(Recorder(each.plugin, calls.clone(), failing)));
        let pod = Pod {
            key: Key::new("default", "pod"),
            uid: None,
            labels: Default::default(),
            created: None,
            started: None,
            owner: None,
            node: None,
            nominated_node: None,
            life: Life::Active,
            unscheduled: None,
            spec: Default::default(),
        };
        if profile.prepare_bind(&pod, &"node".into()).is_ok() {
            profile.end_bind(&pod, &"node".into(), true);
        }
        calls
            .lock()
            .unwrap()
            .join(", ")
            .replace("VolumeBinding", "A")
            .replace("DynamicResources", "B")
    }

    #[test]
    fn the_binding_points_run_in_order_and_a_failure_unreserves_in_reverse() {
        assert_eq!(calls(""), "reserve A, reserve B, permit A, preBind A, postBind A");
        assert_eq!(calls("permit"), "reserve A, reserve B, permit A, unreserve B, unreserve A");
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
