//! `librmpi_fortran.so.1`: MPI's Fortran procedures, for programs built for rmpi, MPICH or Open MPI.
//!
//! This crate converts arguments and calls the C library that the process has loaded, whichever ABI that is. It keeps
//! no MPI state. `mpi_x_` calls `MPI_X` and `pmpi_x_` calls `PMPI_X`, so a profiler in either language, or in both,
//! sees a call once.
//!
//! Every function of `bindings/table` gets its Fortran forms from its C types. A parameter that is more than an integer,
//! a handle or a buffer needs a line in `data/arguments.txt`, and the build warns until it has one.

mod address;
mod argument;
mod call;
mod callbacks;
mod library;
mod removed;
mod section;
mod sentinels;
mod strings;
mod untabled;

#[allow(non_snake_case, non_upper_case_globals, unused_imports, clippy::all, reason = "generated")]
mod exports {
    use std::mem::MaybeUninit;

    use crate::address::Address as A;
    use crate::argument::{Argument::*, Flow::*, Kind::*, Length::*, Root, Usage::*, Width::*};
    use crate::call::{Call, How, Procedure, finish};
    use crate::untabled::sized;

    include!(concat!(env!("OUT_DIR"), "/exports.rs"));
}
