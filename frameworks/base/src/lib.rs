//! Errors and identifiers that every part of rmpi shares.
//!
//! This crate calls nothing, and holds no constant of any ABI.

mod error;
mod ids;

pub use error::{Class, Error, Result};
pub use ids::{ContextId, Peer, Rank, Tag};
