//! The devices of each pool's newest generation, in the order in which they are tried, indexed by
//! node, and with what is left of each.

use std::{borrow::Cow, collections::BTreeMap, sync::Arc};

use foldhash::HashMap;
use lodesman_objects::{
    Name, Node, Quantity,
    devices::{
        AllocatedDevice, Device, DeviceId, DeviceReach, DeviceTaint, DeviceTaintRule, ResourceSlice,
    },
};

use super::verdicts::Shape;

/// An index into [`Catalog::entries`]. Devices with lower places are tried first.
pub(in crate::devices) type Place = usize;

type ShapedSlice<'a> = (&'a Arc<ResourceSlice>, &'a [Shape]);

#[derive(Default)]
pub(in crate::devices) struct Catalog {
    pub entries: Vec<Entry>,
    /// Whether no claim but one with admin access can have the device. It is kept apart from the
    /// entries, so that a full node costs one read of memory.
    pub is_taken: Vec<bool>,
    pub counters: Vec<Counter>,
    places: HashMap<DeviceId, Place>,
    local: HashMap<Name, Vec<Place>>,
    /// The devices that are not tied to one node, in runs that have the same reach.
    remote: Vec<(DeviceReach, Vec<Place>)>,
    flawed_pools: Vec<(Arc<str>, Vec<Arc<ResourceSlice>>)>,
}

pub(in crate::devices) struct Entry {
    pub slice: Arc<ResourceSlice>,
    index: usize,
    pub shape: Shape,
    pub is_shareable: bool,
    /// Some claim has the device, or a share of it.
    pub is_held: bool,
    /// Why the device is not given out at all.
    pub flaw: Option<Arc<str>>,
    /// Its own, and those that rules give it.
    pub taints: Box<[DeviceTaint]>,
    /// What it takes from each of [`Catalog::counters`] while it is held.
    pub draws: Box<[(usize, Quantity)]>,
    /// If it is shareable, how much of each of its capacities is held.
    pub consumed: Box<[Quantity]>,
}

pub(in crate::devices) struct Counter {
    pub set: Name,
    pub name: Name,
    pub total: Quantity,
    pub used: Quantity,
    /// The devices that draw on it, and how much.
    pub users: Vec<(Place, Quantity)>,
}

impl Entry {
    pub fn device(&self) -> &Device {
        &self.slice.devices[self.index]
    }

    pub fn reach(&self) -> Option<&DeviceReach> {
        self.slice.reach.as_ref().or(self.device().reach.as_ref())
    }

    pub fn id(&self) -> DeviceId {
        let (driver, pool) = (self.slice.driver.clone(), self.slice.pool.clone());
        DeviceId { driver, pool, device: self.device().name.clone() }
    }

    pub fn path(&self) -> String {
        format!("{}/{}/{}", self.slice.driver, self.slice.pool, self.device().name)
    }
}

