//! Dynamic resource allocation: which devices there are, who holds them, and which ones a pod's
//! claims can have on a node. The DynamicResources plugin puts this to use.

pub(crate) mod allocator;
mod inventory;
pub(crate) mod selector;

pub(crate) use self::inventory::Devices;
