//! What [checking](crate::check) and [profiling](crate::profile) share.
//!
//! While either is on, [`life::is_plain`](crate::life::is_plain) is false, and the C interface then shows them each
//! call. Nothing else in the runtime asks whether they are on, so they cost an ordinary job nothing.

mod arguments;
pub(crate) mod post;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::time::Instant;

pub use arguments::{Collective, Data, Manner, Transfer};
use rmpi_base::Result;
use rmpi_boot::Job;
use rmpi_coll::Form;
use rmpi_mca::Settings;

use crate::comm::Comm;
use crate::{check, profile};

const PROFILE: u32 = 1;
const CHECK: u32 = 2;

static ON: AtomicU32 = AtomicU32::new(0);
static SHOWN: AtomicBool = AtomicBool::new(false);

/// Says, before MPI starts, that the program's interface can show its calls.
pub fn volunteer() {
    SHOWN.store(true, Relaxed);
}

/// Whether calls are checked.
pub fn checks() -> bool {
    ON.load(Relaxed) & CHECK != 0
}

/// Whether calls are timed.
pub fn profiles() -> bool {
    ON.load(Relaxed) & PROFILE != 0
}

fn asked(settings: &Settings) -> u32 {
    (CHECK * u32::from(settings.get(&check::ENABLED))) | (PROFILE * u32::from(settings.get(&profile::ENABLED)))
}

/// What this rank would turn on. Both need every rank's part, so the job takes the least wish.
pub(crate) fn wish(settings: &Settings) -> u32 {
    if SHOWN.load(Relaxed) { asked(settings) } else { 0 }
}

/// Turns on what the ranks have `agreed`.
pub(crate) fn start(agreed: u32, settings: &Settings, job: &Job) {
    ON.store(agreed, Relaxed);
    if asked(settings) & !agreed != 0 && job.me.0 == 0 {
        eprintln!(
            "rmpi: checking and profiling are off unless all ranks ask for them and use the C or Fortran interface"
        );
    }
    if profiles() {
        profile::start();
    }
}

/// Says that this rank has made its last call on `world`: even the callbacks of `MPI_Finalize` have run.
pub(crate) fn arrive(world: &Arc<Comm>) {
    if checks() {
        check::agree(world, Form::Blocking, None, check::Place::here("MPI_Finalize"));
    }
}

/// Prints the reports, together with all ranks, which have all come to the end of `MPI_Finalize`. This one has been
/// waiting for that `since`. `is_last` says that it has no session open.
pub(crate) fn finish(world: &Comm, since: Instant, is_last: bool) -> Result<()> {
    if profiles() {
        profile::finish(world, since)?;
    }
    if checks() {
        check::finish(world, is_last)?;
    }
    // No rank may leave while another still needs a message of the reports from it.
    if checks() || profiles() { world.last_barrier() } else { Ok(()) }
}

/// Follows the last use of MPI, which is `together` with all ranks or this one's own.
pub(crate) fn leave(together: bool, job: &Job) {
    if checks() && !together {
        check::finish_alone(job.me);
    }
    if profiles() && !crate::life::initialized() && job.me.0 == 0 {
        eprintln!("rmpi: there is no profile of a program that uses only sessions: MPI_Finalize gathers it");
    }
    post::abandon();
}
