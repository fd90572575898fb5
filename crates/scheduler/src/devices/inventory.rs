//! The cluster's devices, classes and claims, and which claim holds which device.

mod catalog;
mod verdicts;

use std::{cell::OnceCell, collections::BTreeMap, sync::Arc};

use foldhash::HashMap;
use lodesman_objects::{
    Key, Kind, Name,
    devices::{
        AllocatedDevice, Allocation, DeviceClass, DeviceId, DeviceObject, DeviceTaintRule,
        ResourceClaim, ResourceSlice,
    },
};

use self::verdicts::{Shape, Verdicts};
pub(super) use self::{
    catalog::{Catalog, Entry, Place},
    verdicts::{MemoisedSelector, Verdict},
};

#[derive(Default)]
pub(crate) struct Devices {
    claims: HashMap<Key, Arc<ResourceClaim>>,
    /// The claims that a scheduler made for extended resources, by the key of their pod.
    extended_claims: HashMap<Key, Vec<Key>>,
    classes: HashMap<Name, Arc<DeviceClass>>,
    /// Each slice, with the shape of each of its devices.
    slices: HashMap<Name, (Arc<ResourceSlice>, Box<[Shape]>)>,
    taint_rules: BTreeMap<Name, Arc<DeviceTaintRule>>,
    /// Allocations that we have chosen, and may not have written yet.
    assumed: HashMap<Key, Arc<Allocation>>,
    /// A claim may hold a device that no slice lists at the moment.
    holds: HashMap<DeviceId, Vec<Hold>>,
    /// Built when a pod needs it, so that a burst of changes to slices costs one pass.
    catalog: OnceCell<Catalog>,
    verdicts: Verdicts,
}

/// A claim's hold on a device, or on a share of it.
struct Hold {
    claim: Key,
    allocation: Arc<Allocation>,
    index: usize,
}

impl Hold {
    fn device(&self) -> &AllocatedDevice {
        &self.allocation.devices[self.index]
    }
}

impl Devices {
    /// Returns the object's former version.
    pub fn put(&mut self, object: DeviceObject) -> Option<DeviceObject> {
        match object {
            DeviceObject::Claim(claim) => {
                let key = claim.key.clone();
                self.change_claim(&key, |all| all.claims.insert(key.clone(), claim))
                    .map(DeviceObject::Claim)
            }
            DeviceObject::Class(class) => {
                self.classes.insert(class.key.name.clone(), class).map(DeviceObject::Class)
            }
            DeviceObject::Slice(slice) => {
                // The new version is counted first, so that unchanged devices keep their verdicts.
                let shapes = self.verdicts.learn(&slice);
                let former = self.slices.insert(slice.key.name.clone(), (slice.clone(), shapes));
                if former.as_ref().is_none_or(|(former, _)| *former != slice) {
                    self.catalog.take();
                }
                let (former, _) = former?;
                self.verdicts.forget(&former);
                Some(DeviceObject::Slice(former))
            }
            DeviceObject::TaintRule(rule) => {
                self.catalog.take();
                self.taint_rules.insert(rule.key.name.clone(), rule).map(DeviceObject::TaintRule)
            }
        }
    }

    /// Returns the object's last version.
    pub fn delete(&mut self, kind: Kind, key: &Key) -> Option<DeviceObject> {
        match kind {
            Kind::ResourceClaim => {
                self.change_claim(key, |all| all.claims.remove(key)).map(DeviceObject::Claim)
            }
            Kind::DeviceClass => self.classes.remove(&key.name).map(DeviceObject::Class),
            Kind::ResourceSlice => {
                let (former, _) = self.slices.remove(&key.name)?;
                self.catalog.take();
                self.verdicts.forget(&former);
                Some(DeviceObject::Slice(former))
            }
            Kind::DeviceTaintRule => {
                self.catalog.take();
                self.taint_rules.remove(&key.name).map(DeviceObject::TaintRule)
            }
            _ => None,
        }
    }

    pub fn claim(&self, key: &Key) -> Option<&Arc<ResourceClaim>> {
        self.claims.get(key)
    }

    pub fn class(&self, name: &str) -> Option<&Arc<DeviceClass>> {
        self.classes.get(name)
    }

    pub fn classes(&self) -> impl Iterator<Item = &Arc<DeviceClass>> {
        self.classes.values()
    }

    /// The class whose devices stand in for an extended resource. If several name it, the newest
    /// does, and of those the first by name.
    pub fn class_serving(&self, resource: &str) -> Option<&Arc<DeviceClass>> {
        if let Some(class) = resource.strip_prefix("deviceclass.resource.kubernetes.io/") {
            return self.class(class);
        }
        let naming = self.classes().filter(|it| it.extended_resource.as_deref() == Some(resource));
        naming.min_by_key(|class| (std::cmp::Reverse(class.created), &class.key))
    }

