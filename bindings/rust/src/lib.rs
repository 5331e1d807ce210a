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

#![deny(missing_docs)]

mod buf;
mod coll;
mod comm;
mod data;
mod form;
mod life;
pub mod op;
mod p2p;
mod shared;
mod status;

pub use buf::Buf;
pub use coll::{Collectives, NeighborCollectives};
pub use comm::Comm;
pub use data::{Data, Runs};
pub use form::{Form, Persistent, Plan, Planned, Scope, ScopedRequest as Request, Transfer};
pub use life::{abort, finalize, init, processor_name, run};
pub use op::Op;
pub use p2p::PointToPoint;
pub use rmpi_base::{Class, Error, Result};
pub use shared::SharedVec;
pub use status::{ANY_TAG, MAX_TAG, Source, Status};

/// The names that nearly every program needs.
pub mod prelude {
    pub use crate::op::{Commutative, Max, Min, Product, Sum};
    pub use crate::{ANY_TAG, Collectives, Comm, Data, NeighborCollectives, PointToPoint, SharedVec, Source, Status};
}
