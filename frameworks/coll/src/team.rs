//! What a collective call needs from the layer that carries its messages.

use rmpi_base::Rank;
use rmpi_datatype::Buffer;

use crate::Nodes;

/// The processes of one collective call. Its messages match no others, and match each other in order per pair.
///
/// The local group has the numbers below [`Team::size`]; the remote group of an intercommunicator follows it.
/// Operations start at once and move whether or not they are tested. One that fails, as by truncation, ends like any
/// other, so that no rank is left waiting; the team keeps the first error for whoever made the call.
pub trait Team {
    /// A send or receive that is under way.
    type Operation: Unpin;

    /// This process's rank in the local group.
    fn rank(&self) -> Rank;

    /// The size of the local group.
    fn size(&self) -> usize;

    /// The size of the remote group, or zero if there is none.
    fn remote_size(&self) -> usize;

    /// Where the local group's ranks run, unless they all share one node.
    fn nodes(&self) -> Option<&Nodes>;

    /// Starts a send; `None` means that it has ended already. A sender that is far ahead of its receiver is held back.
    fn send(&self, to: Rank, data: &Buffer) -> Option<Self::Operation>;

    /// Starts a receive; `None` means that it has ended already.
    fn recv(&self, from: Rank, data: &Buffer) -> Option<Self::Operation>;

    /// Gives the operation back unless it has ended.
    fn test(&self, operation: Self::Operation) -> Option<Self::Operation>;

    /// The future that held `operation` is being dropped, and its scratch memory with it. Once this returns, the
    /// operation must not touch its buffer again.
    fn abandon(&self, operation: Self::Operation);
}
