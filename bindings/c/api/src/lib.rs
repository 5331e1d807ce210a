//! MPI's C interface, written once for every ABI.
//!
//! This crate converts and checks arguments, calls the runtime and reports errors. It holds no MPI logic, exports no
//! symbol, and knows an ABI only through [`abi::Abi`]. A leaf crate for each ABI exports the functions.
//!
//! # Adding a function
//!
//! 1. Add an entry to `bindings/table/data/functions/CHAPTER.txt`. An entry goes on over indented lines.
//!
//!    ```text
//!    Group_translate_ranks(group1: group, n: natural, ranks1: int[n], group2: group, out ranks2: int[n])
//!    Ssend(buf: sendbuf(count, datatype), count, datatype, dest, tag, comm) hot = send(Mode::Synchronous)
//!    ```
//!
//! 2. Write its body, `pub(crate)`, in `src/chapters/CHAPTER.rs`. It takes the converted inputs in C's order and
//!    returns the outputs in C's order, as a tuple if there are several.
//!
//!    ```text
//!    pub(crate) fn group_translate_ranks(from: &Group, ranks: Vec<i32>, to: &Group) -> Result<Vec<i32>>
//!    ```
//!
//! The prototype, the `MPI_` and `PMPI_` symbols, the `_c` form (if a kind has two C types), the checks and the
//! routing of errors follow from the entry. `cargo check -p rmpi-c` checks it against the body.
//!
//! An entry is `Name(parameters) flags = body(leading arguments)`. The body defaults to the name in lower case. It may
//! be generic, as in `body::<A>`, and `large` as a leading argument says whether this is the `_c` form. The flags are
//! `hot` (compile the checks into the function; mark the body `#[inline]`) and `anytime` (allowed before `MPI_Init`).
//!
//! An entry that starts with `collective` also gives the `I` and `_init` forms, as `coll.txt` explains.
//!
//! A parameter is `mode name: kind(needs)[length]?`, where all but the kind is optional, and the name defaults to it.
//! `data/kinds.txt` lists the kinds, and says how a chapter adds its own.
//!
//! | Part | Meaning |
//! |---|---|
//! | `out` | The body returns it. A handle is left null if the call fails. |
//! | `maybe` | The body returns an `Option`, and `None` leaves the caller's variable alone. |
//! | `inout` | The body takes it and returns it. |
//! | `ref` | An input that C passes by address. |
//! | `free` | The body takes a live `Handle`, and the caller's variable becomes null. |
//! | `lazy` | For what only some ranks pass: the body takes a [`Lazy`](convert::Lazy), which converts it on demand. |
//! | `raw` | The body takes the unchecked `i32`, `i64`, `usize` handle or address. |
//! | `(a, &b, MAX_X)` | What the kind needs. The body no longer takes `a`; it still takes `b`. |
//! | `[n]`, `[&n]` | An array, as a `Vec`. An output may be shorter than `n`. |
//! | `[]` | An array whose length the body knows: it takes an [`Unsized`](convert::Unsized), or returns all of it. |
//! | `?` | A null handle is allowed, and the body takes an `Option`; or an output's address may be null. |
//!
//! Checking and profiling know a function by its chapter and by the names of its parameters: see
//! `bindings/table/src/watched.rs`.
//!
//! An error goes to the handler of the call's first communicator, window, file or session. A body that knows better
//! returns a [`Failure`](call::Failure) with a route. A new kind of object needs a line in `kinds.txt`, and an
//! implementation of [`Routed`](call::Routed) if it has a handler, and of `Cached` if it has attributes.

pub mod abi;
pub mod call;
mod chapters;
pub mod convert;
pub mod fortran;
pub mod vendor;
pub mod watch;

/// One function for each MPI procedure, which takes integers widened and handles as `usize`.
#[allow(missing_docs, non_snake_case, irrefutable_let_patterns, unused, reason = "generated")]
#[allow(clippy::all, clippy::undocumented_unsafe_blocks, reason = "generated")]
pub mod entry {
    include!(concat!(env!("OUT_DIR"), "/entries.rs"));
}
