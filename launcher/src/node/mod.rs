//! Runs ranks on this machine, and decides how their job ended.
//!
//! One loop waits for signals, the ranks' sockets and deadlines. Output has a thread of its own, so a reader that
//! stalls holds back the ranks that write, and nothing else.

mod descendants;
mod memory;
mod server;
mod spawn;
mod start;
mod supervisor;
mod witness;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use rmpi_boot::Locality;
use rustix::thread::CpuSet;
pub use supervisor::run;

use crate::failure::Failure;
use crate::output::{Archive, Style};
use crate::tree::Layout;

/// What a node is to run.
pub struct Plan {
    /// Those of the job's programs that run here, by their number.
    pub programs: BTreeMap<usize, Program>,
    pub layout: Layout,
    pub secret: [u8; 16],
    /// One for each rank of this node, in ascending order.
    pub seats: Vec<Seat>,
    pub node_cpus: usize,
    pub numa_nodes: usize,
    /// The rank that reads standard input.
    pub stdin: Option<u32>,
    pub style: Style,
    pub archive: Option<Archive>,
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
    pub rank: u32,
    pub app: usize,
    pub mask: Option<CpuSet>,
    pub locality: Locality,
}
