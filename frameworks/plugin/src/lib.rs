//! Components in shared libraries: the table that they are used through, the macros that write it, and their loader.
//!
//! A component's crate needs only this one. It implements the framework's ordinary trait and [`LoadableBtl`] or
//! [`LoadableColl`], and names the type in [`export_btl!`] or [`export_coll!`]. rmpi's side is in [`host`].
//!
//! Invariants:
//! - Only the structures of [`table`] cross, so the two sides share no Rust type, allocator or compiler version.
//! - Libraries are loaded only from the paths that the user names, and are never unloaded.
//! - This crate calls frameworks only.

pub mod export;
pub mod host;
pub mod table;
#[cfg(test)]
mod tests;

pub use export::{Job, LoadableBtl, LoadableColl};
pub use rmpi_base as base;
pub use rmpi_btl as btl;
pub use rmpi_coll as coll;
pub use rmpi_datatype as datatype;
pub use rmpi_mca as mca;
