//! Seeded histories of claims that come and go. Each allocation must be the first that a plain
//! enumeration finds, judged by a model that shares no code with the allocator.

use rand::{RngExt, SeedableRng, rngs::SmallRng};

use super::*;

/// Of each counter set, and of each shareable device's capacity.
const ROOM: u32 = 4;

struct Gpu {
    numa: u32,
    model: u32,
    is_tainted: bool,
    is_shareable: bool,
    /// The counter set and the amount.
    draw: Option<(u32, u32)>,
}

#[derive(Clone, Copy, Debug)]
struct Wish {
    claim: usize,
    count: usize,
    model: Option<u32>,
    is_tolerant: bool,
    is_admin: bool,
    share: Option<u32>,
}

type Pick = (Wish, usize);

struct Model {
    gpus: Vec<Gpu>,
    held: Vec<(Key, Pick)>,
    requests: Vec<Vec<Wish>>,
    /// For each claim, whether NUMA nodes must be distinct or must match.
    distinct: Vec<Option<bool>>,
}

impl Model {
    fn new(dice: &mut SmallRng) -> Self {
        let (has_counters, has_shares) = (dice.random_bool(0.4), dice.random_bool(0.4));
        let gpus = (0..dice.random_range(3..8)).map(|_| Gpu {
            numa: dice.random_range(0..3),
            model: dice.random_range(0..2),
            is_tainted: dice.random_bool(0.1),
            is_shareable: has_shares && dice.random_bool(0.6),
            draw: has_counters.then(|| (dice.random_range(0..2), dice.random_range(1..4))),
        });
        Self { gpus: gpus.collect(), held: Vec::new(), requests: Vec::new(), distinct: Vec::new() }
    }

    fn slice(&self) -> DeviceObject {
        let amount = |value: u32| json!({"units": {"value": value.to_string()}});
        let gpus = self.gpus.iter().enumerate().map(|(index, gpu)| {
            let draw = |(set, value)| json!([{"counterSet": format!("s{set}"), "counters": amount(value)}]);
            json!({
                "name": index.to_string(), "capacity": amount(ROOM),
                "attributes": {"numa": {"int": gpu.numa}, "model": {"int": gpu.model}},
                "taints": gpu.is_tainted.then(|| json!([{"key": "hot", "effect": "NoExecute"}])),
                "allowMultipleAllocations": gpu.is_shareable, "consumesCounters": gpu.draw.map(draw),
            })
        });
        let sets = ["s0", "s1"].map(|name| json!({"name": name, "counters": amount(ROOM)}));
        slice("s", json!({"devices": Vec::from_iter(gpus), "sharedCounters": sets}))
    }

    fn new_claim(&mut self, dice: &mut SmallRng, name: &str) -> Arc<ResourceClaim> {
        let mut requests = Vec::new();
        for index in 0..dice.random_range(1..3) {
            let size = dice.random_range(1..3);
            let wishes = Vec::from_iter((0..size).map(|_| Wish {
                claim: self.distinct.len(),
                count: if dice.random_bool(0.7) { 1 } else { 2 },
                model: dice.random_bool(0.4).then(|| dice.random_range(0..2)),
                is_tolerant: dice.random_bool(0.5),
                is_admin: size == 1 && dice.random_bool(0.15),
                share: dice.random_bool(0.7).then(|| dice.random_range(1..4)),
            }));
            let named = |(index, wish)| with(written(wish), json!({"name": format!("o{index}")}));
            let options = Vec::from_iter(wishes.iter().enumerate().map(named));
            requests.push(match &wishes[..] {
                [only] => json!({"name": format!("r{index}"), "exactly": written(only)}),
                _ => json!({"name": format!("r{index}"), "firstAvailable": options}),
            });
            self.requests.push(wishes);
        }
        let distinct = dice.random_bool(0.4).then(|| dice.random_bool(0.5));
        self.distinct.push(distinct);
        let field = distinct.map(|it| if it { "distinctAttribute" } else { "matchAttribute" });
        let constraints = Vec::from_iter(field.map(|field| json!({field: "gpu.test/numa"})));
        claim(name, json!({"requests": requests, "constraints": constraints}))
    }

    fn first_solution(&self, request: usize, picks: &[Pick]) -> Option<Vec<Pick>> {
        let Some(wishes) = self.requests.get(request) else { return Some(picks.to_vec()) };
        let all = 0..self.gpus.len();
        wishes.iter().find_map(|&wish| {
            let pairs = all.clone().flat_map(|a| (a + 1..all.end).map(move |b| vec![a, b]));
            let sets = all.clone().map(|a| vec![a]).chain(pairs);
            sets.filter(|set| set.len() == wish.count).find_map(|set| {
                let picks = [picks, &Vec::from_iter(set.into_iter().map(|it| (wish, it)))].concat();
                self.allows(&picks).then(|| self.first_solution(request + 1, &picks))?
            })
        })
    }

