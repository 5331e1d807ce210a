//! What the Fortran library needs besides the C functions: its own kinds of attribute and callback.
//!
//! Fortran calls the ordinary functions, so that profilers see its calls. It first announces itself to this thread, and
//! the body that takes the announcement treats its arguments as Fortran's.

use std::cell::Cell;
use std::ffi::{CStr, c_char, c_void};
use std::mem::transmute;

use rmpi_base::error;
pub use rmpi_fortran_contract::Support;
use rmpi_fortran_contract::{Caller, Place};
use rmpi_runtime::attribute::{CopyFn, DeleteFn, Value};
use rmpi_runtime::comm::Comm;
use rmpi_runtime::handle::Handle;
use rmpi_runtime::window::Window;

use crate::abi::{Abi, Kind};
use crate::call::{Failure, fail, no_route, route_of};
use crate::convert::{Address, codes, memory};

thread_local! {
    static ANNOUNCED: Cell<Option<Caller>> = const { Cell::new(None) };
}

/// What a library of the ABI `A` exports for the Fortran library.
pub const fn support<A: Abi>() -> Support {
    Support {
        int_handles: size_of::<A::Request>() == size_of::<i32>(),
        status_bytes: A::F_STATUS_SIZE as usize * size_of::<i32>(),
        in_place: A::IN_PLACE,
        automatic: A::BUFFER_AUTOMATIC,
        status_ignore: A::STATUS_IGNORE,
        unweighted: A::UNWEIGHTED,
        weights_empty: A::WEIGHTS_EMPTY,
        announce,
        place: place::<A>,
        refuse: refuse::<A>,
    }
}

extern "C" fn announce(caller: Option<&Caller>) {
    ANNOUNCED.set(caller.copied());
}

/// Who is calling, if it is Fortran. Calls that the body's callbacks make are not affected.
pub(crate) fn caller() -> Option<Caller> {
    ANNOUNCED.take()
}

extern "C" fn place<A: Abi>(comm: usize) -> Place {
    let comm = Handle::<Comm>::from_id(A::id(Kind::Comm, comm)).and_then(|comm| comm.get().ok());
    comm.map_or_else(Place::default, |comm| Place {
        rank: comm.rank().0 as usize,
        peers: comm.remote_group().unwrap_or(comm.group()).size() as usize,
        sources: comm.neighbours().map_or(0, |all| all.sources.len()),
        destinations: comm.neighbours().map_or(0, |all| all.destinations.len()),
    })
}

unsafe extern "C" fn refuse<A: Abi>(
    function: *const c_char,
    cause: *const c_char,
    comm: Option<&usize>,
    win: Option<&usize>,
) -> i32 {
    // SAFETY: the Fortran library passes two strings.
    let [function, cause] = [function, cause].map(|text| unsafe { CStr::from_ptr(text) }.to_string_lossy());
    let route = comm.and_then(|&comm| route_of::<A, Comm>(comm)).or_else(|| route_of::<A, Window>(*win?));
    fail::<A>(Failure::routed(error!(Buffer, "{cause}"), route), &&*function, false, no_route, 0)
}

/// Calls `callback` with the address of the handle for `id`, in the language of the one who made the callback.
pub(crate) fn with_handle<A: Abi>(caller: Option<Caller>, kind: Kind, id: u32, callback: impl FnOnce(Address)) {
    match caller {
        Some(caller) => callback(std::ptr::from_mut(&mut handle::<A>(caller, kind, id)).cast()),
        None => memory::with_handle::<A>(kind, id, callback),
    }
}

fn handle<A: Abi>(caller: Caller, kind: Kind, id: u32) -> i32 {
    let handle = A::handle(kind, id);
    caller.to_fortran.map_or(handle as i32, |convert| convert(handle))
}

/// The attribute that Fortran sets with `integer`.
pub(crate) fn value(caller: Caller, integer: isize) -> Value {
    if caller.narrow { Value::Integer(integer as i32) } else { Value::Address(integer) }
}

/// The integer of the predefined attribute `key`, for which C gets `pointer`.
pub(crate) fn predefined<A: Abi>(key: i32, pointer: Address) -> isize {
    match key {
        _ if key == A::WIN_BASE => pointer as isize,
        // SAFETY: the standard has C read this attribute as an `MPI_Aint`.
        _ if key == A::WIN_SIZE => unsafe { memory::load(pointer, 0) },
        // SAFETY: and all the others as an `int`.
        _ => unsafe { memory::load::<i32>(pointer, 0) as isize },
    }
}

/// A Fortran variable of either width that attributes have.
#[repr(C)]
union Variable {
    narrow: i32,
    full: isize,
}

impl Variable {
    fn new(caller: Caller, integer: isize) -> Self {
        if caller.narrow { Self { narrow: integer as i32 } } else { Self { full: integer } }
    }

    fn value(self, caller: Caller) -> Value {
        // SAFETY: this is the field that `new` has set.
        unsafe { if caller.narrow { Value::Integer(self.narrow) } else { Value::Address(self.full) } }
    }
}

type CopyCallback =
    unsafe extern "C" fn(&mut i32, &mut i32, &mut Variable, &mut Variable, &mut Variable, &mut i32, &mut i32);
type DeleteCallback = unsafe extern "C" fn(&mut i32, &mut i32, &mut Variable, &mut Variable, &mut i32);

pub(crate) fn copier<A: Abi>(caller: Caller, kind: Kind, function: Address, state: usize) -> Option<CopyFn> {
    // SAFETY: the program passes a procedure of this type.
    let function = unsafe { transmute::<*mut c_void, Option<CopyCallback>>(function) }?;
    Some(Box::new(move |object, key, stored| {
        let [mut state, mut old, mut new] = [state as isize, stored.integer(), 0].map(|it| Variable::new(caller, it));
        let (mut object, mut key, mut keep, mut code) = (handle::<A>(caller, kind, object), key.id() as i32, 0, 0);
        // SAFETY: these are the arguments that the standard gives the callback.
        unsafe { function(&mut object, &mut key, &mut state, &mut old, &mut new, &mut keep, &mut code) };
        codes::returned::<A>("the attribute's copy callback", code)?;
        Ok((keep != 0).then(|| new.value(caller)))
    }))
}

pub(crate) fn deleter<A: Abi>(caller: Caller, kind: Kind, function: Address, state: usize) -> Option<DeleteFn> {
    // SAFETY: the program passes a procedure of this type.
    let function = unsafe { transmute::<*mut c_void, Option<DeleteCallback>>(function) }?;
    Some(Box::new(move |object, key, stored| {
        let [mut value, mut state] = [stored.integer(), state as isize].map(|it| Variable::new(caller, it));
        let (mut object, mut key, mut code) = (handle::<A>(caller, kind, object), key.id() as i32, 0);
        // SAFETY: these are the arguments that the standard gives the callback.
        unsafe { function(&mut object, &mut key, &mut value, &mut state, &mut code) };
        codes::returned::<A>("the attribute's delete callback", code)
    }))
}
