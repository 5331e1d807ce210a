//! The numbers that address a message, each in a type of its own.

use std::fmt;

/// A process's position in a group or communicator.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Rank(pub u32);

/// A process as the transports know it: its rank in the job, or a greater number if it belongs to another.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Peer(pub u32);

/// A message tag, at most [`Tag::MAX`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Tag(pub u32);

/// Separates the messages of one communicator from all others.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct ContextId(pub u64);

impl Tag {
    /// The largest tag: the value of `MPI_TAG_UB`.
    pub const MAX: Tag = Tag(i32::MAX as u32);
}

macro_rules! numbers {
    ($($id:ident),*) => {$(
        impl $id {
            /// The number, for indexing.
            #[inline]
            pub const fn index(self) -> usize {
                self.0 as usize
            }
        }

        impl fmt::Display for $id {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }
    )*};
}

numbers!(Rank, Peer, Tag);
