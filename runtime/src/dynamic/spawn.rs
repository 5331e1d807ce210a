//! Spawning. The root starts the new job with the name of a private port, to which that job connects in `MPI_Init`.

use std::env;
use std::sync::{Arc, OnceLock, Weak};

use rmpi_base::Result;
use rmpi_boot::{Job, PARENT_VARIABLE};
use rmpi_btl_socket::Address;

use super::directory::job_id;
use super::launch::{self, Program};
use super::meeting::share;
use super::ports::call;
use crate::comm::Comm;
use crate::engine::boot;
use crate::handle::Handle;

static PARENT: OnceLock<Weak<Comm>> = OnceLock::new();

/// What came of a spawn.
pub struct Spawned {
    /// For each program, how many processes were asked for, and how many of those were to be started.
    pub counts: Vec<[u32; 2]>,
    /// The intercommunicator with them.
    pub comm: Result<Arc<Comm>>,
}

/// What a spawned job is told by its parent.
struct Lineage {
    family: u64,
    universe: u32,
    port: String,
}

/// `None` unless this job was spawned. A program that a rank runs only inherits the variable.
fn lineage() -> Option<&'static Lineage> {
    static LINEAGE: OnceLock<Option<Lineage>> = OnceLock::new();
    let read = || {
        let value = env::var(PARENT_VARIABLE).ok().filter(|_| boot().is_ok_and(|boot| !boot.speaks_for_job()))?;
        let mut fields = value.split(':');
        let (family, universe) = (fields.next()?.parse().ok()?, fields.next()?.parse().ok()?);
        Some(Lineage { family, universe, port: fields.next()?.into() })
    };
    LINEAGE.get_or_init(read).as_ref()
}

pub(super) fn is_spawned() -> bool {
    lineage().is_some()
}

/// What a job shares with all that it spawns, and they in turn.
pub(super) fn family() -> u64 {
    lineage().map_or_else(job_id, |lineage| lineage.family)
}

/// `MPI_UNIVERSE_SIZE`, which a spawned job inherits.
pub fn universe_size(job: &Job) -> u32 {
    job.universe.max(lineage().map_or(0, |lineage| lineage.universe))
}

/// The [`Lineage`] of a job of `size` ranks that this `job` spawns. Its universe holds at least the two of them.
pub(super) fn bequest(job: &Job, size: u32, port: &Address) -> String {
    format!("{}:{}:{port}", family(), universe_size(job).max(size.saturating_add(job.size() as u32)))
}

/// Connects the world to the group that has spawned it, if one has.
pub(crate) fn meet_parent() -> Result<()> {
    let Some(Lineage { port, .. }) = lineage() else { return Ok(()) };
    let world = Comm::WORLD.get()?;
    let comm = world.meet_over(world.gather_round(0)?, || call(port, None));
    let comm = comm.map_err(|failure| failure.context("cannot join the job that spawned this one"))?;
    comm.name.set("MPI_COMM_PARENT");
    PARENT.get_or_init(|| Arc::downgrade(&comm));
    Ok(())
}

/// The intercommunicator with the group that has spawned this job, until it is freed.
pub fn parent() -> Option<Handle<Comm>> {
    let comm = PARENT.get()?.upgrade()?;
    comm.handle().get().is_ok_and(|live| Arc::ptr_eq(&live, &comm)).then(|| comm.handle())
}

impl Comm {
    /// Starts a job and waits until it has initialized. Only the `root` runs `programs`.
    pub fn spawn<'a>(&self, root: i32, programs: impl FnOnce() -> Result<Vec<Program<'a>>>) -> Result<Spawned> {
        let (scaffold, root) = self.gather_round(root)?;
        let mut plan = Vec::new();
        let counts = share(&scaffold, root, || {
            for program in programs()? {
                plan.push((program.granted()?, program));
            }
            Ok(plan.iter().flat_map(|(granted, program)| [program.most, *granted]).collect())
        })?;
        let comm = self.meet_over((scaffold, root), || launch::start(&plan));
        Ok(Spawned { counts: counts.as_chunks().0.to_vec(), comm })
    }
}
