//! Finds what the ranks have started, even in other sessions.

use std::collections::BTreeMap;
use std::fs;

use rustix::process::{self, Pid, WaitId, WaitIdOptions};

/// Whether this process has a child, alive or not.
pub fn any() -> bool {
    process::waitid(WaitId::All, WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT).is_ok()
}

/// Makes orphans of the job this process's children, and says whether it did. A launcher that was executed with
/// children of its own, such as the `tee` of `> >(tee log)`, could not tell theirs from the job's.
pub fn adopt_orphans() -> bool {
    !any() && process::set_child_subreaper(Some(process::getpid())).is_ok()
}

/// Every descendant of `roots` with its process group.
pub fn of(roots: impl IntoIterator<Item = Pid>) -> Vec<(Pid, Pid)> {
    // The /proc of another PID namespace has other numbers.
    if !fs::read_link("/proc/self").is_ok_and(|own| own.as_os_str() == &*std::process::id().to_string()) {
        return Vec::new();
    }
    let mut children = BTreeMap::<i32, Vec<(Pid, Pid)>>::new();
    for entry in fs::read_dir("/proc").into_iter().flatten().flatten() {
        let family = || {
            let pid = Pid::from_raw(entry.file_name().to_str()?.parse().ok()?)?;
            let stat = fs::read(entry.path().join("stat")).ok()?;
            let after_name = str::from_utf8(stat.rsplit(|&byte| byte == b')').next()?).ok()?;
            let mut numbers = after_name.split_whitespace().skip(1).map(|field| field.parse::<i32>().ok());
            Some((numbers.next()??, (pid, Pid::from_raw(numbers.next()??.max(0))?)))
        };
        if let Some((parent, child)) = family() {
            children.entry(parent).or_default().push(child);
        }
    }
    let mut found = Vec::new();
    let mut parents: Vec<_> = roots.into_iter().collect();
    while let Some(parent) = parents.pop() {
        let next = children.remove(&parent.as_raw_pid()).unwrap_or_default();
        parents.extend(next.iter().map(|&(pid, _)| pid));
        found.extend(next);
    }
    found
}
