//! Keeps the registrations of buffers for as long as the kernel vouches for their pages.

use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;

use crate::fabric::Registration;
use crate::monitor::{MONITOR, Monitor};

const CAPACITY: usize = 1024;

/// A buffer's registrations, on the first rail and perhaps on further ones.
pub(crate) struct Pinned {
    pub bytes: Range<usize>,
    pub rails: Vec<Registration>,
}

struct Entry {
    pinned: Rc<Pinned>,
    used: u64,
}

#[derive(Default)]
pub(crate) struct Cache {
    /// Set once there has been an entry.
    monitor: Option<&'static Monitor>,
    /// By kind of access and first byte.
    entries: BTreeMap<(u32, usize), Entry>,
    /// The monitor's changes that have been acted on.
    seen: usize,
    clock: u64,
}

impl Cache {
    /// Registrations that cover `bytes` for `access`: kept ones, or those that `register` makes.
    pub fn get(
        &mut self,
        bytes: Range<usize>,
        access: u32,
        mut register: impl FnMut() -> Option<Pinned>,
    ) -> Option<Rc<Pinned>> {
        let Some(monitor) = *MONITOR else { return register().map(Rc::new) };
        let settled = monitor.is_settled(bytes.start);
        self.drop_changed(monitor);
        self.clock += 1;
        let nearest = self.entries.range_mut((access, 0)..=(access, bytes.start)).next_back();
        if let Some((_, entry)) = nearest.filter(|(_, entry)| settled && entry.pinned.bytes.end >= bytes.end) {
            entry.used = self.clock;
            return Some(entry.pinned.clone());
        }
        if self.entries.len() >= CAPACITY {
            self.evict(monitor, CAPACITY / 4);
        }
        // The kept registrations may be what has used up the memory that can be locked.
        let pinned = register().or_else(|| self.evict(monitor, usize::MAX).then(register)?).map(Rc::new)?;
        if monitor.watch(&bytes) {
            self.monitor = Some(monitor);
            self.entries.insert((access, bytes.start), Entry { pinned: pinned.clone(), used: self.clock });
        }
        Some(pinned)
    }

    /// Unpins what the application has given back to the kernel.
    #[inline]
    pub fn tidy(&mut self) {
        if let Some(monitor) = self.monitor.filter(|monitor| monitor.changes() != self.seen) {
            self.drop_changed(monitor);
        }
    }

    fn drop_changed(&mut self, monitor: &Monitor) {
        for (start, end) in monitor.changed(&mut self.seen) {
            self.entries.retain(|_, Entry { pinned, .. }| pinned.bytes.end <= start || end <= pinned.bytes.start);
        }
    }

    /// Drops up to `count` entries, the longest unused first. Returns whether there was any.
    fn evict(&mut self, monitor: &Monitor, count: usize) -> bool {
        let mut ages: Vec<_> = self.entries.iter().map(|(&key, entry)| (entry.used, key)).collect();
        ages.sort_unstable();
        for (_, key) in ages.iter().take(count) {
            if let Some(entry) = self.entries.remove(key) {
                monitor.forget(&entry.pinned.bytes);
                self.drop_changed(monitor);
            }
        }
        !ages.is_empty()
    }
}