impl Catalog {
    pub(super) fn new<'a>(
        slices: impl Iterator<Item = ShapedSlice<'a>>,
        rules: &[&Arc<DeviceTaintRule>],
    ) -> Self {
        let mut pools = BTreeMap::<_, Vec<ShapedSlice>>::new();
        for (slice, shapes) in slices {
            pools.entry((&slice.driver, &slice.pool)).or_default().push((slice, shapes));
        }
        // A device with binding conditions makes its pod wait, so others are tried first.
        let makes_wait = |(slice, _): &ShapedSlice| {
            slice.devices.iter().any(|device| !device.binding_conditions.is_empty())
        };
        let mut pools = Vec::from_iter(pools.into_values());
        for pool in &mut pools {
            let newest = pool.iter().map(|(slice, _)| slice.generation).max();
            pool.retain(|(slice, _)| Some(slice.generation) == newest);
            pool.sort_by_cached_key(|each| (makes_wait(each), each.0.key.name.clone()));
        }
        pools.sort_by_cached_key(|pool| pool.iter().any(makes_wait));
        let mut catalog = Self::default();
        pools.iter().for_each(|pool| catalog.add_pool(pool, rules));
        catalog.is_taken = vec![false; catalog.entries.len()];
        catalog
    }

    pub fn find(&self, device: &DeviceId) -> Option<&Entry> {
        self.places.get(device).map(|place| &self.entries[*place])
    }

    /// The devices that the node can use, in order.
    #[inline]
    pub fn within_reach(&self, node: &Node) -> Cow<'_, [Place]> {
        let mut places = Cow::Borrowed(self.local.get(&node.key.name).map_or(&[][..], |it| it));
        for (_, run) in self.remote.iter().filter(|(reach, _)| reaches(reach, node)) {
            if places.is_empty() {
                places = Cow::Borrowed(run);
            } else {
                places.to_mut().extend(run);
            }
        }
        if let Cow::Owned(places) = &mut places {
            places.sort();
        }
        places
    }

    /// What is wrong with each incomplete or invalid pool that has a slice for the node.
    pub fn flaws(&self, node: &Node) -> impl Iterator<Item = &str> {
        let is_for_node = move |slice: &Arc<ResourceSlice>| {
            let of_devices = slice.devices.iter().flat_map(|device| &device.reach);
            slice.reach.iter().chain(of_devices).any(|reach| reaches(reach, node))
        };
        let pools = self.flawed_pools.iter();
        pools.filter(move |(_, slices)| slices.iter().any(is_for_node)).map(|(flaw, _)| &**flaw)
    }

    /// Replaces what is known to be held of the device.
    pub(super) fn set_holds<'a>(
        &mut self,
        device: &DeviceId,
        holds: impl Iterator<Item = &'a AllocatedDevice>,
    ) {
        let Some(&place) = self.places.get(device) else { return };
        let entry = &mut self.entries[place];
        (entry.is_held, self.is_taken[place]) = (false, false);
        entry.consumed.fill(Quantity::default());
        for hold in holds {
            entry.is_held = true;
            self.is_taken[place] |= hold.share.is_none() || !entry.is_shareable;
            let capacities = &entry.slice.devices[entry.index].capacities;
            for (capacity, consumed) in capacities.iter().zip(&mut entry.consumed) {
                let share = hold.consumed.iter().find(|(name, _)| *name == capacity.written_name);
                *consumed = *consumed + share.map(|(_, it)| it.quantity).unwrap_or_default();
            }
        }
        for (counter, _) in &self.entries[place].draws {
            let counter = &mut self.counters[*counter];
            let held = counter.users.iter().filter(|(user, _)| self.entries[*user].is_held);
            counter.used = held.fold(Quantity::default(), |sum, (_, amount)| sum + *amount);
        }
    }

    fn add_pool(&mut self, pool: &[ShapedSlice], rules: &[&Arc<DeviceTaintRule>]) {
        let Some((first, _)) = pool.first() else { return };
        let (start, counters) = (self.entries.len(), self.add_counters(pool));
        let mut invalid = None;
        for (position, (slice, shapes)) in pool.iter().enumerate() {
            for (index, (device, &shape)) in slice.devices.iter().zip(*shapes).enumerate() {
                let draws = counters.draws(position, device).unwrap_or_else(|cause| {
                    invalid = Some(cause);
                    Box::default()
                });
                let capacities = if device.is_shareable { device.capacities.len() } else { 0 };
                let unsupported = device.unsupported.as_ref();
                let is_new = self.add_entry(Entry {
                    slice: Arc::clone(slice),
                    index,
                    shape,
                    is_shareable: device.is_shareable,
                    is_held: false,
                    flaw: unsupported.map(|field| format!("{field} is not supported").into()),
                    taints: taints(slice, device, rules),
                    draws,
                    consumed: vec![Quantity::default(); capacities].into(),
                });
                if !is_new {
                    invalid = Some(format!("it lists the device {} twice", device.name));
                }
            }
        }
        let is_complete = pool.len() as i64 == first.slice_count;
        let state = match &invalid {
            Some(cause) if is_complete => format!("is invalid: {cause}"),
            _ if is_complete => return,
            _ => format!("is being updated: it has {} of {} slices", pool.len(), first.slice_count),
        };
        let flaw: Arc<str> = format!("pool {}/{} {state}", first.driver, first.pool).into();
        // The missing slices may list partitions that are held, so no counter can be trusted.
        for entry in &mut self.entries[start..] {
            if invalid.is_some() || !entry.draws.is_empty() {
                entry.flaw = Some(flaw.clone());
            }
        }
        self.flawed_pools.push((flaw, pool.iter().map(|(slice, _)| Arc::clone(slice)).collect()));
    }

    fn add_counters<'a>(&mut self, pool: &[ShapedSlice<'a>]) -> PoolCounters<'a> {
        let mut sets = HashMap::<_, Vec<_>>::default();
        for (position, (slice, _)) in pool.iter().enumerate() {
            for set in &slice.counter_sets {
                let first = self.counters.len();
                sets.entry(&set.name).or_default().push((position, first, &*set.counters));
                self.counters.extend(set.counters.iter().map(|(name, total)| Counter {
                    set: set.name.clone(),
                    name: name.clone(),
                    total: *total,
                    used: Quantity::default(),
                    users: Vec::new(),
                }));
            }
        }
        PoolCounters(sets)
    }

    /// Returns false if the pool already has a device of this name.
    fn add_entry(&mut self, entry: Entry) -> bool {
        let place = self.entries.len();
        match (entry.reach(), self.remote.last_mut()) {
            (None, _) => {}
            (Some(DeviceReach::Node(node)), _) => {
                self.local.entry(node.clone()).or_default().push(place);
            }
            (Some(reach), Some((last, run))) if reach == last => run.push(place),
            (Some(reach), _) => self.remote.push((reach.clone(), vec![place])),
        }
        for (counter, amount) in &entry.draws {
            self.counters[*counter].users.push((place, *amount));
        }
        let is_new = self.places.insert(entry.id(), place).is_none();
        self.entries.push(entry);
        is_new
    }
}

