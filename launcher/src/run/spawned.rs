//! What is different when a rank runs `rmpirun` for `MPI_Comm_spawn`: it ends with that rank, and leaves the last word
//! to it. Standard input is then a socket to the rank.

use std::process::ExitCode;
use std::{env, io, mem, ptr};

use rmpi_base::Result;
use rmpi_boot::{LAUNCHER_VARIABLE, PARENT_VARIABLE, SPAWN_VARIABLE};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::net::{SendFlags, send};
use rustix::process::{Pid, Signal, set_parent_process_death_signal};
use rustix::thread::{sched_getaffinity, sched_setaffinity};

use super::Ending;

/// Returns whether this is such a launcher.
///
/// # Safety
/// No other thread may be running.
pub unsafe fn enter() -> bool {
    let is_spawned = env::var_os(SPAWN_VARIABLE).is_some();
    // SAFETY: the caller is the only thread. An ordinary job has no parents, even if a spawned rank starts it.
    unsafe { env::remove_var(if is_spawned { SPAWN_VARIABLE } else { PARENT_VARIABLE }) };
    if !is_spawned {
        return false;
    }
    // SAFETY: a zeroed set is empty. The thread that started this process takes no signals.
    unsafe { libc::sigprocmask(libc::SIG_SETMASK, &mem::zeroed(), ptr::null_mut()) };
    _ = set_parent_process_death_signal(Some(Signal::TERM));
    if poll(&mut [PollFd::new(&io::stdin(), PollFlags::RDHUP)], Some(&Timespec::default())) == Ok(1) {
        rmpi_boot::exit_now(1);
    }
    // The rank may be bound to a small share of what its job may use.
    let launcher = env::var(LAUNCHER_VARIABLE).ok().and_then(|pid| Pid::from_raw(pid.parse::<i32>().ok()?.max(0)));
    _ = sched_getaffinity(launcher).and_then(|cpus| sched_setaffinity(None, &cpus));
    true
}

/// Tells the rank the status and its cause.
pub fn report(outcome: Result<Ending>) -> ExitCode {
    let (status, cause) = outcome.unwrap_or_else(|error| (2, error.to_string()));
    _ = send(io::stdin(), &[&[status], cause.as_bytes()].concat(), SendFlags::NOSIGNAL);
    status.into()
}
