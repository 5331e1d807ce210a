//! libfabric's C interface, opened at run time, so that building needs neither libfabric nor libclang.
//!
//! The types are those of version 1.17, cut down to what rmpi uses; `./regenerate` in this folder rewrites them. Later
//! versions only append fields, so the library must allocate every `fi_info`. All calls but the few in [`Api`] go
//! through the function tables of the objects that those return. This crate calls only the dynamic loader.

#[allow(missing_docs, non_camel_case_types, non_upper_case_globals, clippy::all, clippy::undocumented_unsafe_blocks)]
mod bindings;

use std::ffi::{OsStr, c_char, c_int, c_void};

pub use bindings::*;

/// The name under which the dynamic loader finds libfabric 1.x and 2.x.
pub const SONAME: &str = "libfabric.so.1";

/// `FI_ADDR_UNSPEC`, a macro that bindgen cannot evaluate.
pub const FI_ADDR_UNSPEC: fi_addr_t = u64::MAX;

/// The functions that libfabric exports.
#[derive(Clone, Copy)]
pub struct Api {
    /// `fi_version`.
    pub version: unsafe extern "C" fn() -> u32,
    /// `fi_getinfo`.
    pub getinfo:
        unsafe extern "C" fn(u32, *const c_char, *const c_char, u64, *const fi_info, *mut *mut fi_info) -> c_int,
    /// `fi_dupinfo`.
    pub dupinfo: unsafe extern "C" fn(*const fi_info) -> *mut fi_info,
    /// `fi_freeinfo`.
    pub freeinfo: unsafe extern "C" fn(*mut fi_info),
    /// `fi_fabric`.
    pub fabric: unsafe extern "C" fn(*mut fi_fabric_attr, *mut *mut fid_fabric, *mut c_void) -> c_int,
    /// `fi_strerror`.
    pub strerror: unsafe extern "C" fn(c_int) -> *const c_char,
}

impl Api {
    /// Opens the library at `path`, which then stays loaded.
    ///
    /// # Safety
    /// The file is libfabric. Its initialisers run, and those of the libraries that it needs.
    pub unsafe fn load(path: &OsStr) -> Result<Self, libloading::Error> {
        // SAFETY: the signatures are those of the headers, and the code is never unmapped.
        unsafe {
            let library = std::mem::ManuallyDrop::new(libloading::Library::new(path)?);
            Ok(Self {
                version: *library.get("fi_version")?,
                getinfo: *library.get("fi_getinfo")?,
                dupinfo: *library.get("fi_dupinfo")?,
                freeinfo: *library.get("fi_freeinfo")?,
                fabric: *library.get("fi_fabric")?,
                strerror: *library.get("fi_strerror")?,
            })
        }
    }
}
