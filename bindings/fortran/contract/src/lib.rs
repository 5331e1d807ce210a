//! What the Fortran library needs from a C library beyond MPI's functions.
//!
//! Each C library exports one [`Support`], under the name [`SYMBOL`]. The number in that name changes with any type
//! here. This crate calls nothing.

use std::ffi::{CStr, c_char};

/// The name of the exported [`Support`].
pub const SYMBOL: &CStr = c"rmpi_fortran_support_1";

/// The types of handle.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "each is the C type of that name")]
pub enum Kind {
    Comm,
    Datatype,
    Errhandler,
    File,
    Group,
    Info,
    Message,
    Op,
    Request,
    Session,
    Win,
}

impl Kind {
    /// How each starts the names of C functions, in the order above.
    pub const PREFIXES: [&str; 11] =
        ["Comm", "Type", "Errhandler", "File", "Group", "Info", "Message", "Op", "Request", "Session", "Win"];
}

/// The facts of one ABI, and the services that its C functions do not give.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Support {
    /// Whether all handles but those of files are `int`s.
    pub int_handles: bool,
    /// The size of a status.
    pub status_bytes: usize,
    /// `MPI_IN_PLACE`.
    pub in_place: usize,
    /// `MPI_BUFFER_AUTOMATIC`.
    pub automatic: usize,
    /// `MPI_STATUS_IGNORE` and `MPI_STATUSES_IGNORE`.
    pub status_ignore: usize,
    /// `MPI_UNWEIGHTED`.
    pub unweighted: usize,
    /// `MPI_WEIGHTS_EMPTY`.
    pub weights_empty: usize,
    /// Says that this thread's next callback or attribute is Fortran's, or withdraws that.
    pub announce: extern "C" fn(Option<&Caller>),
    /// Describes a communicator. All is 0 for a bad handle.
    pub place: extern "C" fn(usize) -> Place,
    /// Raises `MPI_ERR_BUFFER` for a function's name and a cause, on a communicator or window if one is given.
    pub refuse: unsafe extern "C" fn(*const c_char, *const c_char, Option<&usize>, Option<&usize>) -> i32,
}

/// How a Fortran caller's callbacks and attributes differ from C's.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Caller {
    /// Whether attributes are default `INTEGER`s, as in MPI-1, and not as wide as an address.
    pub narrow: bool,
    /// Converts the handle that the callback takes. Without it, a cast does.
    pub to_fortran: Option<extern "C" fn(usize) -> i32>,
}

/// Where a process stands in a communicator, which decides how much of an array counts.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Place {
    /// Its rank.
    pub rank: usize,
    /// The size of the group that it talks to.
    pub peers: usize,
    /// The neighbours that it receives from.
    pub sources: usize,
    /// The neighbours that it sends to.
    pub destinations: usize,
}