/// A pool's counter sets, by name.
struct PoolCounters<'a>(HashMap<&'a Name, Vec<DefinedSet<'a>>>);

/// The position of a set's slice in its pool, the index of its first counter, and its counters.
type DefinedSet<'a> = (usize, usize, &'a [(Name, Quantity)]);

impl PoolCounters<'_> {
    /// A set is in the device's own slice up to Kubernetes 1.34, and in another one from 1.35.
    fn draws(&self, slice: usize, device: &Device) -> Result<Box<[(usize, Quantity)]>, String> {
        let mut draws: Vec<(usize, Quantity)> = Vec::new();
        for wanted in &device.consumes {
            let (set, defined) = (&wanted.name, self.0.get(&wanted.name).map_or(&[][..], |it| it));
            let (_, first, counters) = match (defined.iter().find(|it| it.0 == slice), defined) {
                (Some(only), _) | (None, [only]) => only,
                (None, []) => return Err(format!("it has no counter set {set}")),
                (None, _) => return Err(format!("it has the counter set {set} twice")),
            };
            for (name, amount) in &wanted.counters {
                let offset = counters.iter().position(|(known, _)| known == name);
                let counter =
                    first + offset.ok_or_else(|| format!("it has no counter {set}/{name}"))?;
                match draws.iter_mut().find(|(known, _)| *known == counter) {
                    Some((_, sum)) => *sum = *sum + *amount,
                    None => draws.push((counter, *amount)),
                }
            }
        }
        Ok(draws.into())
    }
}

fn taints(
    slice: &ResourceSlice,
    device: &Device,
    rules: &[&Arc<DeviceTaintRule>],
) -> Box<[DeviceTaint]> {
    let selects = |rule: &&&Arc<DeviceTaintRule>| {
        [(&rule.driver, &slice.driver), (&rule.pool, &slice.pool), (&rule.device, &device.name)]
            .iter()
            .all(|(wanted, name)| wanted.as_ref().is_none_or(|wanted| wanted == *name))
    };
    let from_rules = rules.iter().filter(selects).flat_map(|rule| &rule.taint);
    device.taints.iter().chain(from_rules).cloned().collect()
}

fn reaches(reach: &DeviceReach, node: &Node) -> bool {
    match reach {
        DeviceReach::Node(name) => *name == node.key.name,
        DeviceReach::AllNodes => true,
        DeviceReach::Selected(selection) => selection.terms.iter().any(|term| term.matches(node)),
    }
}
