//! The procedures of MPI-1 that later versions removed, over their successors. Their addresses are default `INTEGER`s.

use crate::address::Address as A;
use crate::argument::Argument::{Buffer, Callback, Handle, Handles, Integer, Pointer};
use crate::argument::Flow::{In, Out};
use crate::argument::Kind::{Comm, Datatype, Errhandler};
use crate::argument::Length::{Count, One};
use crate::argument::Usage::Located;
use crate::call::{How, Procedure};

/// Exports a body that takes a `How` under its `MPI_` and its `PMPI_` name.
macro_rules! both {
    ($mpi:ident $pmpi:ident = |$how:ident, $($parameter:ident),*| $body:expr) => {
        both!($mpi, MPI, $how, $($parameter)*, $body);
        both!($pmpi, PMPI, $how, $($parameter)*, $body);
    };
    ($name:ident, $which:ident, $how:ident, $($parameter:ident)*, $body:expr) => {
        #[unsafe(no_mangle)]
        extern "C" fn $name($($parameter: A),*) {
            let $how = How::$which;
            $body
        }
    };
}

static ADDRESS: Procedure = Procedure::new(c"PMPI_Get_address", &[Buffer(Located), Pointer]);
static EXTENT: Procedure = Procedure::new(c"PMPI_Type_get_extent", &[Handle(Datatype), Pointer, Pointer]);
static HVECTOR: Procedure = Procedure::new(
    c"PMPI_Type_create_hvector",
    &[Integer, Integer, Integer, Handle(Datatype), Handles(Datatype, Out, One)],
);
static HINDEXED: Procedure = Procedure::new(
    c"PMPI_Type_create_hindexed",
    &[Integer, Pointer, Pointer, Handle(Datatype), Handles(Datatype, Out, One)],
);
static STRUCT: Procedure = Procedure::new(
    c"PMPI_Type_create_struct",
    &[Integer, Pointer, Pointer, Handles(Datatype, In, Count(0)), Handles(Datatype, Out, One)],
);
static CREATE: Procedure =
    Procedure::new(c"PMPI_Comm_create_errhandler", &[Callback(Comm), Handles(Errhandler, Out, One)]);
static SET: Procedure = Procedure::new(c"PMPI_Comm_set_errhandler", &[Handle(Comm), Handle(Errhandler)]);
static GET: Procedure = Procedure::new(c"PMPI_Comm_get_errhandler", &[Handle(Comm), Handles(Errhandler, Out, One)]);

/// Stores what `pick` makes of the lower bound and the extent, or `MPI_UNDEFINED` if that does not fit.
fn bound(how: How, [datatype, result, ierror]: [A; 3], pick: fn(isize, isize) -> isize) {
    let (mut lower, mut extent) = (0, 0);
    EXTENT.run(how, &[datatype, A::of(&raw mut lower), A::of(&raw mut extent), ierror]);
    result.set(i32::try_from(pick(lower, extent)).unwrap_or(crate::call::UNDEFINED));
}

/// Runs a constructor whose third argument is an array of displacements.
fn construct(procedure: &Procedure, how: How, mut given: [A; 6]) {
    let wide =
        Vec::from_iter((0..given[0].get::<i32>()).map(|at| given[2].at::<i32>(at as usize).get::<i32>() as isize));
    given[2] = A::of(wide.as_ptr());
    procedure.run(how, &given);
}

// Only the low bits fit, which still gives the distance between two variables.
both!(mpi_address_ pmpi_address_ = |how, location, result, ierror| {
    let mut address = 0isize;
    ADDRESS.run(how, &[location, A::of(&raw mut address), ierror]);
    result.set(address as i32);
});
both!(mpi_type_extent_ pmpi_type_extent_ = |how, a, b, c| bound(how, [a, b, c], |_, extent| extent));
both!(mpi_type_lb_ pmpi_type_lb_ = |how, a, b, c| bound(how, [a, b, c], |lower, _| lower));
both!(mpi_type_ub_ pmpi_type_ub_ = |how, a, b, c| bound(how, [a, b, c], |lower, extent| lower + extent));
both!(mpi_type_hvector_ pmpi_type_hvector_ = |how, a, b, c, d, e, f| HVECTOR.run(how, &[a, b, c, d, e, f]));
both!(mpi_type_hindexed_ pmpi_type_hindexed_ = |how, a, b, c, d, e, f| construct(&HINDEXED, how, [a, b, c, d, e, f]));
both!(mpi_type_struct_ pmpi_type_struct_ = |how, a, b, c, d, e, f| construct(&STRUCT, how, [a, b, c, d, e, f]));
both!(mpi_errhandler_create_ pmpi_errhandler_create_ = |how, a, b, c| CREATE.run(how, &[a, b, c]));
both!(mpi_errhandler_set_ pmpi_errhandler_set_ = |how, a, b, c| SET.run(how, &[a, b, c]));
both!(mpi_errhandler_get_ pmpi_errhandler_get_ = |how, a, b, c| GET.run(how, &[a, b, c]));
