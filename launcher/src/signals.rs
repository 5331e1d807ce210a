//! Signals as events, and their names.

use std::ffi::{CStr, c_int};
use std::os::fd::{AsFd, BorrowedFd, FromRawFd, OwnedFd};
use std::{io, mem, ptr};

use libc::{SIGCHLD, SIGCONT, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP, SIGTTIN, SIGUSR1, SIGUSR2};

const WATCHED: [c_int; 9] = [SIGCHLD, SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2, SIGTSTP, SIGCONT];

pub struct Signals {
    queue: OwnedFd,
    /// The mask that the launcher started with, which the ranks inherit.
    pub original: libc::sigset_t,
}

impl Signals {
    /// Blocks the watched signals in this thread and those that it starts.
    pub fn watch() -> io::Result<Self> {
        // SAFETY: the sets and the action are plain data, valid when zeroed; the descriptor is new.
        unsafe {
            let (mut set, mut original, mut hangup) = mem::zeroed::<(_, _, libc::sigaction)>();
            libc::sigaction(SIGHUP, ptr::null(), &mut hangup);
            let under_nohup = hangup.sa_sigaction == libc::SIG_IGN;
            for signal in WATCHED.into_iter().filter(|&signal| signal != SIGHUP || !under_nohup) {
                libc::sigaddset(&mut set, signal);
            }
            // Were it ignored, the kernel would discard the ranks' statuses.
            libc::signal(SIGCHLD, libc::SIG_DFL);
            let queue = libc::signalfd(-1, &set, libc::SFD_CLOEXEC | libc::SFD_NONBLOCK);
            if queue < 0 {
                return Err(io::Error::last_os_error());
            }
            // Reading the terminal from the background then fails, instead of stopping the launcher.
            libc::sigaddset(&mut set, SIGTTIN);
            libc::pthread_sigmask(libc::SIG_BLOCK, &set, &mut original);
            Ok(Self { queue: OwnedFd::from_raw_fd(queue), original })
        }
    }

    /// The next signal that has arrived.
    pub fn take(&self) -> Option<c_int> {
        let mut info = [0; size_of::<libc::signalfd_siginfo>()];
        rustix::io::read(&self.queue, &mut info).ok()?;
        info.first_chunk().copied().map(c_int::from_ne_bytes)
    }
}

impl AsFd for Signals {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.queue.as_fd()
    }
}

/// As in `signal 11 (Segmentation fault)`.
pub fn describe(signal: c_int) -> String {
    // SAFETY: `strsignal` gives a string for any number, valid until this thread calls it again.
    let meaning = unsafe { CStr::from_ptr(libc::strsignal(signal)) }.to_string_lossy();
    format!("signal {signal} ({meaning})")
}
