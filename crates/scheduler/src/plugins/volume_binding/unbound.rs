//! The ways in which one unbound claim could get a volume. They are worked out once for each cycle,
//! so that checking a node is cheap.

use std::sync::Arc;

use foldhash::HashMap;
use lodesman_objects::{
    Claim, Labels, Name, Node, Operator, PersistentVolume, Reach, Selector, StorageCapacity,
    StorageClass,
};
use smallvec::SmallVec;

use crate::cache::{Choice, Storage};

type VolumeRef<'a> = &'a Arc<PersistentVolume>;

pub(super) struct UnboundClaim<'a> {
    pub claim: &'a Arc<Claim>,
    /// The node that the claim is tied to by its `selected-node` annotation, and the one that
    /// another pod's reservation is about to write there.
    ties: [Option<&'a Name>; 2],
    /// The existing volumes that suit the claim, the smallest first.
    volumes: Vec<VolumeRef<'a>>,
    volume_reach: ReachIndex<'a>,
    /// The nodes for which the class can provision a volume. `None` if it cannot provision at all.
    class_reach: Option<&'a Reach>,
    /// The reports of storage that has room for a new volume, and the nodes that they are for.
    /// `None` if the driver does not report capacity.
    space: Option<(Vec<&'a Arc<StorageCapacity>>, ReachIndex<'a>)>,
}

/// Finds which of many node selectors match a node, without trying each. With local disks there is
/// a volume, and so a selector, for every node.
struct ReachIndex<'a> {
    reaches: Vec<&'a Reach>,
    /// Positions in `reaches`, by the key and the value of a label that one of the selector's terms
    /// requires.
    by_label: HashMap<&'a str, HashMap<&'a str, SmallVec<[usize; 2]>>>,
    /// The positions of the selectors that cannot be indexed in that way.
    others: Vec<usize>,
}

impl<'a> UnboundClaim<'a> {
    pub fn new(claim: &'a Arc<Claim>, class: &'a StorageClass, storage: &'a Storage) -> Self {
        let mut ties = [claim.selected_node.as_ref(), None];
        let mut class_reach = class.provisioner.as_ref().map(|_| &class.reach);
        let volumes = match storage.assumed.choice_for(&claim.key) {
            // Another pod has chosen for the claim, and a second choice could strand that pod.
            Some(Choice::Volume(name)) => {
                class_reach = None;
                let volume = storage.volume(name);
                Vec::from_iter(volume.filter(|it| it.claim.is_none() || it.is_for(claim)))
            }
            Some(Choice::ProvisionOn(node)) => {
                ties[1] = Some(node);
                Vec::new()
            }
            None if claim.selected_node.is_some() => Vec::new(),
            None => suitable(claim, storage),
        };
        let space = storage.capacities(class).map(|capacities| {
            let large: Vec<_> =
                capacities.filter(|it| it.most_bytes >= Some(claim.traits.bytes)).collect();
            let index = ReachIndex::new(large.iter().map(|capacity| &capacity.reach).collect());
            (large, index)
        });
        let volume_reach = ReachIndex::new(volumes.iter().map(|volume| &volume.reach).collect());
        Self { claim, ties, volumes, volume_reach, class_reach, space }
    }

    pub fn is_tied(&self) -> bool {
        self.ties.iter().any(Option::is_some)
    }

    pub fn allows(&self, node: &Node) -> bool {
        self.ties.iter().flatten().all(|name| **name == node.key.name)
    }

    pub fn volume_on(&self, node: &Node, taken: &[VolumeRef]) -> Option<VolumeRef<'a>> {
        let is_free =
            |position: usize| !taken.iter().any(|it| Arc::ptr_eq(it, self.volumes[position]));
        self.volume_reach.first(&node.labels, is_free).map(|position| self.volumes[position])
    }

    pub fn can_provision_on(&self, node: &Node) -> bool {
        self.class_reach.is_some_and(|reach| reach.includes(&node.labels))
    }

    pub fn has_space_on(&self, node: &Node) -> bool {
        self.space.as_ref().is_none_or(|(_, index)| index.first(&node.labels, |_| true).is_some())
    }

    /// The free space of the storage in which the node would get a new volume, if it is reported.
    pub fn free_bytes_on(&self, node: &Node) -> Option<i64> {
        let (reports, index) = self.space.as_ref()?;
        reports[index.first(&node.labels, |_| true)?].free_bytes
    }
}

/// The existing volumes that suit the claim. If one already names the claim, it is the only choice.
fn suitable<'a>(claim: &Claim, storage: &'a Storage) -> Vec<VolumeRef<'a>> {
    let wanted = &claim.traits;
    let is_fit = |volume: &VolumeRef| {
        let offered = &volume.traits;
        (&offered.class, offered.is_block, &offered.attributes_class)
            == (&wanted.class, wanted.is_block, &wanted.attributes_class)
            && offered.bytes >= wanted.bytes
            && !volume.is_terminating
    };
    let promised = storage.claimed_by(&claim.key).iter().filter(|volume| volume.is_for(claim));
    if let Some(volume) = promised.filter(is_fit).min_by_key(|volume| &volume.key) {
        return vec![volume];
    }
    let is_open = |volume: &VolumeRef| {
        volume.is_available
            && volume.traits.modes.contains(wanted.modes)
            && claim.selector.as_ref().is_some_and(|selector| selector.matches(&volume.labels))
            && !storage.assumed.holds(&volume.key.name)
    };
    storage.unclaimed(claim).filter(is_fit).filter(is_open).collect()
}

impl<'a> ReachIndex<'a> {
    fn new(reaches: Vec<&'a Reach>) -> Self {
        let mut index = Self { reaches, by_label: HashMap::default(), others: Vec::new() };
        let anchor = |term: &'a Selector| {
            term.0.iter().find_map(|requirement| match &requirement.operator {
                Operator::In(values) => Some((&*requirement.key, values)),
                _ => None,
            })
        };
        for (position, reach) in index.reaches.iter().enumerate() {
            let Some(terms) =
                reach.0.as_ref().filter(|all| all.iter().all(|it| anchor(it).is_some()))
            else {
                index.others.push(position);
                continue;
            };
            for (key, values) in terms.iter().filter_map(anchor) {
                let by_value = index.by_label.entry(key).or_default();
                values.iter().for_each(|value| by_value.entry(value).or_default().push(position));
            }
        }
        index
    }

    fn first(&self, node: &Labels, is_wanted: impl Fn(usize) -> bool) -> Option<usize> {
        let anchored =
            self.by_label.iter().filter_map(|(key, by_value)| by_value.get(&**node.get(key)?));
        let lists = anchored.map(SmallVec::as_slice).chain([&self.others[..]]);
        let fits =
            |position: &usize| is_wanted(*position) && self.reaches[*position].includes(node);
        lists.filter_map(|list| list.iter().copied().find(fits)).min()
    }
}
