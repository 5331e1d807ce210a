//! Splits by what processes share. A process belongs to a piece of hardware if the launcher bound it within that piece.

use std::sync::Arc;

use rmpi_base::{Peer, Result};
use rmpi_boot::Job;

use super::Comm;
use crate::dynamic::color_offset;
use crate::engine::Engine;
use crate::info::Info;
use crate::session::Session;

const RESOURCE_KEY: &str = "mpi_hw_resource_type";
const SCHEME: &str = "hwloc://";

/// The levels from the widest to the narrowest: the node, then the fields of a `Locality`. hwloc's name comes first.
const LEVELS: [&[&str]; 8] = [
    &["Machine", "mpi_shared_memory", "host", "node"],
    &["Package", "socket"],
    &["NUMANode", "numa"],
    &["L3Cache", "l3", "l3dcache", "l3ucache"],
    &["L2Cache", "l2", "l2dcache", "l2ucache"],
    &["L1Cache", "l1", "l1dcache", "l1ucache"],
    &["Core"],
    &["PU", "hwthread"],
];

/// What the members of each new communicator share.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SplitType {
    /// Memory.
    Shared,
    /// The kind of hardware that the info key `mpi_hw_resource_type` names.
    Guided,
    /// The widest kind of hardware that not all share. Its name is put under that key.
    Unguided,
    /// As `Guided`, or the process set that the key `mpi_pset_name` names.
    ResourceGuided,
}

/// The piece of hardware at `level` that holds `peer`, if it is one and on this node.
fn piece(job: &Job, level: usize, peer: Peer) -> Option<u32> {
    let path: [Option<u32>; 7] = job.neighbours[job.local_index(peer)?].locality.into();
    level.checked_sub(1).map_or(Some(0), |field| path[field])
}

/// A colour for this process's piece at `level`: the first process of the job in it.
fn color(job: &Job, level: usize) -> Option<u32> {
    let own = Some(piece(job, level, job.me)?);
    job.neighbours.iter().find(|neighbour| piece(job, level, neighbour.peer) == own).map(|first| first.peer.0)
}

fn level_named(name: &str) -> Option<usize> {
    let name = name.trim().to_ascii_lowercase();
    let name = name.strip_prefix(SCHEME).unwrap_or(&name);
    LEVELS.iter().position(|names| names.iter().any(|known| known.eq_ignore_ascii_case(name)))
}

fn name_of(level: usize) -> String {
    [SCHEME, LEVELS[level][0]].concat()
}

/// For each kind of hardware, whether this process is confined to one piece of it.
pub fn hardware_info() -> Result<Info> {
    let job = Engine::get()?.job();
    Ok((0..LEVELS.len()).map(|level| (name_of(level), piece(job, level, job.me).is_some())).collect())
}

impl Comm {
    /// Splits by `kind`. A process gets no communicator without a kind, or if it is not within one such resource.
    pub fn split_type(&self, kind: Option<SplitType>, key: i32, info: Option<&Info>) -> Result<Option<Arc<Comm>>> {
        let job = Engine::get()?.job();
        let hint = |key| info?.get(key);
        let guided = || color(job, level_named(&hint(RESOURCE_KEY)?)?);
        let color = kind.and_then(|kind| match kind {
            SplitType::Shared => color(job, 0),
            SplitType::Guided => guided(),
            SplitType::ResourceGuided => hint("mpi_pset_name").map_or_else(guided, |name| {
                self.session()?;
                Some(Session::pset(&name).ok()?.peers().next()?.0)
            }),
            SplitType::Unguided => {
                let level = self.first_unshared_level(job)?;
                color(job, level).inspect(|_| info.into_iter().for_each(|info| info.set(RESOURCE_KEY, name_of(level))))
            }
        });
        let offset = if self.ties.spans_jobs() { color_offset(self.members()) } else { 0 };
        self.split(color.map(|color| color + offset), key)
    }

    fn first_unshared_level(&self, job: &Job) -> Option<usize> {
        (0..LEVELS.len()).find(|&level| self.members().any(|peer| piece(job, level, peer) != piece(job, level, job.me)))
    }
}
