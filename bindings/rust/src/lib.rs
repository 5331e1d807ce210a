//! A safe Rust API for MPI.
//!
//! ```
//! use rmpi::prelude::*;
//!
//! rmpi::run(|world| {
//!     let total = world.all_reduce_one(world.rank(), Sum)?;
//!     println!("rank {} of {}: the ranks add up to {total}", world.rank(), world.size());
//!     Ok(())
//! });
//! ```
//!
//! The operations of [`PointToPoint`], [`Collectives`] and [`NeighborCollectives`] each have one name. Called on a
//! [`Comm`] they block; in [`Comm::scope`] and [`Comm::start`] they do not; [`Comm::persistent`] sets one up for many
//! starts.
//!
//! This crate converts and checks arguments and calls `rmpi-runtime`; it holds no MPI logic. No safe code can free or
//! touch a buffer in flight, or see a received value that is not valid for its type.

mod buf;
mod coll;
mod comm;
mod data;
mod file;
mod form;
mod group;
mod inter;
mod life;
pub mod op;
mod p2p;
mod shared;
mod status;
mod topology;
pub mod tuning;
mod values;
mod window;

pub use buf::Buf;
pub use coll::{Collectives, NeighborCollectives};
pub use comm::Comm;
pub use data::{Data, Runs, repair_enum};
pub use file::File;
pub use form::{Form, Persistent, Plan, Planned, Scope, ScopedRequest as Request, Transfer};
pub use group::Group;
pub use inter::{InterComm, parent};
pub use life::{abort, finalize, init, processor_name, run};
pub use op::Op;
pub use p2p::PointToPoint;
pub use rmpi_base::{Class, Error, Result};
/// ```
/// #[derive(Clone, Copy, rmpi::Data)]
/// enum Kind { Proton, Electron }
///
/// #[derive(Clone, Copy, rmpi::Data)]
/// struct Particle { kind: Kind, position: [f64; 3], alive: bool }
/// ```
///
/// Ranks that run different programs, or one in C, agree on the layout only with `#[repr(C)]`.
///
/// ```compile_fail,E0277
/// #[derive(Clone, Copy, rmpi::Data)]
/// struct Pointing { name: &'static str }
/// ```
///
/// ```compile_fail
/// #[derive(Clone, Copy, rmpi::Data)]
/// enum Shape { Point, Circle(f64) }
/// ```
///
pub use rmpi_macros::Data;
/// ```no_run
/// use rmpi::prelude::*;
///
/// #[rmpi::test(ranks = 4)]
/// fn ranks_add_up(world: &Comm) -> rmpi::Result<()> {
///     assert_eq!(world.all_reduce_one(world.rank(), Sum)?, 6);
///     Ok(())
/// }
/// ```
///
/// It needs `rmpi-test` under `[dev-dependencies]`. `ranks = [1, 2, 5]` runs a job for each number, and
/// `timeout = SECONDS` limits each job, by default to 300. An error or a panic on any rank ends the job and fails the
/// test.
///
pub use rmpi_macros::test;
pub use shared::SharedVec;
pub use status::{ANY_TAG, MAX_TAG, Source, Status};
pub use topology::{Grid, balanced_dims};
pub use window::{Atomic, Epoch, Number, Replace, Window};

/// The names that nearly every program needs.
pub mod prelude {
    pub use crate::op::{Commutative, Max, Min, Product, Sum};
    pub use crate::{ANY_TAG, Collectives, Comm, Data, NeighborCollectives, PointToPoint, SharedVec, Source, Status};
}

#[cfg(doctest)]
#[doc = include_str!("../../../docs/rust.md")]
#[doc = include_str!("../../../docs/one-sided.md")]
struct Manual;
