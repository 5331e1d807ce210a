//! The topology as hwloc sees it.

use hwlocality::object::types::ObjectType;
use rmpi_base::{Error, Result, error};
use rmpi_boot::Locality;

use crate::{Cpu, Topology, allowed_cpus};

fn failed(cause: impl std::fmt::Display) -> Error {
    error!(Other, "hwloc cannot describe this machine: {cause}")
}

impl Topology {
    /// The CPUs that this process's mask and cpuset allow, unless `HWLOC_SYNTHETIC` describes another machine.
    pub fn load() -> Result<Self> {
        // The x86 backend visits every CPU to learn what the kernel has already told.
        let builder = hwlocality::Topology::builder().without_component("x86").map_err(failed)?;
        let mut topology = Self::flatten(&builder.build().map_err(failed)?);
        let invented = topology.invented;
        let allowed = allowed_cpus()?;
        topology.retain(|cpu| invented || allowed.binary_search(&(cpu.number as u32)).is_ok())?;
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
}
