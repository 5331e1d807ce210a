//! C callbacks that call a Fortran program's, for generalized requests and data representations.
//!
//! The C library itself calls those of reductions, error handlers and attributes, which carry no state or need more.

use std::cell::Cell;
use std::mem::transmute;

use crate::address::Address;
use crate::argument::Kind;
use crate::library::{Library, symbol};

/// The names of `MPI_CONVERSION_FN_NULL`.
const NO_CONVERSION: [&std::ffi::CStr; 3] =
    [c"mpi_conversion_fn_null_", c"mpi_conversion_fn_null_c_", c"__mpi_f08_callbacks_MOD_mpi_conversion_fn_null"];

/// The program's three procedures, and its state.
struct Wrapped {
    procedures: [Address; 3],
    state: Address,
}

impl Wrapped {
    /// Puts `wrappers` in the place of the procedures in `words`, and gives their state.
    fn install(words: &[Cell<usize>], wrappers: [*const (); 3], state: Address) -> usize {
        let procedures = [0, 1, 2].map(|at| Address(words[at].replace(Address::of(wrappers[at]).0)));
        Address::of(Box::into_raw(Box::new(Self { procedures, state }))).0
    }

    /// Calls a procedure with `arguments` and `ierror`.
    fn call(&self, which: usize, arguments: &[Address]) -> i32 {
        type A = Address;
        let (mut code, mut all) = (0, [Address::NULL; 7]);
        all[..arguments.len()].copy_from_slice(arguments);
        all[arguments.len()] = Address::of(&raw mut code);
        // SAFETY: the procedure takes these addresses, and never sees those after them.
        let procedure = unsafe { transmute::<Address, extern "C" fn(A, A, A, A, A, A, A)>(self.procedures[which]) };
        procedure(all[0], all[1], all[2], all[3], all[4], all[5], all[6]);
        code
    }
}

/// The procedures get the program's own variable as their state, as in MPICH and Open MPI, since programs count in it.
pub fn wrap_request(words: &[Cell<usize>], state: Address) -> usize {
    extern "C" fn query(wrapped: &Wrapped, status: Address) -> i32 {
        wrapped.call(0, &[wrapped.state, status])
    }
    extern "C" fn free(wrapped: Box<Wrapped>) -> i32 {
        wrapped.call(1, &[wrapped.state])
    }
    extern "C" fn cancel(wrapped: &Wrapped, mut complete: i32) -> i32 {
        wrapped.call(2, &[wrapped.state, Address::of(&raw mut complete)])
    }
    Wrapped::install(words, [query as _, free as _, cancel as _], state)
}

/// A representation lasts as long as the process, and so does the copy of its state.
pub fn wrap_datarep(words: &[Cell<usize>], state: Address, large: bool) -> usize {
    extern "C" fn convert<const WHICH: usize, Count>(
        user: Address,
        datatype: usize,
        mut count: Count,
        file: Address,
        mut position: i64,
        wrapped: &Wrapped,
    ) -> i32 {
        let mut datatype = Library::get().fortran_handle(Kind::Datatype, datatype);
        let (count, position) = (Address::of(&raw mut count), Address::of(&raw mut position));
        wrapped.call(WHICH, &[user, Address::of(&raw mut datatype), count, file, position, wrapped.state])
    }
    extern "C" fn extent(datatype: usize, extent: Address, wrapped: &Wrapped) -> i32 {
        let mut datatype = Library::get().fortran_handle(Kind::Datatype, datatype);
        wrapped.call(2, &[Address::of(&raw mut datatype), extent, wrapped.state])
    }
    let mut wrappers: [*const (); 3] = match large {
        true => [convert::<0, i64> as _, convert::<1, i64> as _, extent as _],
        false => [convert::<0, i32> as _, convert::<1, i32> as _, extent as _],
    };
    for (word, wrapper) in words.iter().zip(&mut wrappers).take(2) {
        if NO_CONVERSION.iter().any(|name| symbol(name) == Some(Address(word.get()))) {
            *wrapper = std::ptr::null();
        }
    }
    Wrapped::install(words, wrappers, Address::of(Box::into_raw(Box::new(state.get::<isize>()))))
}
