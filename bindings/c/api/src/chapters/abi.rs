//! The standard ABI's own calls.

use std::sync::OnceLock;

use rmpi_base::{Result, bail, error};
use rmpi_datatype::Primitive::{self, *};
use rmpi_runtime::handle::Handle;
use rmpi_runtime::info::Info;

use crate::abi::{Abi, Kind};
use crate::convert::{Address, arrays};

const FORTRAN_SIZES: [(&str, Primitive); 4] = [
    ("mpi_logical_size", Logical),
    ("mpi_integer_size", Integer),
    ("mpi_real_size", Real),
    ("mpi_double_precision_size", DoublePrecision),
];

const FORTRAN_OPTIONS: &str = "logical1 logical2 logical4 logical8 logical16 integer1 integer2 integer4 integer8 \
    integer16 real2 real4 real8 real16 complex4 complex8 complex16 complex32 double_complex";

pub(crate) fn abi_get_version<A: Abi>() -> Result<(i32, i32)> {
    Ok((A::ABI_VERSION, A::ABI_SUBVERSION))
}

pub(crate) fn abi_get_info() -> Result<Handle<Info>> {
    let sizes = [("mpi_aint_size", Aint), ("mpi_count_size", Count), ("mpi_offset_size", Offset)];
    Handle::new(Info::from_iter(sizes.map(|(key, primitive)| (key, primitive.size()))))
}

fn fortran_info() -> &'static Info {
    static INFO: OnceLock<Info> = OnceLock::new();
    INFO.get_or_init(|| {
        let info = Info::from_iter(FORTRAN_SIZES.map(|(key, primitive)| (key, primitive.size())));
        FORTRAN_OPTIONS.split_whitespace().for_each(|name| info.set(&format!("mpi_{name}_supported"), true));
        info
    })
}

/// In a vendor's ABI, the program's header decides which Fortran types exist, so the library has nothing to say.
pub(crate) fn abi_get_fortran_info<A: Abi>() -> Result<Option<Handle<Info>>> {
    (A::ABI_VERSION > 0).then(|| Handle::new(fortran_info().clone())).transpose()
}

/// The sizes are fixed, so a Fortran binding can only confirm them.
pub(crate) fn abi_set_fortran_info(info: &Info) -> Result<()> {
    for (key, primitive) in FORTRAN_SIZES {
        if let Some(size) = info.get(key).filter(|size| size.trim().parse() != Ok(primitive.size())) {
            bail!(Abi, "{key} is {size}, but this library was built for {}", primitive.size());
        }
    }
    Ok(())
}

/// The bytes of `.TRUE.` and `.FALSE.`, each beside the program's variable of that size.
fn booleans<'a>(size: usize, yes: Address, no: Address) -> Result<[(Vec<u8>, &'a mut [u8]); 2]> {
    if !size.is_power_of_two() || size > size_of::<u128>() {
        bail!(Arg, "no LOGICAL has {size} bytes");
    }
    let (mut one, lowest) = (vec![0; size], if cfg!(target_endian = "little") { 0 } else { size - 1 });
    one[lowest] = 1;
    // SAFETY: the program passes two LOGICALs of this size.
    Ok(unsafe { [(one, arrays::view(yes, size)?), (vec![0; size], arrays::view(no, size)?)] })
}

pub(crate) fn abi_get_fortran_booleans(size: usize, yes: Address, no: Address) -> Result<bool> {
    booleans(size, yes, no)?.into_iter().for_each(|(ours, theirs)| theirs.copy_from_slice(&ours));
    Ok(true)
}

pub(crate) fn abi_set_fortran_booleans(size: usize, yes: Address, no: Address) -> Result<()> {
    let agree = booleans(size, yes, no)?.iter().all(|(ours, theirs)| ours == theirs);
    agree.then_some(()).ok_or_else(|| error!(Abi, "this library was built for .TRUE. = 1 and .FALSE. = 0"))
}

#[inline]
pub(crate) fn to_int<A: Abi>(kind: Kind, handle: usize) -> i32 {
    A::to_int(kind, handle)
}

#[inline]
pub(crate) fn from_int<A: Abi>(kind: Kind, integer: i32) -> usize {
    A::from_int(kind, integer)
}
