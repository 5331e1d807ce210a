//! Finds the errors of a program that MPI need not report, and that often do no harm until something else changes.
//!
//! The C interface hands over each call that matters. Sends and receives are made here in its place; other calls are
//! looked at before they run. No check ever leaves a job waiting that would otherwise go on. Communicators that span
//! jobs get only the checks that one rank can make alone, since the other job may not be checked.

mod agreement;
mod buffers;
mod findings;
mod held;
mod leftovers;
pub(crate) mod linger;
mod messages;
mod pairing;
mod place;
mod python;
mod signature;

pub(crate) use agreement::Turns;
pub use agreement::agree;
pub use buffers::{Flight, Footprint};
pub use held::hold;
pub(crate) use leftovers::{finish, finish_alone};
pub use leftovers::{freed, made};
pub use linger::waiting;
pub use messages::{claim, init, receive_claimed, run, start};
pub use place::Place;
use rmpi_mca::Param;

pub(crate) static ENABLED: Param<bool> =
    Param::new("mpi_check", false, "Reports the program's latent errors in its use of MPI, as rmpirun --check does.");

pub(crate) static FATAL: Param<bool> =
    Param::new("mpi_check_fatal", false, "Makes the first error that checking finds end the job, with status 36.");

pub(crate) static PATIENCE: Param<usize> = Param::new(
    "mpi_check_patience",
    10,
    "For how many seconds checking lets a standard send wait for its receive, to find programs that depend on \
     buffering. 0 turns that check off.",
);

/// The value of one of these parameters.
fn setting<T: rmpi_mca::Kind>(parameter: &Param<T>) -> T::Output {
    crate::engine::or_abort(crate::engine::Engine::get()).settings().get(parameter)
}

/// This process.
fn me() -> rmpi_base::Peer {
    crate::engine::or_abort(crate::engine::Engine::get()).job().me
}