    /// The claims that a scheduler made for the extended resources of a pod of this name.
    pub fn extended_claims(
        &self,
        pod: &Key,
    ) -> impl Iterator<Item = &Arc<ResourceClaim>> + use<'_> {
        self.extended_claims.get(pod).into_iter().flatten().filter_map(|key| self.claim(key))
    }

    /// `skipNodeOperations` of the slice that lists the device.
    pub fn skipped_operations(&self, device: &DeviceId) -> &[Name] {
        self.catalog().find(device).map_or(&[], |entry| &entry.slice.skipped_operations)
    }

    /// Holds the allocation's devices until [`Self::forget`], whatever becomes of the claim.
    pub fn assume(&mut self, claim: &Key, allocation: Arc<Allocation>) {
        self.change_claim(claim, |all| all.assumed.insert(claim.clone(), allocation));
    }

    pub fn forget(&mut self, claim: &Key) {
        self.change_claim(claim, |all| all.assumed.remove(claim));
    }

    /// The claim's allocation in flight.
    pub fn assumed(&self, claim: &Key) -> Option<&Arc<Allocation>> {
        self.assumed.get(claim)
    }

    /// The claims that hold the device or a share of it.
    pub fn holders(&self, device: &DeviceId) -> impl Iterator<Item = &Key> + use<'_> {
        self.holds.get(device).into_iter().flatten().map(|hold| &hold.claim)
    }

    pub(super) fn selector(&self, expression: &Name) -> Result<MemoisedSelector, String> {
        self.verdicts.selector(expression)
    }

    pub(super) fn catalog(&self) -> &Catalog {
        self.catalog.get_or_init(|| {
            let slices = self.slices.values().map(|(slice, shapes)| (slice, &**shapes));
            let mut catalog = Catalog::new(slices, &Vec::from_iter(self.taint_rules.values()));
            for (id, holds) in &self.holds {
                catalog.set_holds(id, holds.iter().map(Hold::device));
            }
            catalog
        })
    }

    /// Makes a change to a claim or to its assumed allocation, and brings its holds up to date.
    fn change_claim<T>(&mut self, claim: &Key, change: impl FnOnce(&mut Self) -> T) -> T {
        let before = self.holds_of(claim);
        let former_pod = self.extended_owner(claim);
        let result = change(self);
        self.follow_extended_owner(claim, former_pod);
        let mut touched = Vec::from_iter(before.iter().map(|hold| hold.device().id.clone()));
        for id in &touched {
            if let Some(holds) = self.holds.get_mut(id) {
                holds.retain(|hold| hold.claim != *claim);
                if holds.is_empty() {
                    self.holds.remove(id);
                }
            }
        }
        for hold in self.holds_of(claim) {
            let id = hold.device().id.clone();
            self.holds.entry(id.clone()).or_insert_with(|| Vec::with_capacity(1)).push(hold);
            touched.push(id);
        }
        if let Some(catalog) = self.catalog.get_mut() {
            for id in &touched {
                catalog.set_holds(id, self.holds.get(id).into_iter().flatten().map(Hold::device));
            }
        }
        result
    }

    fn extended_owner(&self, claim: &Key) -> Option<Key> {
        let (pod, _) =
            self.claim(claim).filter(|it| it.is_for_extended_resources)?.owner.as_ref()?;
        Some(claim.sibling(pod.clone()))
    }

    fn follow_extended_owner(&mut self, claim: &Key, former: Option<Key>) {
        if let Some(pod) = former
            && let Some(claims) = self.extended_claims.get_mut(&pod)
        {
            claims.retain(|each| each != claim);
            if claims.is_empty() {
                self.extended_claims.remove(&pod);
            }
        }
        if let Some(pod) = self.extended_owner(claim) {
            self.extended_claims.entry(pod).or_default().push(claim.clone());
        }
    }

    /// What the claim shows, and what is assumed beyond that. Admin access holds nothing.
    fn holds_of(&self, claim: &Key) -> Vec<Hold> {
        let shown = self.claims.get(claim).and_then(|claim| claim.allocation.as_ref());
        let mut holds: Vec<Hold> = Vec::new();
        for allocation in shown.into_iter().chain(self.assumed.get(claim)) {
            let earlier = holds.len();
            for (index, device) in allocation.devices.iter().enumerate() {
                let is_same = |hold: &Hold| {
                    (&hold.device().id, &hold.device().share) == (&device.id, &device.share)
                };
                if !device.has_admin_access && !holds[..earlier].iter().any(is_same) {
                    holds.push(Hold {
                        claim: claim.clone(),
                        allocation: allocation.clone(),
                        index,
                    });
                }
            }
        }
        holds
    }
}
