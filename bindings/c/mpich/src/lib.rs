//! `libmpi.so.12`: the C interface in MPICH's ABI.
//!
//! This crate owns only what is particular to that ABI: how handles and statuses are laid out, and the variables and
//! extensions that its programs bind. It calls `rmpi-c`.

use rmpi_c::abi::{Abi, Constants, INVALID, Kind, Layout, ids, predefined_layout};

include!(concat!(env!("OUT_DIR"), "/constants.rs"));

#[allow(non_snake_case, clippy::all, clippy::undocumented_unsafe_blocks, reason = "generated")]
mod exports {
    type RawHandle = i32;
    include!(concat!(env!("OUT_DIR"), "/exports.rs"));
}

rmpi_c::on_load!();
rmpi_c::vendor_symbols!(MPIX_Query_cuda_support, MPIX_Query_hip_support, MPIX_Query_ze_support);
rmpi_c::bound_but_absent!("MPICH's GPU streams": MPIX_Irecv_enqueue, MPIX_Isend_enqueue, MPIX_Waitall_enqueue);

#[unsafe(no_mangle)]
static MPI_UNWEIGHTED: usize = Mpich::UNWEIGHTED;
#[unsafe(no_mangle)]
static MPI_WEIGHTS_EMPTY: usize = Mpich::WEIGHTS_EMPTY;
#[unsafe(no_mangle)]
static MPI_T_PVAR_ALL_HANDLES: usize = Mpich::T_PVAR_ALL_HANDLES;

/// No predefined handle has both of these bits. Any other handle is these and an id.
const DYNAMIC: u32 = 0xc000_0000;

/// The predefined datatypes by the last byte of their handles, but for a few pairs that share it with a plain type.
static LAYOUTS: [(u32, Option<&Layout>); 256] = {
    let (mut layouts, mut id) = ([(0, None); 256], 1);
    while let (Some(layout), Some(handle)) = (predefined_layout(id), predefined_handle(Kind::Datatype, id)) {
        if handle >> 24 == 0x4c {
            layouts[handle % 256] = (handle as u32, Some(layout));
        }
        id += 1;
    }
    layouts
};

#[derive(Clone, Copy)]
struct Mpich;

impl Abi for Mpich {
    type Request = i32;

    const EXTENSION_CLASSES: std::ops::Range<i32> = 101..108;

    #[inline(always)]
    fn id(kind: Kind, handle: usize) -> u32 {
        match (handle as u32).checked_sub(DYNAMIC) {
            Some(id) => id,
            None => predefined_id(kind, handle as u32 as usize).unwrap_or(INVALID),
        }
    }

    #[inline(always)]
    fn handle(kind: Kind, id: u32) -> usize {
        predefined_handle(kind, id).unwrap_or((DYNAMIC | id) as usize)
    }

    #[inline(always)]
    fn is_int(kind: Kind) -> bool {
        !matches!(kind, Kind::File)
    }

    #[inline(always)]
    fn predefined_layout(handle: usize) -> Option<&'static Layout> {
        let (known, layout) = LAYOUTS[handle % 256];
        if known == handle as u32 { layout } else { None }
    }

    /// A status starts with the low half of the count, and then the high half above the bit for cancellation.
    #[inline(always)]
    unsafe fn load_outcome(status: *const i32) -> (usize, bool) {
        // SAFETY: the caller gives a whole status.
        let [low, high] = unsafe { status.cast::<[u32; 2]>().read() };
        ((high as usize >> 1) << 32 | low as usize, high & 1 != 0)
    }

    #[inline(always)]
    unsafe fn store_outcome(status: *mut i32, bytes: usize, cancelled: bool) {
        let high = ((bytes >> 32) as u32) << 1 | u32::from(cancelled);
        // SAFETY: the caller gives a whole status.
        unsafe { status.cast::<[u32; 2]>().write([bytes as u32, high]) }
    }
}
