//! Derives the size of each budget from the machine, for when no flag sets it.

use std::fs;

use lodesman_serving::CONNECTION_LIMIT;
use rustix::process::{Resource, getrlimit};

const GIBIBYTE: usize = 1 << 30;
/// The descriptors set aside for the process itself: its runtimes, watches and files.
const OWN_DESCRIPTORS: usize = 64;

/// Half of what the container may use, since the route table and idle connections need room too.
pub(super) fn memory() -> usize {
    let read = |path| fs::read_to_string(path).ok();
    let cgroup = ["/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"];
    let limits = cgroup.into_iter().filter_map(|path| read(path)?.trim().parse::<usize>().ok());
    let machine = read("/proc/meminfo").and_then(|text| {
        let total = text.strip_prefix("MemTotal:")?.split_whitespace().next()?;
        Some(total.parse::<usize>().ok()?.saturating_mul(1024))
    });
    limits.chain(machine).min().map_or(GIBIBYTE, |bytes| bytes / 2)
}

/// Half of the disk's free space, since other pods of the node are likely to share that disk.
pub(super) fn spool() -> usize {
    let disk = rustix::fs::statvfs(std::env::temp_dir());
    let free = disk.map_or(0, |disk| disk.f_bavail.saturating_mul(disk.f_frsize));
    usize::try_from(free / 2).unwrap_or(usize::MAX).max(GIBIBYTE)
}

/// The limit on open files, less what the probes, the webhook and the process itself need.
pub(super) fn descriptors() -> usize {
    let limit = getrlimit(Resource::Nofile).current.and_then(|limit| usize::try_from(limit).ok());
    let limit = limit.unwrap_or(usize::MAX);
    let reserve = (limit / 4).clamp(OWN_DESCRIPTORS, OWN_DESCRIPTORS + 2 * CONNECTION_LIMIT);
    limit.saturating_sub(reserve).max(limit / 3)
}
