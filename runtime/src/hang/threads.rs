//! Whether the threads that do not wait in MPI can ever run again, by what the kernel says of them.

use std::fs;

use crate::engine::{HELPER_NAME, events};

/// The library's threads that never end a wait by themselves. The second keeps the fabric's registrations true, the
/// third tells event loops of work, and the rest deal with other jobs, for which a stuck rank does not wait.
const BYSTANDERS: [&str; 7] =
    [HELPER_NAME, "rmpi-pages", events::NAME, "rmpi-door", "rmpi-greeter", "rmpi-watcher", "rmpi-spawner"];

/// If no thread outside `waiting` can go on by itself: each of them, and how often it has left its CPU. The program's
/// threads count only if they `may_call` MPI, and the library's others always do.
pub(super) fn blocked(waiting: &[i32], may_call: bool) -> Option<Vec<(i32, u64)>> {
    let number = |entry: std::io::Result<fs::DirEntry>| entry.ok()?.file_name().to_str()?.parse().ok();
    let all: Vec<i32> = fs::read_dir("/proc/self/task").ok()?.map(number).collect::<Option<_>>()?;
    let mut found = Vec::new();
    for &thread in all.iter().filter(|thread| !waiting.contains(thread)) {
        let read = |file| fs::read(format!("/proc/self/task/{thread}/{file}")).ok();
        let status = read("status")?;
        let status = String::from_utf8_lossy(&status);
        let field = |name| status.lines().find_map(|line| line.strip_prefix(name)).map(str::trim);
        let (name, state) = (field("Name:")?, field("State:")?);
        if BYSTANDERS.contains(&name) || !(may_call || name.starts_with("rmpi-")) || state.starts_with('Z') {
            continue;
        }
        if !state.starts_with('S') || !waits_for_a_thread(str::from_utf8(&read("syscall")?).ok()?, &all)? {
            return None;
        }
        found.push((thread, field("voluntary_ctxt_switches:")?.parse().ok()?));
    }
    Some(found)
}

/// Whether this system call has no time limit, and only one of `threads` can end it.
fn waits_for_a_thread(syscall: &str, threads: &[i32]) -> Option<bool> {
    let mut words = syscall.split_whitespace();
    let number: libc::c_long = words.next()?.parse().ok()?;
    let mut argument = || u64::from_str_radix(words.next()?.strip_prefix("0x")?, 16).ok();
    let (_, operation, value, limit) = (argument()?, argument()? as i32, argument()? as i32, argument()?);
    let command = operation & !(libc::FUTEX_PRIVATE_FLAG | libc::FUTEX_CLOCK_REALTIME);
    // `pthread_join` uses a shared futex, which holds the number of the thread that it waits for. Small numbers may as
    // well be the state of a lock that other processes share.
    let is_private = operation & libc::FUTEX_PRIVATE_FLAG != 0 || (value > 3 && threads.contains(&value));
    let is_wait = number == libc::SYS_futex && [libc::FUTEX_WAIT, libc::FUTEX_WAIT_BITSET].contains(&command);
    Some(is_wait && is_private && limit == 0)
}