    fn allows(&self, picks: &[Pick]) -> bool {
        let held = Vec::from_iter(self.held.iter().map(|(_, pick)| *pick));
        let obeys = |(position, &(wish, index)): (usize, &Pick)| {
            let (gpu, earlier) = (&self.gpus[index], &picks[..position]);
            let mut own = earlier.iter().filter(|(other, _)| other.claim == wish.claim);
            let mut rivals = if wish.is_admin {
                Vec::from_iter(own.clone())
            } else {
                held.iter().chain(earlier).collect()
            };
            rivals.retain(|(_, other)| *other == index);
            wish.model.is_none_or(|model| model == gpu.model)
                && (wish.is_tolerant || !gpu.is_tainted)
                && (gpu.is_shareable || rivals.is_empty())
                && self.distinct[wish.claim].is_none_or(|distinct| {
                    own.all(|(_, other)| (self.gpus[*other].numa != gpu.numa) == distinct)
                })
        };
        picks.iter().enumerate().all(obeys) && self.has_room(&[&held, picks].concat())
    }

    /// No counter and no capacity is overdrawn.
    fn has_room(&self, picks: &[Pick]) -> bool {
        let mut drawn = [0; 2];
        for (index, gpu) in self.gpus.iter().enumerate() {
            let own = picks.iter().filter(|(_, it)| *it == index);
            let shares = Vec::from_iter(own.map(|(wish, _)| wish.share.unwrap_or(ROOM)));
            if gpu.is_shareable && shares.iter().sum::<u32>() > ROOM {
                return false;
            }
            let times = if gpu.is_shareable { shares.len().min(1) } else { shares.len() };
            gpu.draw.into_iter().for_each(|(set, it)| drawn[set as usize] += it * times as u32);
        }
        drawn.iter().all(|sum| *sum <= ROOM)
    }
}

fn written(wish: &Wish) -> Value {
    let model = wish.model.map(|it| format!("device.attributes['gpu.test'].model == {it}"));
    let fields = json!({
        "deviceClassName": "gpu", "count": wish.count, "adminAccess": wish.is_admin.then_some(true),
        "tolerations": wish.is_tolerant.then(|| json!([{"operator": "Exists"}])),
        "capacity": wish.share.map(|it| json!({"requests": {"units": it.to_string()}})),
    });
    with(model.map_or(json!({}), |it| selecting(&it)), fields)
}

/// Records an allocation in one of the ways in which the cache may come to see it.
fn record(dice: &mut SmallRng, devices: &mut Devices, claim: &ResourceClaim, it: Allocation) {
    let (allocation, stage) = (Arc::new(it), dice.random_range(0..3));
    devices.assume(&claim.key, allocation.clone());
    if stage > 0 {
        let shown = ResourceClaim { allocation: Some(allocation), ..claim.clone() };
        devices.put(DeviceObject::Claim(Arc::new(shown)));
    }
    if stage > 1 {
        devices.forget(&claim.key);
    }
}

#[test]
fn allocations_are_those_of_brute_force_and_overdraw_nothing() {
    let (node, mut served, mut refused) = (node("a"), 0, 0);
    for seed in 0..200 {
        let dice = &mut SmallRng::seed_from_u64(seed);
        let mut model = Model::new(dice);
        let mut devices = inventory([model.slice()]);
        for round in 0..8 {
            (model.requests, model.distinct) = Default::default();
            let names =
                Vec::from_iter((0..dice.random_range(1..3)).map(|it| format!("c{round}-{it}")));
            let claims = Vec::from_iter(names.iter().map(|name| model.new_claim(dice, name)));
            let allocator = Allocator::new(&devices, &claims).unwrap();
            let (found, expected) =
                (allocator.allocate(&node).unwrap(), model.first_solution(0, &[]));
            let chosen = found.iter().flatten().flat_map(|it| &it.devices);
            assert_eq!(
                Vec::from_iter(chosen.map(|it| it.id.device.to_string())),
                Vec::from_iter(expected.iter().flatten().map(|(_, index)| index.to_string())),
                "seed {seed}, round {round}: {:?}",
                model.requests
            );
            assert_eq!(allocator.fits(&node), Ok(if found.is_some() { Fit::Yes } else { Fit::No }));
            assert_eq!(allocator.explain(&node).is_empty(), found.is_some());
            *(if found.is_some() { &mut served } else { &mut refused }) += 1;
            for (claim, allocation) in claims.iter().zip(found.into_iter().flatten()) {
                record(dice, &mut devices, claim, allocation);
            }
            let holds = expected.into_iter().flatten().filter(|(wish, _)| !wish.is_admin);
            model.held.extend(holds.map(|pick| (claims[pick.0.claim].key.clone(), pick)));
            while !model.held.is_empty() && dice.random_bool(0.5) {
                let key = model.held[dice.random_range(0..model.held.len())].0.clone();
                model.held.retain(|(holder, _)| *holder != key);
                devices.delete(Kind::ResourceClaim, &key);
                devices.forget(&key);
            }
            if dice.random_bool(0.2) {
                devices.delete(Kind::ResourceSlice, &Key::new("", "s"));
                devices.put(model.slice());
            }
        }
    }
    assert!(served > 300 && refused > 300, "{served} were served, and {refused} refused");
}
