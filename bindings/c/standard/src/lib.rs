//! `libmpi_abi.so.1`: the C interface in the standard ABI of MPI 5.0.
//!
//! This crate owns only what is particular to that ABI: how handles and statuses are laid out. It calls `rmpi-c`, and
//! exports nothing but `MPI_` and `PMPI_` functions.

use rmpi_c::abi::{Abi, Constants, INVALID, Kind, Layout, ids, predefined_layout};

include!(concat!(env!("OUT_DIR"), "/constants.rs"));

#[allow(non_snake_case, clippy::all, clippy::undocumented_unsafe_blocks, reason = "generated")]
mod exports {
    type RawHandle = usize;
    include!(concat!(env!("OUT_DIR"), "/exports.rs"));
}

rmpi_c::on_load!();

/// The ABI keeps the handles below this for predefined objects. Any other handle is this plus an id.
const FIRST_DYNAMIC: usize = 0x1000;
/// The predefined datatypes are the 256 handles from this one.
const FIRST_DATATYPE: usize = 0x200;

static LAYOUTS: [Option<&Layout>; 256] = {
    let (mut layouts, mut index) = ([None; 256], 0);
    while index < layouts.len() {
        if let Some(id) = predefined_id(Kind::Datatype, FIRST_DATATYPE + index) {
            layouts[index] = predefined_layout(id);
        }
        index += 1;
    }
    layouts
};

#[derive(Clone, Copy)]
struct Standard;

impl Abi for Standard {
    type Request = usize;

    #[inline(always)]
    fn id(kind: Kind, handle: usize) -> u32 {
        match predefined_id(kind, handle) {
            Some(id) => id,
            None if handle > FIRST_DYNAMIC => u32::try_from(handle - FIRST_DYNAMIC).unwrap_or(INVALID),
            None => INVALID,
        }
    }

    #[inline(always)]
    fn handle(kind: Kind, id: u32) -> usize {
        predefined_handle(kind, id).unwrap_or(FIRST_DYNAMIC + id as usize)
    }

    #[inline(always)]
    fn is_int(_: Kind) -> bool {
        false
    }

    #[inline(always)]
    fn predefined_layout(handle: usize) -> Option<&'static Layout> {
        *LAYOUTS.get(handle.wrapping_sub(FIRST_DATATYPE))?
    }
}
