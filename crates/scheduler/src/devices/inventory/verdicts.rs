//! Remembers what each selector says of each device, so that CEL runs once for the two.

use std::{
    cell::{Cell, RefCell},
    collections::hash_map::Entry,
    sync::{
        Arc,
        atomic::{AtomicU8, Ordering::Relaxed},
    },
};

use foldhash::HashMap;
use lodesman_objects::{
    Name,
    devices::{Attribute, Device, QualifiedName, ResourceSlice},
};

use crate::devices::selector::{Allowance, DeviceSelector};

/// Each costs its program, and a byte for each shape. The least recently used one makes room.
const MOST_SELECTORS: usize = 256;

const UNKNOWN: u8 = 0;
const MATCH: u8 = 1;
const MISMATCH: u8 = 2;
const ERROR: u8 = 3;

/// Devices that no selector can tell apart have the same shape.
pub(in crate::devices) type Shape = u32;

type Compiled = Result<MemoisedSelector, String>;

#[derive(Default)]
pub(super) struct Verdicts {
    /// Each shape, with the number of devices that have it.
    shapes: HashMap<Visible, (Shape, usize)>,
    unused_shapes: Vec<Shape>,
    /// Each selector, with the value of `uses` when it was last used.
    selectors: RefCell<HashMap<Name, (Compiled, u64)>>,
    uses: Cell<u64>,
}

/// All that a selector can see of a device.
#[derive(PartialEq, Eq, Hash)]
struct Visible {
    driver: Name,
    attributes: Box<[(QualifiedName, Attribute)]>,
    capacities: Box<[(QualifiedName, Name)]>,
    is_shareable: bool,
}

#[derive(Clone)]
pub(in crate::devices) struct MemoisedSelector {
    pub expression: Name,
    compiled: Arc<DeviceSelector>,
    by_shape: Arc<[AtomicU8]>,
}

#[derive(Clone, Copy, PartialEq)]
pub(in crate::devices) enum Verdict {
    Match,
    Mismatch,
    Error,
}

impl Verdicts {
    /// Returns the shape of each of the slice's devices.
    pub fn learn(&mut self, slice: &ResourceSlice) -> Box<[Shape]> {
        let shape_of = |device| {
            let next = self.shapes.len() as Shape;
            let new = || (self.unused_shapes.pop().unwrap_or(next), 0);
            let (shape, count) = self.shapes.entry(Visible::of(slice, device)).or_insert_with(new);
            *count += 1;
            *shape
        };
        slice.devices.iter().map(shape_of).collect()
    }

    pub fn forget(&mut self, slice: &ResourceSlice) {
        for device in &slice.devices {
            let Entry::Occupied(mut known) = self.shapes.entry(Visible::of(slice, device)) else {
                continue;
            };
            known.get_mut().1 -= 1;
            if known.get().1 > 0 {
                continue;
            }
            let (shape, _) = known.remove();
            self.unused_shapes.push(shape);
            let selectors = self.selectors.get_mut().values().flat_map(|(selector, _)| selector);
            for verdict in selectors.filter_map(|selector| selector.by_shape.get(shape as usize)) {
                verdict.store(UNKNOWN, Relaxed);
            }
        }
    }

    /// The result is valid until a slice changes.
    pub fn selector(&self, expression: &Name) -> Result<MemoisedSelector, String> {
        let mut selectors = self.selectors.borrow_mut();
        if selectors.len() >= MOST_SELECTORS && !selectors.contains_key(expression) {
            let oldest = selectors.values().map(|(_, used)| *used).min();
            selectors.retain(|_, (_, used)| Some(*used) != oldest);
        }
        let (selector, used) = selectors.entry(expression.clone()).or_insert_with(|| {
            let selector = DeviceSelector::compile(expression).map(|compiled| MemoisedSelector {
                expression: expression.clone(),
                compiled: Arc::new(compiled),
                by_shape: Arc::new([]),
            });
            (selector, 0)
        });
        *used = self.uses.replace(self.uses.get() + 1);
        let shapes = self.shapes.len() + self.unused_shapes.len();
        if let Ok(MemoisedSelector { by_shape, .. }) = selector
            && by_shape.len() < shapes
        {
            let known =
                |shape| by_shape.get(shape).map_or(UNKNOWN, |it: &AtomicU8| it.load(Relaxed));
            *by_shape = (0..shapes.next_power_of_two()).map(known).map(AtomicU8::new).collect();
        }
        selector.clone()
    }
}

impl Visible {
    fn of(slice: &ResourceSlice, device: &Device) -> Self {
        let capacities = device.capacities.iter();
        Self {
            driver: slice.driver.clone(),
            attributes: device.attributes.clone(),
            capacities: capacities.map(|it| (it.name.clone(), it.value.written.clone())).collect(),
            is_shareable: device.is_shareable,
        }
    }
}

impl MemoisedSelector {
    /// Asks for the device only if the verdict is not known yet.
    #[inline]
    pub fn verdict<'a>(
        &self,
        shape: Shape,
        allowance: &Allowance,
        device: impl FnOnce() -> (&'a Name, &'a Device),
    ) -> Verdict {
        let known = &self.by_shape[shape as usize];
        if known.load(Relaxed) == UNKNOWN {
            let (driver, device) = device();
            let Some(verdict) = self.compiled.matches_within(allowance, driver, device) else {
                return Verdict::Error;
            };
            known.store(verdict.map_or(ERROR, |it| if it { MATCH } else { MISMATCH }), Relaxed);
        }
        match known.load(Relaxed) {
            MATCH => Verdict::Match,
            MISMATCH => Verdict::Mismatch,
            _ => Verdict::Error,
        }
    }

    /// The cause of a [`Verdict::Error`]. Causes are not kept, since a pod needs only one.
    pub fn error(&self, driver: &Name, device: &Device) -> String {
        self.compiled.matches(driver, device).err().unwrap_or_else(|| {
            format!("cost limit of {} for all devices together exceeded", Allowance::LIMIT)
        })
    }
}
