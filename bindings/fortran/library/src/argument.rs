//! The ways in which an argument differs between Fortran and C. Each `u8` is the position of another argument.

#![allow(dead_code, reason = "the table of functions decides which are used")]

pub use rmpi_fortran_contract::Kind;

/// How one of C's parameters is made from Fortran's, and what comes back.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Argument {
    /// Fortran has no such argument, and C gets 0.
    Absent,
    /// An `INTEGER` or `LOGICAL` that C takes by value.
    Integer,
    /// The same, of 64 bits.
    Wide,
    /// What both take by address.
    Pointer,
    /// An array of `INTEGER`s, or a sentinel for none.
    Integers,
    /// One status or many, or a sentinel for none.
    Status,
    /// A handle that C takes by value.
    Handle(Kind),
    /// Handles that C takes by address, and may change.
    Handles(Kind, Flow, Length),
    /// A buffer of any type.
    Buffer(Usage),
    /// The address of a detached buffer, which only `mpi_f08` returns.
    Detached,
    /// A position in an array of requests.
    Index,
    /// Several of those, and their number.
    Indices(u8),
    /// A string, and its length. Blanks around it do not count.
    Text(u8),
    /// The same, but leading blanks count.
    Label(u8),
    /// A string to fill, and its length.
    TextResult(u8),
    /// The room in a string, which becomes the room needed. C counts the terminator.
    Room,
    /// The arguments of a command, up to a blank one.
    Words(u8, Root),
    /// As many commands as the first argument says.
    Commands(u8, Root),
    /// A row of arguments for each of those.
    WordTable(u8, Root),
    /// A key that may be predefined.
    Key,
    /// The value of an attribute, or the state of its callbacks.
    Attribute(Width),
    /// A variable for the value of an attribute.
    AttributeResult(Width),
    /// A procedure that the C library calls in Fortran's way, with a handle of this kind.
    Callback(Kind),
    /// The state of a generalized request, after its three procedures.
    RequestState,
    /// The state of a data representation, after its name and three procedures, and whether their counts are large.
    DatarepState(bool),
}

/// Whether handles have values before the call.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Flow {
    In,
    Out,
}

/// How many handles there are.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Length {
    One,
    /// The value of an earlier argument.
    Count(u8),
    /// The value of the first argument at the root, and none elsewhere.
    CountAtRoot(Root),
    /// One for each peer in a communicator.
    Peers(u8),
    /// The same, or none if the first argument is `MPI_IN_PLACE`.
    SentBlocks(u8),
    /// One for each neighbour that sends to this process.
    Sources(u8),
    /// One for each neighbour that this process sends to.
    Destinations(u8),
}

/// The root's rank and the communicator, for what counts only at the root.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Root(pub u8, pub u8);

/// What a call does with a buffer, which decides how it can take an array section with gaps.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Usage {
    /// Reads it before it returns.
    Read,
    /// May write it too, before it returns.
    Written,
    /// Keeps it, as one message of a count and a datatype.
    Typed(u8, u8),
    /// Keeps it in another way.
    Kept,
    /// Only takes its address.
    Located,
}

/// Whether an attribute is a default `INTEGER` or as wide as an address.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Width {
    Narrow,
    Full,
}
