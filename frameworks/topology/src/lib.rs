//! The CPUs and caches of a node as hwloc sees them, and the placement of ranks on them.
//!
//! A [`Topology`] is plain data: the CPUs that this process may use, in an order that keeps together those that share
//! a core, a cache, a NUMA node or a package. So every such object, and every rank's share, is a range of positions.
//! Only launchers load one; ranks get their [`Locality`] from the boot framework.

mod placement;

use std::ops::Range;

use hwlocality::object::types::ObjectType;
pub use placement::{Binding, Policy};
use rmpi_base::{Error, Result, bail, error};
use rmpi_boot::Locality;
use rustix::thread::{CpuSet, sched_getaffinity};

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

fn failed(cause: impl std::fmt::Display) -> Error {
    error!(Other, "hwloc cannot describe this machine: {cause}")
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

    /// The CPUs that this process's mask and cpuset allow, unless `HWLOC_SYNTHETIC` describes another machine.
    pub fn load() -> Result<Self> {
        // The x86 backend visits every CPU to learn what the kernel has already told.
        let builder = hwlocality::Topology::builder().without_component("x86").map_err(failed)?;
        let mut topology = Self::flatten(&builder.build().map_err(failed)?);
        let invented = topology.invented;
        let mask = sched_getaffinity(None).map_err(|cause| error!(Other, "cannot read the CPU mask: {cause}"))?;
        topology.retain(|cpu| invented || (cpu.number < CpuSet::MAX_CPU && mask.is_set(cpu.number)))?;
        Ok(topology)
    }

    /// An invented machine in hwloc's notation, such as `package:2 l3:2 core:4 pu:2`.
    pub fn synthetic(description: &str) -> Result<Self> {
        let builder = hwlocality::Topology::builder().from_synthetic(description).map_err(failed)?;
        Ok(Self::flatten(&builder.build().map_err(failed)?))
    }

    fn flatten(tree: &hwlocality::Topology) -> Self {
        use ObjectType::{Core, L1Cache, L2Cache, L3Cache, NUMANode, PU, Package};
        let cpus = tree.objects_with_type(PU).filter_map(|pu| {
            let above = |kind| pu.ancestors().find(|it| it.object_type() == kind).map(|it| it.logical_index() as u32);
            let own = Some(pu.logical_index() as u32);
            let locality = Locality {
                package: above(Package),
                numa: pu.nodeset().and_then(|nodes| nodes.first_set()).map(|node| usize::from(node) as u32),
                l3: above(L3Cache),
                l2: above(L2Cache),
                l1: above(L1Cache),
                core: above(Core).or(own),
                pu: own,
            };
            Some(Cpu { number: pu.os_index()?, path: locality.into() })
        });
        Self {
            cpus: cpus.collect(),
            numa_nodes: tree.objects_with_type(NUMANode).count(),
            invented: !tree.is_this_system(),
        }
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
