//! The variables that MPI knows by their addresses, in the COMMON blocks of rmpi, MPICH and Open MPI.
//!
//! A program defines the blocks too, and its definitions win, so their addresses come from the dynamic loader.

use std::ffi::CStr;

use crate::address::Address;
use crate::library::symbol;

/// The addresses of the sentinels. Those that a vendor lacks are rmpi's own, which no program of that vendor passes.
#[derive(Clone, Copy)]
pub struct Sentinels {
    pub status: Address,
    pub statuses: Address,
    pub bottom: Address,
    pub in_place: Address,
    pub automatic: Address,
    pub unweighted: Address,
    pub weights_empty: Address,
    pub errcodes: Address,
    pub argv: Address,
    pub argvs: Address,
}

/// Linkers warn unless a block is as aligned here as in the program. Its size is that of `data/sentinels.in`.
#[repr(C, align(64))]
struct Block([u8; 128]);

macro_rules! variables {
    ($type:ty = $value:expr; $($name:ident)*) => {
        $(#[unsafe(no_mangle)] static mut $name: $type = $value;)*
    };
}

variables!(Block = Block([0; 128]); rmpi_sentinels_);
// The loader copies these to programs that have room for the vendor's sizes, and warns if they are larger.
variables!([i32; 7] = [0; 7]; mpipriv1_);
variables!([i32; 6] = [0; 6]; mpipriv2_);
variables!([u8; 2] = [0; 2]; mpiprivc_);
variables!([i32; 5] = [0; 5]; MPIR_F08_MPI_STATUS_IGNORE_OBJ MPIR_F08_MPI_STATUSES_IGNORE_OBJ);
variables!([i32; 2] = [0; 2]; mpi_fortran_status_ignore_ mpi_fortran_statuses_ignore_);
variables!(i32 = 0; mpifcmb5_ mpifcmb9_ mpifcmba_ MPIR_F08_MPI_BOTTOM MPIR_F08_MPI_IN_PLACE
    __mpi_f08_link_constants_MOD_mpi_unweighted __mpi_f08_link_constants_MOD_mpi_weights_empty
    __mpi_f08_link_constants_MOD_mpi_errcodes_ignore __mpi_f08_link_constants_MOD_mpi_buffer_automatic
    mpi_fortran_bottom_ mpi_fortran_in_place_ mpi_fortran_unweighted_ mpi_fortran_weights_empty_
    mpi_fortran_errcodes_ignore_);
variables!(u8 = 0; __mpi_f08_link_constants_MOD_mpi_argv_null __mpi_f08_link_constants_MOD_mpi_argvs_null
    mpi_fortran_argv_null_ mpi_fortran_argvs_null_);

/// For each sentinel in the order of the struct, its symbol and its offset.
type Layout = [(&'static CStr, usize); 10];

const OWN: &CStr = c"rmpi_sentinels_";
const AUTOMATIC: (&CStr, usize) = (OWN, 72);
const RMPI: Layout =
    [(OWN, 0), (OWN, 32), (OWN, 64), (OWN, 68), AUTOMATIC, (OWN, 76), (OWN, 80), (OWN, 84), (OWN, 88), (OWN, 89)];
const MPICH: Layout = [
    (c"mpipriv1_", 8),
    (c"mpipriv2_", 0),
    (c"mpipriv1_", 0),
    (c"mpipriv1_", 4),
    (c"mpifcmba_", 0),
    (c"mpifcmb5_", 0),
    (c"mpifcmb9_", 0),
    (c"mpipriv2_", 20),
    (c"mpiprivc_", 1),
    (c"mpiprivc_", 0),
];
const MPICH_F08: Layout = [
    (c"MPIR_F08_MPI_STATUS_IGNORE_OBJ", 0),
    (c"MPIR_F08_MPI_STATUSES_IGNORE_OBJ", 0),
    (c"MPIR_F08_MPI_BOTTOM", 0),
    (c"MPIR_F08_MPI_IN_PLACE", 0),
    (c"__mpi_f08_link_constants_MOD_mpi_buffer_automatic", 0),
    (c"__mpi_f08_link_constants_MOD_mpi_unweighted", 0),
    (c"__mpi_f08_link_constants_MOD_mpi_weights_empty", 0),
    (c"__mpi_f08_link_constants_MOD_mpi_errcodes_ignore", 0),
    (c"__mpi_f08_link_constants_MOD_mpi_argv_null", 0),
    (c"__mpi_f08_link_constants_MOD_mpi_argvs_null", 0),
];
const OPEN_MPI: Layout = [
    (c"mpi_fortran_status_ignore_", 0),
    (c"mpi_fortran_statuses_ignore_", 0),
    (c"mpi_fortran_bottom_", 0),
    (c"mpi_fortran_in_place_", 0),
    AUTOMATIC,
    (c"mpi_fortran_unweighted_", 0),
    (c"mpi_fortran_weights_empty_", 0),
    (c"mpi_fortran_errcodes_ignore_", 0),
    (c"mpi_fortran_argv_null_", 0),
    (c"mpi_fortran_argvs_null_", 0),
];

/// The sentinels of `mpif.h` and of `mpi_f08` that go with the loaded C library, which learns the ignored statuses.
pub fn find(int_handles: bool) -> [Sentinels; 2] {
    let layouts = match symbol(c"ompi_mpi_comm_world") {
        _ if int_handles => [MPICH, MPICH_F08],
        Some(_) => [OPEN_MPI; 2],
        None => [RMPI; 2],
    };
    let sets = layouts.map(|layout| {
        let [status, statuses, bottom, in_place, automatic, unweighted, weights_empty, errcodes, argv, argvs] =
            layout.map(|(name, offset)| symbol(name).expect("this library defines each block").at::<u8>(offset));
        Sentinels { status, statuses, bottom, in_place, automatic, unweighted, weights_empty, errcodes, argv, argvs }
    });
    let variables = [
        (c"MPI_F_STATUS_IGNORE", sets[0].status),
        (c"MPI_F_STATUSES_IGNORE", sets[0].statuses),
        (c"MPI_F08_STATUS_IGNORE", sets[1].status),
        (c"MPI_F08_STATUSES_IGNORE", sets[1].statuses),
    ];
    for (name, sentinel) in variables {
        symbol(name).inspect(|variable| variable.set(sentinel));
    }
    sets
}
