//! The contract of a collective component.
//!
//! A collective operation is a [`Call`]. A [`Module`] runs it as an `async fn` over a [`Team`], so one body serves the
//! blocking, non-blocking and persistent forms, and the simulator. Futures are polled outside any lock, with a waker
//! that does nothing. This crate calls the datatype framework only.
//!
//! Invariants of every module:
//! - Whether it takes a call, and how it cuts the data, depends only on what all ranks share: byte counts, the root,
//!   the operation's properties and the shape of the team.
//! - It works when no send ends before its receive is posted.
//! - It combines non-commutative operands in rank order, and gives every rank the same bits on every run.
//! - It ends every operation that it started, even after one has failed.

mod blocks;
mod call;
mod nodes;
mod peers;
mod reduction;
mod scratch;
mod team;

use rmpi_base::Result;

pub use blocks::{Blocks, Cuts};
pub use call::{Call, Exchange, Function, Gather, Neighbors, Reduce, ReduceScatter, Root, Scatter};
pub use nodes::{Layout, Nodes};
pub use peers::{Batch, Peers, Pending};
pub use reduction::{Merge, Reduction, Side, UserFunction};
pub use scratch::Scratch;
pub use team::Team;

/// How a call was made. All ranks make a call in the same form.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    /// The rank stays in the call until it ends. Non-blocking calls that it started earlier may still be under way.
    Blocking,
    /// Several can be under way. They are first polled in the same order on every rank.
    Nonblocking,
    /// A start of a persistent request. Ranks may start these in different orders.
    Persistent,
}

/// What a module did with a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub enum Outcome {
    /// The call has ended on this rank.
    Done,
    /// No buffer was written. Every rank declines alike, and the module of next lower priority gets the call.
    Declined,
}

/// What every coll component is to the runtime, built in or loaded. Each call is offered to the modules in order of
/// priority. One that never declines implements [`Complete`] instead.
pub trait Module {
    /// Runs `call` or declines it. Failures of messages are kept by the team; an `Err` is the module's own.
    fn offer<T: Team>(&self, peers: Peers<'_, T>, call: &Call, form: Form) -> impl Future<Output = Result<Outcome>>;
}

/// A module that runs every call among any peers, so that larger algorithms can use it for their steps.
pub trait Complete {
    /// Runs `call`.
    fn run<T: Team>(&self, peers: Peers<'_, T>, call: &Call) -> impl Future<Output = Result<()>>;
}

impl<C: Complete> Module for C {
    async fn offer<T: Team>(&self, peers: Peers<'_, T>, call: &Call, _: Form) -> Result<Outcome> {
        self.run(peers, call).await.map(|()| Outcome::Done)
    }
}
