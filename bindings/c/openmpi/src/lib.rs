//! `libmpi.so.40`: the C interface in Open MPI's ABI.
//!
//! This crate owns only what is particular to that ABI: how handles and statuses are laid out, and the objects and
//! extensions that its programs bind. It calls `rmpi-c`.
//!
//! A predefined handle is the address of an exported object. The dynamic loader may copy that object into the program,
//! so each is a symbol of its own with Open MPI's size, is known by its first bytes, and has no address until run time.
//! Any other handle is an odd number.

use rmpi_c::abi::{Abi, Constants, INVALID, Kind, Layout, ids, predefined_layout};

/// What a predefined handle points to.
#[repr(C, align(8))]
struct Object<const SIZE: usize>([u32; SIZE]);

impl<const SIZE: usize> Object<SIZE> {
    const fn new(kind: Kind, id: u32) -> Self {
        let mut words = [0; SIZE];
        (words[0], words[1]) = (mark(kind), id);
        Self(words)
    }
}

const fn mark(kind: Kind) -> u32 {
    u32::from_ne_bytes([b'r', b'm', b'p', kind as u8])
}

const fn words_of(kind: Kind) -> usize {
    let bytes = match kind {
        Kind::Group | Kind::Info | Kind::Message | Kind::Request => 256,
        Kind::Comm | Kind::Datatype | Kind::Session | Kind::Win => 512,
        Kind::Errhandler => 1024,
        Kind::File => 1536,
        Kind::Op => 2048,
    };
    bytes / size_of::<u32>()
}

/// Mutable, so that the compiler assumes nothing about an object's place or contents.
macro_rules! object {
    ($symbol:ident, $kind:ident, $id:expr) => {
        #[unsafe(no_mangle)]
        static mut $symbol: Object<{ words_of(Kind::$kind) }> = Object::new(Kind::$kind, $id);
    };
}

macro_rules! objects {
    ($($symbol:ident: $kind:ident = $constant:ident,)*) => {
        $(object!($symbol, $kind, ids::$constant);)*

        #[inline(always)]
        fn address(kind: Kind, id: u32) -> Option<usize> {
            match (kind, id) {
                $((Kind::$kind, ids::$constant) => Some((&raw const $symbol).expose_provenance()),)*
                _ => None,
            }
        }
    };
}

include!(concat!(env!("OUT_DIR"), "/constants.rs"));

// Open MPI's own datatypes, which tables in programs mention. Using one is an error.
object!(ompi_mpi_2cplex, Datatype, INVALID);
object!(ompi_mpi_2dblcplex, Datatype, INVALID);
object!(ompi_mpi_ldblcplex, Datatype, INVALID);

#[allow(non_snake_case, clippy::all, clippy::undocumented_unsafe_blocks, reason = "generated")]
mod exports {
    type RawHandle = usize;
    include!(concat!(env!("OUT_DIR"), "/exports.rs"));
}

rmpi_c::on_load!();
rmpi_c::vendor_symbols!(MPIX_Query_cuda_support, MPIX_Query_rocm_support);
// Up to version 4, Open MPI's header makes every C++ program bind these.
rmpi_c::bound_but_absent!("the C++ bindings, which MPI 3.0 removed": _ZN3MPI3Win4FreeEv, _ZN3MPI4CommC2Ev,
    _ZN3MPI8Datatype4FreeEv, ompi_mpi_cxx_op_intercept, ompi_op_set_cxx_callback);

/// No object lies below this address. In Fortran, a handle that is not predefined is this plus an id.
const FIRST_PAGE: usize = 0x1000;

static LAYOUTS: [Option<&Layout>; 128] = {
    let (mut layouts, mut id) = ([None; 128], 0);
    while id < layouts.len() {
        layouts[id] = predefined_layout(id as u32);
        id += 1;
    }
    layouts
};

#[derive(Clone, Copy)]
struct OpenMpi;

impl Abi for OpenMpi {
    type Request = usize;

    const EXTENSION_CLASSES: std::ops::Range<i32> = 75..78;

    #[inline(always)]
    fn id(kind: Kind, handle: usize) -> u32 {
        if handle & 1 == 1 {
            return u32::try_from(handle >> 1).unwrap_or(INVALID);
        }
        if handle < FIRST_PAGE {
            return INVALID;
        }
        // SAFETY: MPI has the program pass a handle, and the even ones are addresses of objects.
        let [found, id] = unsafe { std::ptr::with_exposed_provenance::<[u32; 2]>(handle).read_unaligned() };
        if found == mark(kind) { id } else { INVALID }
    }

    #[inline(always)]
    fn handle(kind: Kind, id: u32) -> usize {
        address(kind, id).unwrap_or((id as usize) << 1 | 1)
    }

    fn to_int(kind: Kind, handle: usize) -> i32 {
        match Self::id(kind, handle) {
            INVALID => -1,
            id => predefined_handle(kind, id).unwrap_or(FIRST_PAGE + id as usize) as i32,
        }
    }

    fn from_int(kind: Kind, integer: i32) -> usize {
        let Ok(integer) = usize::try_from(integer) else { return 0 };
        let dynamic = (integer > FIRST_PAGE).then(|| (integer - FIRST_PAGE) as u32);
        dynamic.or_else(|| predefined_id(kind, integer)).map_or(0, |id| Self::handle(kind, id))
    }

    #[inline(always)]
    fn is_int(_: Kind) -> bool {
        false
    }

    #[inline(always)]
    fn predefined_layout(handle: usize) -> Option<&'static Layout> {
        *LAYOUTS.get(Self::id(Kind::Datatype, handle) as usize)?
    }
}
