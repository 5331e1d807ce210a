//! The contract between a rank and whatever started it.
//!
//! A boot component tells a rank who it is, lets ranks exchange a few bytes before any transport works, and hands out
//! the memory that the ranks of a node share. This crate names no component.

use std::os::fd::BorrowedFd;

use rmpi_base::{Peer, Result};

/// Where a rank runs. Each field is hwloc's logical index of the object that holds all of the rank's CPUs, or `None`
/// where they span several.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Locality {
    /// The socket.
    pub package: Option<u32>,
    /// The NUMA node, by the kernel's number.
    pub numa: Option<u32>,
    /// The last-level cache.
    pub l3: Option<u32>,
    /// The second-level cache.
    pub l2: Option<u32>,
    /// The first-level data cache.
    pub l1: Option<u32>,
    /// The core.
    pub core: Option<u32>,
    /// The hardware thread.
    pub pu: Option<u32>,
}

/// A rank on this node.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Neighbour {
    /// Its rank in the job.
    pub peer: Peer,
    /// Where it runs.
    pub locality: Locality,
}

/// What a rank knows of its job from the start.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Job {
    /// This process.
    pub me: Peer,
    /// The node of each rank, numbered from 0. Its length is the size of the job.
    pub node_of: Vec<u32>,
    /// The ranks on this node, this one included, in ascending order.
    pub neighbours: Vec<Neighbour>,
    /// The CPUs that the ranks of this node may use together, by mask, cpuset and quota.
    pub node_cpus: usize,
    /// The NUMA nodes of this machine.
    pub numa_nodes: usize,
    /// Which of the job's programs this is: `MPI_APPNUM`.
    pub app: u32,
    /// `MPI_UNIVERSE_SIZE`.
    pub universe: u32,
    /// Random bytes that only the job's own processes know.
    pub secret: [u8; 16],
}

impl Job {
    /// The number of ranks.
    pub fn size(&self) -> usize {
        self.node_of.len()
    }

    /// The position of `peer` among [`Job::neighbours`], if it is on this node.
    pub fn local_index(&self, peer: Peer) -> Option<usize> {
        self.neighbours.binary_search_by_key(&peer, |neighbour| neighbour.peer).ok()
    }

    /// Whether this node runs more ranks than it has CPUs for.
    pub fn crowded(&self) -> bool {
        self.neighbours.len() > self.node_cpus
    }
}

/// A rank's line to its launcher. Any thread may use it.
pub trait Boot: Send + Sync {
    /// The job.
    fn job(&self) -> &Job;

    /// A file without a name, empty at first, that all ranks of this node share and nobody else can open.
    fn node_memory(&self) -> BorrowedFd<'_>;

    /// Makes `value` known under `key` to every rank that passes the next fence.
    fn publish(&self, key: &str, value: &[u8]) -> Result<()>;

    /// Waits for all ranks of the job, and returns the least `vote`. Fails, naming the rank, if one has ended.
    fn fence(&self, vote: u32) -> Result<u32>;

    /// What `peer` published under `key` before the last fence.
    fn lookup(&self, peer: Peer, key: &str) -> Result<Option<Vec<u8>>>;

    /// Says whether this rank is between the start and the end of its use of MPI. Exiting in between fails the job.
    fn set_active(&self, active: bool) -> Result<()>;

    /// Ends the whole job with a failure. The launcher prints `cause`, once, with this rank and its host.
    fn abort(&self, code: i32, cause: &str) -> !;
}
