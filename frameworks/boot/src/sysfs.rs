//! Where CPUs lie, as a few files of sysfs tell, for those who do not link hwloc.

use std::fs;
use std::path::PathBuf;

use rustix::thread::{CpuSet, sched_getaffinity};

use crate::Locality;

/// The kernel's numbers of the CPUs that this thread may use.
pub fn allowed_cpus() -> std::io::Result<Vec<u32>> {
    let mask = sched_getaffinity(None)?;
    Ok((0..CpuSet::MAX_CPU).filter(|&cpu| mask.is_set(cpu)).map(|cpu| cpu as u32).collect())
}

/// The first CPU of `list`, which reads like `0-3,8`, if all of `cpus` are in it.
fn holder(list: &str, cpus: &[u32]) -> Option<u32> {
    let range = |item: &str| {
        let (first, last) = item.split_once('-').unwrap_or((item, item));
        Some(first.parse::<u32>().ok()?..=last.parse().ok()?)
    };
    let ranges: Vec<_> = list.trim().split(',').map(range).collect::<Option<_>>()?;
    cpus.iter().all(|cpu| ranges.iter().any(|range| range.contains(cpu))).then(|| *ranges[0].start())
}

/// The objects that hold all of `cpus`. Each but the NUMA node has the number of its first CPU.
pub fn locate(cpus: &[u32]) -> Locality {
    let folder = PathBuf::from(format!("/sys/devices/system/cpu/cpu{}", cpus.first().unwrap_or(&0)));
    let read = |file: &str| fs::read_to_string(folder.join(file)).ok();
    let shared = |file: &str| holder(&read(file)?, cpus);
    let cache = |level: &str| {
        let mut levels = (0..).map_while(|index| read(&format!("cache/index{index}/level")));
        shared(&format!("cache/index{}/shared_cpu_list", levels.position(|found| found.trim() == level)?))
    };
    let mut entries = fs::read_dir(&folder).into_iter().flatten().flatten();
    let numa = entries.find_map(|entry| entry.file_name().to_str()?.strip_prefix("node")?.parse::<u32>().ok());
    Locality {
        package: shared("topology/core_siblings_list"),
        numa: numa.filter(|node| shared(&format!("node{node}/cpulist")).is_some()),
        l3: cache("3"),
        l2: cache("2"),
        l1: cache("1"),
        core: shared("topology/thread_siblings_list"),
        pu: cpus.first().copied().filter(|_| cpus.len() == 1),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lists_of_cpus_are_read_or_refused() {
        assert_eq!((holder("4-7,12\n", &[5, 12]), holder("4-7,12\n", &[5, 8])), (Some(4), None));
        let (words, mut random) = ([",", "0", "3", "4294967296", "-", " ", "\n", "é"], fastrand::Rng::with_seed(3));
        for _ in 0..20_000 {
            let text: String = (0..random.usize(..8)).map(|_| words[random.usize(..words.len())]).collect();
            assert!(holder(&text, &[1]).is_none_or(|_| text.contains('-')));
        }
    }
}
