//! MPI's objects and their semantics, a module per chapter of the standard.
//!
//! This is the only crate that names components. The bindings call it, and no constant of any ABI reaches it: objects
//! are known by [`handle::Handle`]s. No user callback runs under a lock.

pub mod attribute;
pub mod check;
pub mod coll;
pub mod comm;
pub mod datatype;
pub mod dynamic;
pub mod engine;
pub mod errors;
pub mod file;
mod foreign;
pub mod group;
pub mod handle;
mod hang;
pub mod info;
pub mod life;
pub mod memory;
pub mod name;
pub mod op;
pub mod p2p;
mod partitioned;
pub mod profile;
mod registry;
pub mod request;
pub mod session;
mod sync;
pub mod tools;
pub mod topology;
pub mod watch;
pub mod window;

pub use registry::{plugin, registry, settings};
