//! Which CPUs the ranks get.

use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

use crate::{Run, job};

const MASK: &str = "grep Cpus_allowed_list /proc/self/status | cut -f2";

/// Limits this thread and its children to its last `count` CPUs, if it may keep that many busy.
fn confine(count: usize) -> Option<Vec<String>> {
    let (allowed, mut mask) = (sched_getaffinity(None).unwrap(), CpuSet::new());
    let cpus = (0..CpuSet::MAX_CPU).rev().filter(|&cpu| allowed.is_set(cpu)).take(count);
    let mut cpus: Vec<_> = cpus.inspect(|&cpu| mask.set(cpu)).map(|cpu| cpu.to_string()).collect();
    cpus.sort();
    sched_setaffinity(None, &mask).unwrap();
    (rmpi_boot::usable_cpus() == count).then_some(cpus)
}

#[test]
fn no_rank_leaves_the_mask() {
    let cpu = confine(1).unwrap().remove(0);
    for flags in ["-n 2", "-n 2 --bind-to core", "-n 2 --map-by package"] {
        assert_eq!(job(flags, MASK).run().lines(), [&cpu, &cpu]);
    }
    assert_eq!(job("", "echo $OMPI_COMM_WORLD_SIZE").run().lines(), ["1"]);
    assert_eq!(job("-n 2", "rank place").run().lines(), ["true crowded=true"; 2]);
    job("-n 1 --report-bindings", "true").run().says(0, &["rank 0", &format!("CPUs {cpu}")]);
    job("-n 2 --nooversubscribe", "true").run().says(2, &["only 1"]);
}

#[test]
fn ranks_share_the_cpus_equally_or_are_not_pinned() {
    let Some(cpus) = confine(2) else { return };
    let both = crate::shell(MASK).run();
    assert_eq!(job("-n 2", MASK).run().lines(), cpus);
    assert_eq!(job("-n 2", "rank place").run().lines(), ["true crowded=false"; 2]);
    for (flags, size) in [("-n 1", 1), ("-n 3", 3), ("-n 2 --bind-to none", 2)] {
        assert_eq!(job(flags, MASK).run().lines(), both.lines().repeat(size));
    }
}
