//! The C library of this process, found on the first call.

use std::ffi::{CStr, CString};
use std::mem::transmute;
use std::sync::OnceLock;

use rmpi_fortran_contract::{SYMBOL, Support};

use crate::address::Address;
use crate::argument::Kind;
use crate::sentinels::{self, Sentinels};

/// What conversions need to know about the C library.
pub struct Library {
    pub support: Support,
    /// Those of `mpif.h` and `mpi`, then those of `mpi_f08`.
    pub sentinels: [Sentinels; 2],
    /// For each kind of handle, the ABI's conversions. A cast does where it has none.
    to_c: [Option<extern "C" fn(i32) -> usize>; Kind::PREFIXES.len()],
    pub to_fortran: [Option<extern "C" fn(usize) -> i32>; Kind::PREFIXES.len()],
}

impl Library {
    #[inline(always)]
    pub fn get() -> &'static Self {
        static LIBRARY: OnceLock<Library> = OnceLock::new();
        LIBRARY.get_or_init(Self::find)
    }

    #[cold]
    fn find() -> Self {
        if symbol(SYMBOL).is_none() && symbol(c"PMPI_Init").is_none() {
            // The linker leaves the C library out of a program that calls only Fortran procedures.
            // SAFETY: the name is terminated, and the library is rmpi's own.
            unsafe { libc::dlopen(c"libmpi_abi.so.1".as_ptr(), libc::RTLD_NOW | libc::RTLD_GLOBAL) };
        }
        let Some(support) = symbol(SYMBOL).map(Address::get::<Support>) else {
            die(
                "the Fortran library needs a C library of the same rmpi, but the program has loaded another MPI, or none",
            )
        };
        let find = |direction: &str| {
            let name = |prefix| CString::new(format!("PMPI_{prefix}_{direction}")).unwrap_or_default();
            let is_cast = |prefix| support.int_handles && prefix != "File";
            Kind::PREFIXES.map(|prefix| symbol(&name(prefix)).filter(|_| !is_cast(prefix)).unwrap_or(Address::NULL))
        };
        // SAFETY: these are the types that the standard gives the functions, and null is `None`.
        let (to_c, to_fortran) = unsafe {
            (
                find("f2c").map(|it| transmute::<Address, Option<extern "C" fn(i32) -> usize>>(it)),
                find("c2f").map(|it| transmute::<Address, Option<extern "C" fn(usize) -> i32>>(it)),
            )
        };
        Self { support, sentinels: sentinels::find(support.int_handles), to_c, to_fortran }
    }

    /// Whether Fortran's handles of this kind are C's, width and all.
    #[inline(always)]
    pub fn shares(&self, kind: Kind) -> bool {
        self.support.int_handles && kind != Kind::File
    }

    #[inline(always)]
    pub fn c_handle(&self, kind: Kind, handle: i32) -> usize {
        self.to_c[kind as usize].map_or(handle as u32 as usize, |convert| convert(handle))
    }

    #[inline(always)]
    pub fn fortran_handle(&self, kind: Kind, handle: usize) -> i32 {
        self.to_fortran[kind as usize].map_or(handle as i32, |convert| convert(handle))
    }
}

/// The first definition of `name` in the process, which is the one that the program and its profiler use.
pub fn symbol(name: &CStr) -> Option<Address> {
    // SAFETY: the name is terminated.
    Some(Address::of(unsafe { libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()) })).filter(|&it| it != Address::NULL)
}

/// Ends the process when there is no C function to report through.
pub fn die(cause: &str) -> ! {
    eprintln!("rmpi: {cause}");
    std::process::exit(1)
}
