//! Registered memory.

use std::ffi::c_void;
use std::ptr::null_mut;

use libfabric_sys::*;
use rmpi_base::Result;

use super::{Endpoint, Fid, check, is};

/// Memory that the provider may touch until this is dropped.
pub(crate) struct Registration {
    region: Fid<fid_mr>,
    /// What a peer calls the first byte.
    pub address: u64,
}

impl Registration {
    /// What a local operation on this memory must pass.
    pub fn descriptor(&self) -> *mut c_void {
        // SAFETY: the region is open.
        unsafe { (*self.region.0).mem_desc }
    }

    /// What a peer must pass. The provider may have chosen it.
    pub fn key(&self) -> u64 {
        // SAFETY: the region is open.
        unsafe { (*self.region.0).key }
    }
}

impl Endpoint {
    /// Whether the local side of an operation must be registered too.
    pub fn registers_local(&self) -> bool {
        self.offer.mr_mode & FI_MR_LOCAL != 0
    }

    /// Registers `len` bytes at `base` for `access`, under a key from `random` if the provider takes one.
    ///
    /// # Safety
    /// The memory outlives the registration, and the registration does not outlive the endpoint.
    pub unsafe fn register(
        &self,
        base: *mut u8,
        len: usize,
        access: u32,
        mut random: impl FnMut() -> u64,
    ) -> Result<Registration> {
        let (api, mode) = (&self.offer.info.api, self.offer.mr_mode);
        let mask = u64::MAX >> (64 - 8 * self.offer.key_bytes.clamp(1, 8));
        let region = Fid::open(api, "fi_mr_reg", |out| {
            // SAFETY: the domain is open, and the caller vouches for the memory.
            let attempt = |_| unsafe {
                call!(self.domain.0, mr => reg(base.cast(), len, access.into(), 0, random() & mask, 0, out, null_mut()))
            };
            // Short keys can collide.
            (0..8).map(attempt).find(|&status| !is(status, FI_ENOKEY)).unwrap_or(-(FI_ENOKEY as isize))
        })?;
        if mode & FI_MR_ENDPOINT != 0 {
            check(api, "fi_mr_bind", region.bind(&self.endpoint, 0))?;
            check(api, "fi_mr_enable", region.enable())?;
        }
        let address = if mode & FI_MR_VIRT_ADDR != 0 { base.expose_provenance() as u64 } else { 0 };
        Ok(Registration { region, address })
    }
}
