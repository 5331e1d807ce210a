//! One-sided communication with ranks that share no memory: by RDMA where it pays, and by messages otherwise.
//!
//! An [`Origin`] gathers accesses and synchronisation for each target into batches. The target's [`Server`] works
//! through an origin's batches in order and answers each, so a lock, some accesses and an unlock take one round trip.
//! Neither side blocks or touches a transport: they go through a [`Port`].
//!
//! Invariants:
//! - An origin that asks [`Origin::has_room`] between calls holds a bounded number of bytes, and so do its targets.
//! - RDMA starts only once the target's lock is granted, and ends before the unlock or the complete is sent.
//! - No batch makes a server touch memory outside its window.

mod link;
mod origin;
mod server;
#[cfg(test)]
mod tests;
mod wire;

use rmpi_base::{Rank, Result};
use rmpi_btl::Direction;
use rmpi_datatype::Buffer;
use rmpi_mca::{Component, Param};

pub use origin::{Depth, Mark, Origin};
pub use server::Server;

/// The length from which an access goes by RDMA.
pub static RDMA_FROM: Param<usize> = Param::new(
    "osc_rdma_min_size",
    8 << 10,
    "The bytes from which a contiguous put or get to another node goes by RDMA. Shorter ones travel together in messages.",
);

/// The component, under the name of its counterpart in Open MPI.
pub static COMPONENT: Component =
    Component::new("osc", "rdma", 20, "Windows over any transport, by RDMA and messages.")
        .params(&[&RDMA_FROM])
        .aliases(&["pt2pt"]);

/// How an origin reaches its targets. The buffer of each call stays valid until its ticket has ended.
pub trait Port {
    /// Names something under way.
    type Ticket;

    /// Starts to send a batch to the server of `target`. Batches arrive in order.
    fn send(&self, target: Rank, batch: &Buffer) -> Result<Self::Ticket>;

    /// Starts to receive that server's next answer.
    fn receive(&self, target: Rank, answer: Buffer) -> Result<Self::Ticket>;

    /// Whether [`Port::copy`] is worth trying for `len` bytes.
    fn copies(&self, target: Rank, len: usize) -> bool;

    /// Starts RDMA between the contiguous `local` and the window at `offset`, unless the system refuses. A write ends
    /// when its data is in the window.
    fn copy(&self, target: Rank, direction: Direction, local: &Buffer, offset: usize) -> Result<Option<Self::Ticket>>;

    /// Whether the ticket has ended. It may be asked again afterwards.
    fn has_ended(&self, ticket: &mut Self::Ticket) -> Result<bool>;
}
