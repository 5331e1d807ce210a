//! The topology as the kernel tells it, for a build without hwloc.

use std::collections::HashMap;

use rmpi_base::Result;
use rmpi_boot::sysfs;

use crate::{Cpu, Level, Topology, allowed_cpus};

pub fn load() -> Result<Topology> {
    let cpu = |number: u32| Cpu { number: number as usize, path: sysfs::locate(&[number]).into() };
    let cpus = numbered(allowed_cpus()?.into_iter().map(cpu).collect());
    Ok(Topology { cpus, numa_nodes: rmpi_boot::numa_nodes(), invented: false })
}

/// Puts together the CPUs that share an object, and counts the objects of each level from zero, as hwloc does.
fn numbered(mut cpus: Vec<Cpu>) -> Vec<Cpu> {
    for Cpu { path, .. } in &mut cpus {
        path[Level::Core as usize] = path[Level::Core as usize].or(path[Level::Thread as usize]);
    }
    cpus.sort_by_key(|cpu| cpu.path);
    for level in (0..=Level::Thread as usize).filter(|&level| level != Level::Numa as usize) {
        let mut numbers = HashMap::new();
        for object in cpus.iter_mut().filter_map(|cpu| cpu.path[level].as_mut()) {
            let next = numbers.len() as u32;
            *object = *numbers.entry(*object).or_insert(next);
        }
    }
    cpus
}

#[cfg(all(test, feature = "hwloc"))]
mod tests {
    use super::*;

    #[test]
    fn the_kernel_and_hwloc_group_this_machine_alike() {
        let [kernel, hwloc] = [load().unwrap(), Topology::load().unwrap()];
        for &(_, level) in Level::NAMES {
            let groups = |it: &Topology| Vec::from_iter(it.objects(level).into_iter().map(|object| it.list(object)));
            assert_eq!(groups(&kernel), groups(&hwloc), "{level:?}");
        }
    }

    #[test]
    fn interleaved_packages_and_threads_come_out_as_hwloc_has_them() {
        // The kernel counts across packages first and hardware threads last, and names an object by its first CPU.
        let cpu = |number: u32| {
            let (package, core) = (Some(number % 2), Some(number % 4));
            Cpu { number: number as usize, path: [package, package, package, None, None, core, Some(number)] }
        };
        let machine = Topology::synthetic("package:2 [numa] l3:1 core:2 pu:2(indexes=0,4,2,6,1,5,3,7)").unwrap();
        assert_eq!(numbered((0..8).map(cpu).collect()), machine.cpus);
    }
}
