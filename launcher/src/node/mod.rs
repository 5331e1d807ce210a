//! Runs ranks on this machine, and decides how their job ended.
//!
//! One loop waits for signals, the ranks' sockets and deadlines. Output has a thread of its own, so a reader that
//! stalls holds back the ranks that write, and nothing else.

mod descendants;
mod exchange;
mod server;
mod signals;
mod spawn;
mod start;
mod stdin;
mod supervisor;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io;
use std::path::PathBuf;
use std::time::Duration;

use rmpi_boot::Locality;
use rustix::thread::CpuSet;
pub use supervisor::run;

use crate::output::Style;

/// What a node is to run.
pub struct Plan {
    pub programs: Vec<Program>,
    /// One for each rank.
    pub seats: Vec<Seat>,
    pub node_cpus: usize,
    pub numa_nodes: usize,
    pub universe: u32,
    /// The rank that reads standard input.
    pub stdin: Option<u32>,
    pub style: Style,
    pub timeout: Option<Duration>,
}

pub struct Program {
    /// The executable, if it was found.
    pub path: Option<PathBuf>,
    /// The name as typed, and the arguments.
    pub arguments: Vec<OsString>,
    pub environment: BTreeMap<OsString, OsString>,
    pub directory: Option<PathBuf>,
}

/// What a rank runs, and where.
pub struct Seat {
    pub app: usize,
    pub mask: Option<CpuSet>,
    pub locality: Locality,
}

/// Why a job failed.
#[derive(Debug)]
pub struct Failure {
    /// The exit status, never 0.
    pub status: u8,
    /// The line for the user; empty where a shell would be silent too.
    pub cause: String,
}

impl Failure {
    fn of_rank(rank: u32, status: u8, what: impl std::fmt::Display) -> Self {
        Self { status, cause: format!("rank {rank} on {}{what}", crate::host_name()) }
    }
}

impl<E: Into<io::Error>> From<E> for Failure {
    /// A system call of the launcher's own has failed.
    fn from(error: E) -> Self {
        let error = error.into();
        let limit = match error.raw_os_error() {
            Some(libc::EMFILE) => "; raise `ulimit -n`",
            Some(libc::EAGAIN) => "; raise `ulimit -u` or the container's limit on processes",
            _ => "",
        };
        Self { status: 1, cause: format!("cannot run the job on {}: {error}{limit}", crate::host_name()) }
    }
}
