//! The CPUs and caches of a node, and the placement of ranks on them.
//!
//! A [`Topology`] is plain data: the CPUs that this process may use, in an order that keeps together those that share
//! a core, a cache, a NUMA node or a package. So every such object, and every rank's share, is a range of positions.
//! Only launchers load one; ranks get their [`Locality`] from the boot framework.
//!
//! With the feature `hwloc`, which a build of the whole workspace has, hwloc finds them. Without it they are read from
//! sysfs, so that the launcher builds and runs with no system library.

#[cfg(feature = "hwloc")]
mod hwloc;
#[cfg(any(test, not(feature = "hwloc")))]
mod kernel;
mod placement;

use std::ops::Range;

pub use placement::{Binding, Policy};
use rmpi_base::{Result, bail, error};
use rmpi_boot::Locality;
use rustix::thread::CpuSet;

/// A kind of object that holds CPUs, from the widest to the narrowest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[allow(missing_docs, reason = "the variants are the fields of `Locality`")]
pub enum Level {
    Package,
    Numa,
    L3,
    L2,
    L1,
    Core,
    Thread,
}

impl Level {
    /// The levels by Open MPI's names, the usual name of each first.
    pub const NAMES: &[(&str, Level)] = &[
        ("package", Level::Package),
        ("numa", Level::Numa),
        ("l3cache", Level::L3),
        ("l2cache", Level::L2),
        ("l1cache", Level::L1),
        ("core", Level::Core),
        ("hwthread", Level::Thread),
        ("socket", Level::Package),
    ];
}

/// A hardware thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cpu {
    /// The kernel's number for it.
    pub number: usize,
    /// The object that holds it at each [`Level`], where the machine has that level.
    pub path: [Option<u32>; 7],
}

/// The usable CPUs of a node. There is at least one.
#[derive(Clone, Debug)]
pub struct Topology {
    cpus: Vec<Cpu>,
    numa_nodes: usize,
    invented: bool,
}

fn allowed_cpus() -> Result<Vec<u32>> {
    rmpi_boot::sysfs::allowed_cpus().map_err(|cause| error!(Other, "cannot read the CPU mask: {cause}"))
}

impl Topology {
    /// Keeps hwloc from loading its plugins, which only find devices and take ten times as long as the rest.
    ///
    /// # Safety
    /// This sets an environment variable, so no other thread may be running.
    pub unsafe fn skip_plugins() {
        // SAFETY: the caller is the only thread.
        unsafe { std::env::set_var("HWLOC_PLUGINS_PATH", "") };
    }

    /// The CPUs that this process's mask and cpuset allow.
    #[cfg(not(feature = "hwloc"))]
    pub fn load() -> Result<Self> {
        kernel::load()
    }

    /// Leaves only the CPUs that `keep` accepts.
    pub fn retain(&mut self, keep: impl Fn(&Cpu) -> bool) -> Result<()> {
        if !self.cpus.iter().any(&keep) {
            bail!(Arg, "none of the CPUs that this process may use is left");
        }
        self.cpus.retain(keep);
        Ok(())
    }

    /// The CPUs.
    pub fn cpus(&self) -> &[Cpu] {
        &self.cpus
    }

    /// Whether this is not the machine that the process runs on, so that nothing can be bound to it.
    pub fn is_invented(&self) -> bool {
        self.invented
    }

    /// The NUMA nodes of the machine.
    pub fn numa_nodes(&self) -> usize {
        self.numa_nodes
    }

    /// The objects of `level`, in order. Where the machine lacks the level, it counts as one such object.
    pub fn objects(&self, level: Level) -> Vec<Range<usize>> {
        let groups = self.cpus.chunk_by(|a, b| a.path[level as usize] == b.path[level as usize]);
        groups.scan(0, |end, group| Some(std::mem::replace(end, *end + group.len())..*end)).collect()
    }

    /// The objects that hold all CPUs of the non-empty `share`.
    pub fn locality(&self, share: Range<usize>) -> Locality {
        let cpus = &self.cpus[share];
        std::array::from_fn(|level| {
            cpus[0].path[level].filter(|&it| cpus.iter().all(|cpu| cpu.path[level] == Some(it)))
        })
        .into()
    }

    /// `share` as an affinity mask.
    pub fn mask(&self, share: Range<usize>) -> CpuSet {
        let mut mask = CpuSet::new();
        self.cpus[share].iter().for_each(|cpu| mask.set(cpu.number));
        mask
    }

    /// The kernel's numbers of `share`, as in `0-3,8`.
    pub fn list(&self, share: Range<usize>) -> String {
        let mut numbers: Vec<_> = self.cpus[share].iter().map(|cpu| cpu.number).collect();
        numbers.sort_unstable();
        ranges(&numbers)
    }
}

/// Ascending `numbers`, as in `0-3,8`.
pub fn ranges(numbers: &[usize]) -> String {
    let runs = numbers.chunk_by(|a, b| a + 1 == *b).map(|run| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    });
    runs.collect::<Vec<_>>().join(",")
}
