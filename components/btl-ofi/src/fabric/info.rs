//! What the providers offer.

use std::ffi::CString;
use std::net::IpAddr;
use std::{fmt, ptr};

use libfabric_sys::*;
use rmpi_base::{Result, bail, error};

use super::{MAX_PARTS, check, is, text};

/// The first release with all that this transport relies on.
const OLDEST: u32 = 1 << 16 | 9;
const BINDINGS: u32 = FI_MAJOR_VERSION << 16 | FI_MINOR_VERSION;

/// A `fi_info` that the library allocated, with all its attribute structures.
pub(super) struct Info {
    pub(super) api: Api,
    pub(super) raw: *mut fi_info,
}

impl Info {
    /// A copy of the entry `from`, or a blank one for null.
    ///
    /// # Safety
    /// `from` is null or came from `api`.
    unsafe fn copy(api: Api, from: *const fi_info) -> Result<Self> {
        // SAFETY: by the contract.
        let raw = unsafe { (api.dupinfo)(from) };
        if raw.is_null() {
            bail!(NoMem, "fi_dupinfo found no memory");
        }
        Ok(Self { api, raw })
    }
}

impl Drop for Info {
    fn drop(&mut self) {
        // SAFETY: the list is the library's, and this is its only owner.
        unsafe { (self.api.freeinfo)(self.raw) }
    }
}

/// One provider on one device.
pub(crate) struct Offer {
    pub(super) info: Info,
    /// The core provider and any layers on it, such as `verbs;ofi_rxm`.
    pub provider: String,
    /// The device or interface.
    pub device: String,
    /// The network that the device is on.
    pub network: String,
    pub ip: Option<IpAddr>,
    /// The device's PCI address, as sysfs writes it.
    pub pci: Option<String>,
    pub max_message: usize,
    pub max_receives: usize,
    pub(super) max_inject: usize,
    /// The most separate ranges of memory in one message.
    pub max_parts: usize,
    pub key_bytes: usize,
    pub(super) mr_mode: u32,
}

impl Offer {
    /// The reliable endpoints that `provider` offers in modes that this transport can follow.
    pub fn query(api: Api, provider: &str) -> Result<Vec<Self>> {
        let name = CString::new(provider).map_err(|_| error!(Arg, "the provider's name holds a NUL"))?;
        let version = version(&api);
        if version < OLDEST {
            bail!(Other, "libfabric {}.{} is older than 1.9", version >> 16, version & 0xffff);
        }
        // SAFETY: a blank entry has all attribute structures. The borrowed name is taken back before it is freed.
        unsafe {
            let hints = Info::copy(api, ptr::null())?;
            let wish = &mut *hints.raw;
            wish.caps = (FI_MSG | FI_RMA).into();
            wish.mode = FI_CONTEXT | FI_CONTEXT2 | FI_RX_CQ_DATA;
            (*wish.ep_attr).type_ = FI_EP_RDM;
            let domain = &mut *wish.domain_attr;
            domain.threading = FI_THREAD_DOMAIN;
            domain.control_progress = FI_PROGRESS_MANUAL;
            domain.data_progress = FI_PROGRESS_MANUAL;
            domain.resource_mgmt = FI_RM_ENABLED;
            domain.mr_mode = (FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY | FI_MR_ENDPOINT) as i32;
            (*wish.fabric_attr).prov_name = name.as_ptr().cast_mut();
            let mut head = ptr::null_mut();
            let status = (api.getinfo)(version.min(BINDINGS), ptr::null(), ptr::null(), 0, wish, &mut head) as isize;
            (*wish.fabric_attr).prov_name = ptr::null_mut();
            if is(status, FI_ENODATA) {
                return Ok(Vec::new());
            }
            check(&api, "fi_getinfo", status)?;
            let list = Info { api, raw: head };
            let entries = std::iter::successors(list.raw.as_ref(), |entry| entry.next.as_ref());
            entries.map(|entry| Info::copy(api, entry).map(Self::new)).collect()
        }
    }

    fn new(info: Info) -> Self {
        // SAFETY: `fi_getinfo` filled in the entry; only the NIC's description and the address are optional.
        unsafe {
            let entry = &*info.raw;
            let bus = entry.nic.as_ref().and_then(|nic| nic.bus_attr.as_ref());
            let pci = bus.filter(|bus| bus.bus_type == FI_BUS_PCI).map(|bus| {
                let fi_pci_attr { domain_id, bus_id, device_id, function_id } = bus.attr.pci;
                format!("{domain_id:04x}:{bus_id:02x}:{device_id:02x}.{function_id:x}")
            });
            let ip = match entry.addr_format {
                _ if entry.src_addr.is_null() => None,
                FI_SOCKADDR_IN => {
                    Some((*entry.src_addr.cast::<libc::sockaddr_in>()).sin_addr.s_addr.to_ne_bytes().into())
                }
                FI_SOCKADDR_IN6 => Some((*entry.src_addr.cast::<libc::sockaddr_in6>()).sin6_addr.s6_addr.into()),
                _ => None,
            };
            Self {
                provider: text((*entry.fabric_attr).prov_name),
                device: text((*entry.domain_attr).name),
                network: text((*entry.fabric_attr).name),
                ip,
                pci,
                max_message: (*entry.ep_attr).max_msg_size,
                max_receives: (*entry.rx_attr).size,
                max_inject: (*entry.tx_attr).inject_size,
                max_parts: (*entry.tx_attr).iov_limit.min(MAX_PARTS),
                key_bytes: (*entry.domain_attr).mr_key_size,
                mr_mode: (*entry.domain_attr).mr_mode as u32,
                info,
            }
        }
    }

    pub fn try_clone(&self) -> Result<Self> {
        // SAFETY: the entry came from this library.
        unsafe { Info::copy(self.info.api, self.info.raw) }.map(Self::new)
    }

    /// The core provider, then its layers.
    pub fn layers(&self) -> impl Iterator<Item = &str> {
        self.provider.split(';')
    }

    /// Whether the bytes go through the kernel's TCP sockets.
    pub fn is_tcp(&self) -> bool {
        matches!(self.layers().next(), Some("tcp" | "net" | "sockets"))
    }

    /// The major and minor version of the library.
    pub fn release(&self) -> (u32, u32) {
        let version = version(&self.info.api);
        (version >> 16, version & 0xffff)
    }
}

impl fmt::Display for Offer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} on {}", self.provider, self.device)?;
        self.ip.map_or(Ok(()), |ip| write!(f, " ({ip})"))
    }
}

fn version(api: &Api) -> u32 {
    // SAFETY: the call has no precondition.
    unsafe { (api.version)() }
}
