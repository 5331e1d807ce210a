//! Tells whether a lack of memory has killed a rank, and which limit was met.

use std::fs;
use std::path::{Path, PathBuf};

/// For the first and the second version of cgroups: the controller's name in `/proc/self/cgroup`, where it is mounted,
/// the file that counts the kernel's kills, and the one with the limit.
const VERSIONS: [[&str; 4]; 2] = [
    ["memory", "/sys/fs/cgroup/memory", "memory.oom_control", "memory.limit_in_bytes"],
    ["", "/sys/fs/cgroup", "memory.events", "memory.max"],
];
/// The first version's way to say that there is no limit is a number above this.
const UNLIMITED: u64 = 1 << 62;

/// Watches the kernel's count of the processes that it has killed for memory: in this cgroup, or else on this host.
pub struct Kills {
    counter: PathBuf,
    before: Option<u64>,
    limit_file: &'static str,
}

fn count(counter: &Path) -> Option<u64> {
    fs::read_to_string(counter).ok()?.lines().find_map(|line| line.strip_prefix("oom_kill ")?.parse().ok())
}

impl Kills {
    pub fn watch() -> Self {
        let groups = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
        let own = VERSIONS.into_iter().find_map(|[controller, mount, counter, limit_file]| {
            let path = groups.lines().find_map(|line| {
                let (controllers, path) = line.split_once(':')?.1.split_once(":/")?;
                controllers.split(',').any(|name| name == controller).then_some(path)
            })?;
            // A container may see its own cgroup as the root, and a cgroup may lack the controller.
            let folder = Path::new(mount).join(path);
            let mut counters = folder.ancestors().map(|folder| folder.join(counter));
            counters.find_map(|counter| Some(Self { before: Some(count(&counter)?), counter, limit_file }))
        });
        own.unwrap_or_else(|| {
            let counter = PathBuf::from("/proc/vmstat");
            Self { before: count(&counter), counter, limit_file: VERSIONS[1][3] }
        })
    }

    /// A clause for a rank that `signal` has ended, or nothing.
    pub fn explain(&self, signal: i32) -> String {
        match signal {
            libc::SIGKILL if self.before.is_some() && count(&self.counter) > self.before => match self.least_limit() {
                Some((bytes, file)) => {
                    format!(
                        "; the kernel has killed for lack of memory, and {} allows {} MiB",
                        file.display(),
                        bytes >> 20
                    )
                }
                None => "; the kernel has killed for lack of memory on that host".into(),
            },
            // So ends a program whose allocation has failed.
            libc::SIGABRT | libc::SIGSEGV => rmpi_base::limits::on_memory(),
            _ => String::new(),
        }
    }

    fn least_limit(&self) -> Option<(u64, PathBuf)> {
        let files = self.counter.ancestors().map(|folder| folder.join(self.limit_file));
        let limits = files.filter_map(|file| Some((fs::read_to_string(&file).ok()?.trim().parse().ok()?, file)));
        limits.min().filter(|&(bytes, _)| bytes < UNLIMITED)
    }
}
