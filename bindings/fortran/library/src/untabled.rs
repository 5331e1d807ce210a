//! The procedures that C lacks, or that return no error code. `data/untabled.f90.in` has their interfaces.

use std::mem::transmute;

use crate::address::Address;
use crate::call::{How, Procedure, finish};
use crate::library::Library;
use crate::section::Descriptor;

/// Exports one body under several names.
macro_rules! export {
    ($($name:ident)* = $parameters:tt -> $result:ty $body:block) => {
        $(#[unsafe(no_mangle)] extern "C" fn $name $parameters -> $result $body)*
    };
}

fn clock(procedure: &Procedure, how: How) -> f64 {
    // SAFETY: `MPI_Wtime` and `MPI_Wtick` have this type.
    unsafe { transmute::<Address, extern "C" fn() -> f64>(procedure.entry(how))() }
}

fn arithmetic(procedure: &Procedure, how: How, left: Address, right: Address) -> isize {
    // SAFETY: `MPI_Aint_add` and `MPI_Aint_diff` have this type.
    unsafe { transmute::<Address, extern "C" fn(isize, isize) -> isize>(procedure.entry(how))(left.get(), right.get()) }
}

fn control(how: How, level: Address) {
    static PCONTROL: Procedure = Procedure::new(c"PMPI_Pcontrol", &[]);
    // SAFETY: `MPI_Pcontrol` has this type.
    unsafe { transmute::<Address, unsafe extern "C" fn(i32, ...) -> i32>(PCONTROL.entry(how))(level.get()) };
}

pub fn sized(bytes: usize, size: Address, ierror: Address) {
    size.set(bytes as i32);
    finish(ierror, 0);
}

static WTIME: Procedure = Procedure::new(c"PMPI_Wtime", &[]);
static WTICK: Procedure = Procedure::new(c"PMPI_Wtick", &[]);
static ADD: Procedure = Procedure::new(c"PMPI_Aint_add", &[]);
static DIFF: Procedure = Procedure::new(c"PMPI_Aint_diff", &[]);

type A = Address;

export!(mpi_wtime_ mpi_wtime_f08_ = () -> f64 { clock(&WTIME, How::MPI) });
export!(pmpi_wtime_ pmpi_wtime_f08_ = () -> f64 { clock(&WTIME, How::PMPI) });
export!(mpi_wtick_ mpi_wtick_f08_ = () -> f64 { clock(&WTICK, How::MPI) });
export!(pmpi_wtick_ pmpi_wtick_f08_ = () -> f64 { clock(&WTICK, How::PMPI) });
export!(mpi_aint_add_ mpi_aint_add_f08_ = (a: A, b: A) -> isize { arithmetic(&ADD, How::MPI, a, b) });
export!(pmpi_aint_add_ pmpi_aint_add_f08_ = (a: A, b: A) -> isize { arithmetic(&ADD, How::PMPI, a, b) });
export!(mpi_aint_diff_ mpi_aint_diff_f08_ = (a: A, b: A) -> isize { arithmetic(&DIFF, How::MPI, a, b) });
export!(pmpi_aint_diff_ pmpi_aint_diff_f08_ = (a: A, b: A) -> isize { arithmetic(&DIFF, How::PMPI, a, b) });
export!(mpi_pcontrol_ mpi_pcontrol_f08_ = (level: A) -> () { control(How::MPI, level) });
export!(pmpi_pcontrol_ pmpi_pcontrol_f08_ = (level: A) -> () { control(How::PMPI, level) });

// The call is the effect: the compiler must assume that it has changed the buffer.
export!(mpi_f_sync_reg_ pmpi_f_sync_reg_ mpi_f_sync_reg_f08ts_ mpi_f_sync_reg_f08_ = (_buffer: A) -> () {});

export!(mpi_sizeof_ pmpi_sizeof_ = (x: A, size: A, ierror: A) -> () { sized(Descriptor(x).item_bytes(), size, ierror) });

export!(mpi_status_f2f08_ pmpi_status_f2f08_ mpi_status_f082f_ pmpi_status_f082f_
    mpi_status_f2f08_f08_ mpi_status_f082f_f08_
    __mpi_f08_types_MOD_mpi_status_f2f08 __mpi_f08_types_MOD_mpi_status_f082f = (from: A, to: A, ierror: A) -> () {
    to.copy_from(from, Library::get().support.status_bytes);
    finish(ierror, 0);
});

// The predefined callbacks. The vendors' `mpi_f08` has them in a module.
export!(mpi_null_copy_fn_ mpi_comm_null_copy_fn_ mpi_type_null_copy_fn_ mpi_win_null_copy_fn_
    __mpi_f08_callbacks_MOD_mpi_comm_null_copy_fn __mpi_f08_callbacks_MOD_mpi_type_null_copy_fn
    __mpi_f08_callbacks_MOD_mpi_win_null_copy_fn
    = (_object: A, _key: A, _state: A, _value: A, _copy: A, flag: A, ierror: A) -> () {
    flag.set(0);
    finish(ierror, 0);
});
export!(mpi_dup_fn_ = (_object: A, _key: A, _state: A, value: A, copy: A, flag: A, ierror: A) -> () {
    duplicate::<i32>(value, copy, flag, ierror)
});
export!(mpi_comm_dup_fn_ mpi_type_dup_fn_ mpi_win_dup_fn_
    __mpi_f08_callbacks_MOD_mpi_comm_dup_fn __mpi_f08_callbacks_MOD_mpi_type_dup_fn
    __mpi_f08_callbacks_MOD_mpi_win_dup_fn
    = (_object: A, _key: A, _state: A, value: A, copy: A, flag: A, ierror: A) -> () {
    duplicate::<isize>(value, copy, flag, ierror)
});
export!(mpi_null_delete_fn_ mpi_comm_null_delete_fn_ mpi_type_null_delete_fn_ mpi_win_null_delete_fn_
    __mpi_f08_callbacks_MOD_mpi_comm_null_delete_fn __mpi_f08_callbacks_MOD_mpi_type_null_delete_fn
    __mpi_f08_callbacks_MOD_mpi_win_null_delete_fn
    = (_object: A, _key: A, _value: A, _state: A, ierror: A) -> () { finish(ierror, 0) });

// MPI knows these by their addresses, and never calls them.
export!(mpi_conversion_fn_null_ mpi_conversion_fn_null_c_ __mpi_f08_callbacks_MOD_mpi_conversion_fn_null = () -> () {
    crate::library::die("the program called MPI_CONVERSION_FN_NULL, which only stands for no conversion")
});

fn duplicate<T: Copy>(value: Address, copy: Address, flag: Address, ierror: Address) {
    copy.set(value.get::<T>());
    flag.set(1);
    finish(ierror, 0);
}
