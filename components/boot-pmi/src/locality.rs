//! Where the launcher has put this process. A few files of sysfs tell, so that ranks need not link hwloc.

use std::path::Path;
use std::{fs, io};

use rmpi_boot::Locality;
use rustix::thread::{CpuSet, sched_getaffinity};
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
pub struct Place {
    pub cpus: Vec<u32>,
    /// The CPUs that a quota pays for, if they are fewer.
    pub quota: Option<usize>,
    pub locality: Locality,
}

impl Place {
    pub fn of_this_process() -> io::Result<Self> {
        let mask = sched_getaffinity(None)?;
        let cpus: Vec<_> = (0..CpuSet::MAX_CPU).filter(|&cpu| mask.is_set(cpu)).map(|cpu| cpu as u32).collect();
        let folder = format!("/sys/devices/system/cpu/cpu{}", cpus.first().unwrap_or(&0));
        let quota = Some(rmpi_boot::usable_cpus()).filter(|&usable| usable < cpus.len());
        Ok(Self { locality: locate(Path::new(&folder), &cpus), quota, cpus })
    }
}

/// The first CPU of `list`, which reads like `0-3,8`, if all of `cpus` are in it.
pub fn holder(list: &str, cpus: &[u32]) -> Option<u32> {
    let range = |item: &str| {
        let (first, last) = item.split_once('-').unwrap_or((item, item));
        Some(first.parse::<u32>().ok()?..=last.parse().ok()?)
    };
    let ranges: Vec<_> = list.trim().split(',').map(range).collect::<Option<_>>()?;
    cpus.iter().all(|cpu| ranges.iter().any(|range| range.contains(cpu))).then(|| *ranges[0].start())
}

/// `folder` describes one of `cpus`.
fn locate(folder: &Path, cpus: &[u32]) -> Locality {
    let read = |file: &str| fs::read_to_string(folder.join(file)).ok();
    let shared = |file: &str| holder(&read(file)?, cpus);
    let cache = |level: &str| {
        let mut levels = (0..).map_while(|index| read(&format!("cache/index{index}/level")));
        shared(&format!("cache/index{}/shared_cpu_list", levels.position(|found| found.trim() == level)?))
    };
    let mut entries = fs::read_dir(folder).into_iter().flatten().flatten();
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
