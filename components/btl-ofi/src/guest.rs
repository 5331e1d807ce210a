//! Starts libfabric without letting it take over the process.

use std::sync::{Mutex, PoisonError};
use std::{env, mem, ptr};

use libfabric_sys::Api;
use rmpi_base::{Result, error};

/// What libfabric and the libraries under it are told, unless the user has set the variable.
const ENVIRONMENT: &[(&str, &str)] = &[
    // The PSM libraries would install signal handlers and pin the process.
    ("IPATH_NO_BACKTRACE", "1"),
    ("HFI_NO_BACKTRACE", "1"),
    ("IPATH_NO_CPUAFFINITY", "1"),
    ("HFI_NO_CPUAFFINITY", "1"),
    // The transport has its own cache. Of libfabric's monitors, one rewrites libc and the other misses punched holes.
    ("FI_MR_CACHE_MONITOR", "disabled"),
    // On older kernels efa would abort at the first fork.
    ("FI_EFA_FORK_SAFE", "1"),
    // With a staging buffer, TCP would report a send as complete while its bytes still need a poll.
    ("FI_TCP_STAGING_SBUF_SIZE", "0"),
    ("FI_NET_STAGING_SBUF_SIZE", "0"),
    // 2.x sets aside a thousand buffers of this size for tagged messages, which this transport never sends.
    ("FI_TCP_MAX_RX_SIZE", "128"),
];

/// Loads the library called `name`.
pub(crate) fn load(name: &str) -> Result<Api> {
    // SAFETY: the user vouches that this is libfabric.
    unsafe { Api::load(name.as_ref()) }.map_err(|cause| {
        let cause = std::error::Error::source(&cause).map_or_else(|| cause.to_string(), ToString::to_string);
        error!(
            Other,
            "the ofi transport needs libfabric, which could not be loaded ({cause}); install it (libfabric1 on Debian \
             and Ubuntu, libfabric elsewhere) or give its path with --mca btl_ofi_library PATH"
        )
    })
}

/// Runs `start` under [`ENVIRONMENT`], for a job of `ranks`, then restores the environment and the signal handlers.
pub(crate) fn contained<T>(ranks: usize, start: impl FnOnce() -> T) -> T {
    static TURN: Mutex<()> = Mutex::new(());
    let _turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);

    // Layered providers size their queues by this. Its default suits a large job, but is too much for some devices.
    let ranks = ranks.min(1024).to_string();
    let wanted = ENVIRONMENT.iter().copied().chain([("FI_UNIVERSE_SIZE", ranks.as_str())]);
    let added: Vec<_> = wanted.filter(|(name, _)| env::var_os(name).is_none()).collect();
    let before: Vec<_> = (1..=libc::SIGRTMAX()).map(|signal| (signal, disposition(signal))).collect();
    for (name, value) in &added {
        // SAFETY: libfabric takes these settings in no other way. As with any MPI, the application's C threads must
        // leave the environment alone during initialisation.
        unsafe { env::set_var(name, value) };
    }
    let started = start();
    for (name, _) in &added {
        // SAFETY: as above.
        unsafe { env::remove_var(name) };
    }
    for (signal, action) in before {
        if disposition(signal).sa_sigaction != action.sa_sigaction {
            // SAFETY: this puts back what the process had.
            unsafe { libc::sigaction(signal, &action, ptr::null_mut()) };
        }
    }
    started
}

/// What the process does on `signal`.
pub(crate) fn disposition(signal: i32) -> libc::sigaction {
    // SAFETY: zero is a valid `sigaction`, and without a new action the call only reads.
    unsafe {
        let mut action = mem::zeroed();
        libc::sigaction(signal, ptr::null(), &mut action);
        action
    }
}
