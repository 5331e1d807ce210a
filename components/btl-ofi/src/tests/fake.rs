//! A provider that demands all that the manual lets it, and reorders, delays and refuses at random.
//!
//! Each thread is one rank, whose endpoints share their queues. An object's context holds the index of its device.
//! A breach of the rules fails an assertion inside a C callback, which ends the process.
#![allow(unsafe_op_in_unsafe_fn, clippy::needless_update, clippy::undocumented_unsafe_blocks)]

use std::cell::RefCell;
use std::collections::{HashMap, VecDeque};
use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::net::Ipv4Addr;
use std::ptr::null_mut;
use std::sync::{Arc, Mutex};

use libfabric_sys::*;

pub const API: Api = Api { version, getinfo, dupinfo, freeinfo, fabric, strerror };
const AGAIN: isize = -(FI_EAGAIN as isize);
const INJECT_SIZE: usize = 64;
const FIRST_ADDRESS: u64 = 1000;

/// A device, and the rules of its provider.
#[derive(Clone, Copy, Default)]
pub struct Device {
    pub provider: &'static str,
    pub name: &'static str,
    pub ip: Option<Ipv4Addr>,
    pub mode: u64,
    pub mr_mode: u32,
    pub max_message: usize,
    /// The longest registration.
    pub lockable: usize,
}

struct Region {
    owner: usize,
    device: usize,
    range: std::ops::Range<usize>,
    access: u32,
    key: u64,
    bound: bool,
    enabled: bool,
}

#[derive(Clone, Copy)]
struct Buffer {
    base: usize,
    len: usize,
    context: usize,
}

enum Work {
    Send(usize),
    Read(usize),
    Write(usize),
}

#[derive(Default)]
struct Port {
    device: Device,
    open: bool,
    receives: VecDeque<Buffer>,
    pending: Vec<(Buffer, Work)>,
    ended: Vec<(usize, usize)>,
}

#[derive(Default)]
pub struct Network {
    pub devices: Vec<Device>,
    /// The objects that are open.
    pub objects: usize,
    pub messages: usize,
    pub injected: usize,
    pub registered: usize,
    /// The bytes read and written, by device.
    pub copied: HashMap<usize, usize>,
    /// Whether every operation is accepted.
    pub roomy: bool,
    ports: HashMap<usize, Port>,
    regions: HashMap<usize, Region>,
    keys: u64,
}

thread_local!(static PLUG: RefCell<(Arc<Mutex<Network>>, usize, fastrand::Rng)> = RefCell::default());

/// Makes this thread endpoint `me` of `network`.
pub fn plug(network: &Arc<Mutex<Network>>, me: usize) {
    PLUG.set((network.clone(), me, fastrand::Rng::with_seed(me as u64)));
}

fn with<T>(act: impl FnOnce(&mut Network, usize, &mut fastrand::Rng) -> T) -> T {
    PLUG.with_borrow_mut(|(network, me, rng)| act(&mut network.lock().unwrap(), *me, rng))
}

fn leak<T>(value: T) -> *mut T {
    Box::into_raw(Box::new(value))
}

impl Network {
    fn port(&mut self, me: usize) -> &mut Port {
        self.ports.entry(me).or_default()
    }

    /// Checks an operation's local side, and scribbles on its context as a provider may.
    unsafe fn take(&mut self, me: usize, iov: iovec, desc: *mut c_void, access: u32, context: *mut c_void) -> Buffer {
        let (base, len, port) = (iov.iov_base as usize, iov.iov_len, &self.ports[&me]);
        assert!(len <= port.device.max_message, "longer than max_msg_size");
        if port.device.mr_mode & FI_MR_LOCAL != 0 {
            let region = &self.regions[&(desc as usize)];
            assert!(region.owner == me && region.enabled && region.access & access != 0);
            assert!(region.range.start <= base && base + len <= region.range.end);
        }
        let held = port.receives.iter().chain(port.pending.iter().map(|it| &it.0)).map(|buffer| buffer.context);
        assert!(held.chain(port.ended.iter().map(|it| it.0)).all(|it| it.abs_diff(context as usize) >= 64));
        context.cast::<[usize; 8]>().write([context as usize; 8]);
        Buffer { base, len, context: context as usize }
    }

    fn post(&mut self, me: usize, buffer: Buffer, work: Work, rng: &mut fastrand::Rng) -> isize {
        if !self.roomy && (rng.u8(..4) == 0 || self.port(me).pending.len() >= 10) {
            return AGAIN;
        }
        self.messages += usize::from(matches!(work, Work::Send(_)));
        self.port(me).pending.push((buffer, work));
        0
    }

    /// Carries out one pending operation, if its receiver is ready.
    unsafe fn advance(&mut self, me: usize, index: usize) {
        let (local, work) = self.port(me).pending.swap_remove(index);
        let (from, to) = match work {
            Work::Read(remote) => (remote, local.base),
            Work::Write(remote) => (local.base, remote),
            Work::Send(peer) if !self.port(peer).open => (local.base, local.base),
            Work::Send(peer) => {
                let Some(room) = self.port(peer).receives.pop_front() else {
                    return self.port(me).pending.push((local, work));
                };
                assert!(local.len <= room.len);
                self.port(peer).ended.push((room.context, local.len));
                (local.base, room.base)
            }
        };
        (to as *mut u8).copy_from(from as *const u8, local.len);
        self.port(me).ended.push((local.context, 0));
    }
}

extern "C" fn version() -> u32 {
    2 << 16
}

extern "C" fn strerror(_: c_int) -> *const c_char {
    c"refused by the fake".as_ptr()
}

unsafe extern "C" fn dupinfo(from: *const fi_info) -> *mut fi_info {
    leak(from.as_ref().map_or_else(blank, |from| fi_info { next: null_mut(), ..*from }))
}

extern "C" fn freeinfo(_: *mut fi_info) {}

fn blank() -> fi_info {
    fi_info {
        tx_attr: leak(fi_tx_attr { inject_size: INJECT_SIZE, ..Default::default() }),
        rx_attr: leak(fi_rx_attr { size: 24, ..Default::default() }),
        ep_attr: leak(Default::default()),
        domain_attr: leak(fi_domain_attr { mr_key_size: 4, ..Default::default() }),
        fabric_attr: leak(Default::default()),
        ..Default::default()
    }
}

unsafe extern "C" fn getinfo(
    _: u32,
    _: *const c_char,
    _: *const c_char,
    _: u64,
    hints: *const fi_info,
    out: *mut *mut fi_info,
) -> c_int {
    let (mode, mr_mode) = ((*hints).mode, (*(*hints).domain_attr).mr_mode as u32);
    let name = CStr::from_ptr((*(*hints).fabric_attr).prov_name).to_str().unwrap();
    for device in with(|network, _, _| network.devices.clone()).into_iter().rev() {
        if device.provider.starts_with(name) && device.mode & !mode == 0 && device.mr_mode & !mr_mode == 0 {
            let mut info = fi_info { next: *out, mode: device.mode, handle: leak(device).cast(), ..blank() };
            (*info.fabric_attr).prov_name = CString::new(device.provider).unwrap().into_raw();
            (*info.domain_attr).name = CString::new(device.name).unwrap().into_raw();
            (*info.domain_attr).mr_mode = device.mr_mode as i32;
            (*info.ep_attr).max_msg_size = device.max_message;
            if let Some(ip) = device.ip {
                let sin_addr = libc::in_addr { s_addr: ip.to_bits().to_be() };
                info.src_addr = leak(libc::sockaddr_in { sin_addr, ..std::mem::zeroed() }).cast();
                info.addr_format = FI_SOCKADDR_IN;
            }
            *out = leak(info);
        }
    }
    if (*out).is_null() { -(FI_ENODATA as c_int) } else { 0 }
}

/// Writes a new object of the type `$kind` to `$out`, with function tables that hold the functions listed.
macro_rules! object {
    ($out:ident, $kind:ident, $close:ident, $($field:ident: $table:ident { $($function:ident),* }),*) => {{
        with(|network, _, _| network.objects += 1);
        let ops = leak(fi_ops { close: Some($close), bind: Some(bind), control: Some(control), ..Default::default() });
        *$out = leak($kind {
            fid: fid { ops, ..Default::default() },
            $($field: leak($table { $($function: Some($function),)* ..Default::default() }),)*
            ..Default::default()
        });
        0
    }};
}

extern "C" fn close(_: *mut fid) -> c_int {
    with(|network, _, _| network.objects -= 1);
    0
}

extern "C" fn close_region(region: *mut fid) -> c_int {
    with(|network, me, _| {
        let range = network.regions.remove(&(region as usize)).unwrap().range;
        assert!(network.port(me).pending.iter().all(|it| !range.contains(&it.0.base)), "the region is in use");
    });
    close(region)
}

extern "C" fn close_endpoint(endpoint: *mut fid) -> c_int {
    let busy = with(|network, me, _| {
        *network.port(me) = Port::default();
        network.regions.values().any(|region| region.owner == me && region.bound)
    });
    if busy { -(FI_EBUSY as c_int) } else { close(endpoint) }
}

extern "C" fn bind(object: *mut fid, _: *mut fid, _: u64) -> c_int {
    with(|network, _, _| network.regions.get_mut(&(object as usize)).map(|region| region.bound = true));
    0
}

unsafe extern "C" fn control(object: *mut fid, command: c_int, _: *mut c_void) -> c_int {
    with(|network, _, _| {
        if let Some(region) = network.regions.get_mut(&(object as usize)) {
            assert!(region.bound);
            region.enabled = true;
            (*object.cast::<fid_mr>()).key = region.key;
        }
    });
    if command == FI_ENABLE as c_int { 0 } else { -libc::ENOSYS }
}

unsafe extern "C" fn fabric(_: *mut fi_fabric_attr, out: *mut *mut fid_fabric, _: *mut c_void) -> c_int {
    object!(out, fid_fabric, close, ops: fi_ops_fabric { domain })
}

unsafe extern "C" fn domain(
    _: *mut fid_fabric,
    info: *mut fi_info,
    out: *mut *mut fid_domain,
    _: *mut c_void,
) -> c_int {
    object!(out, fid_domain, close, ops: fi_ops_domain { av_open, cq_open, endpoint }, mr: fi_ops_mr { reg });
    let name = (*(*info).handle.cast::<Device>()).name;
    (**out).fid.context = with(|network, _, _| network.devices.iter().position(|it| it.name == name)).unwrap() as _;
    0
}

unsafe extern "C" fn av_open(_: *mut fid_domain, _: *mut fi_av_attr, out: *mut *mut fid_av, _: *mut c_void) -> c_int {
    object!(out, fid_av, close, ops: fi_ops_av { insert })
}

unsafe extern "C" fn cq_open(
    _: *mut fid_domain,
    attr: *mut fi_cq_attr,
    out: *mut *mut fid_cq,
    _: *mut c_void,
) -> c_int {
    if (*attr).wait_obj != FI_WAIT_NONE {
        return -libc::ENOSYS;
    }
    object!(out, fid_cq, close, ops: fi_ops_cq { read })
}

unsafe extern "C" fn endpoint(
    domain: *mut fid_domain,
    info: *mut fi_info,
    out: *mut *mut fid_ep,
    _: *mut c_void,
) -> c_int {
    with(|network, me, _| *network.port(me) = Port { device: *(*info).handle.cast(), open: true, ..Port::default() });
    object!(out, fid_ep, close_endpoint,
        cm: fi_ops_cm { getname }, msg: fi_ops_msg { recv, sendmsg }, rma: fi_ops_rma { readmsg, writemsg });
    (**out).fid.context = (*domain).fid.context;
    0
}

unsafe extern "C" fn reg(
    domain: *mut fid,
    base: *const c_void,
    len: usize,
    access: u64,
    _: u64,
    requested: u64,
    _: u64,
    out: *mut *mut fid_mr,
    _: *mut c_void,
) -> c_int {
    let device = with(|network, me, _| network.port(me).device);
    if len > device.lockable {
        return -(FI_ENOMEM as c_int);
    }
    assert!(requested >> 32 == 0, "longer than mr_key_size");
    let status = object!(out, fid_mr, close_region,);
    with(|network, owner, _| {
        network.keys += 1;
        network.registered += 1;
        let key = if device.mr_mode & FI_MR_PROV_KEY == 0 { requested } else { network.keys };
        let (range, enabled) = (base as usize..base as usize + len, device.mr_mode & FI_MR_ENDPOINT == 0);
        (**out).mem_desc = (*out).cast();
        (**out).key = if enabled { key } else { u64::MAX };
        let device = (*domain).context as usize;
        network
            .regions
            .insert(*out as usize, Region { owner, device, range, access: access as u32, key, bound: false, enabled });
    });
    status
}

unsafe extern "C" fn getname(endpoint: *mut fid, name: *mut c_void, len: *mut usize) -> c_int {
    name.cast::<[u8; 2]>().write([(*endpoint).context as u8, with(|_, me, _| me as u8)]);
    *len = 2;
    0
}

unsafe extern "C" fn insert(
    _: *mut fid_av,
    name: *const c_void,
    _: usize,
    out: *mut fi_addr_t,
    _: u64,
    _: *mut c_void,
) -> c_int {
    *out = FIRST_ADDRESS + u64::from(u16::from_be_bytes(name.cast::<[u8; 2]>().read()));
    1
}

unsafe extern "C" fn recv(
    _: *mut fid_ep,
    iov_base: *mut c_void,
    iov_len: usize,
    desc: *mut c_void,
    _: fi_addr_t,
    context: *mut c_void,
) -> isize {
    with(|network, me, rng| {
        if rng.u8(..16) == 0 {
            return AGAIN;
        }
        let buffer = network.take(me, iovec { iov_base, iov_len }, desc, FI_RECV, context);
        network.port(me).receives.push_back(buffer);
        assert!(network.port(me).receives.len() <= 24, "more than rx_attr.size");
        0
    })
}

unsafe extern "C" fn sendmsg(_: *mut fid_ep, message: *const fi_msg, flags: u64) -> isize {
    let fi_msg { msg_iov, desc, addr, context, .. } = *message;
    with(|network, me, rng| {
        let buffer = network.take(me, *msg_iov, *desc, FI_SEND, context);
        if flags & u64::from(FI_INJECT) != 0 {
            assert!(buffer.len <= INJECT_SIZE);
            network.injected += 1;
        }
        network.post(me, buffer, Work::Send((addr - FIRST_ADDRESS) as u8 as usize), rng)
    })
}

unsafe fn copy(
    endpoint: *mut fid_ep,
    message: *const fi_msg_rma,
    [local, remote]: [u32; 2],
    work: fn(usize) -> Work,
) -> isize {
    let fi_msg_rma { msg_iov, desc, addr, rma_iov, context, .. } = *message;
    let [their_device, peer] = ((addr - FIRST_ADDRESS) as u16).to_be_bytes().map(usize::from);
    let (device, target) = ((*endpoint).fid.context as usize, *rma_iov);
    with(|network, me, rng| {
        let buffer = network.take(me, *msg_iov, *desc, local, context);
        let region = network.regions.values().find(|it| it.owner == peer && it.key == target.key).expect("a known key");
        let virtual_addresses = network.ports[&peer].device.mr_mode & FI_MR_VIRT_ADDR != 0;
        let start = target.addr as usize + if virtual_addresses { 0 } else { region.range.start };
        assert!(region.enabled && region.access & remote != 0 && target.len == buffer.len);
        assert!(region.range.start <= start && start + target.len <= region.range.end);
        assert!(region.device == their_device, "the key is another device's");
        assert!(network.regions.get(&(*desc as usize)).is_none_or(|it| it.device == device));
        let status = network.post(me, buffer, work(start), rng);
        *network.copied.entry(device).or_default() += if status == 0 { buffer.len } else { 0 };
        status
    })
}

unsafe extern "C" fn readmsg(endpoint: *mut fid_ep, message: *const fi_msg_rma, _: u64) -> isize {
    copy(endpoint, message, [FI_READ, FI_REMOTE_READ], Work::Read)
}

unsafe extern "C" fn writemsg(endpoint: *mut fid_ep, message: *const fi_msg_rma, flags: u64) -> isize {
    assert!(flags & u64::from(FI_DELIVERY_COMPLETE) != 0, "a later frame could overtake the write");
    copy(endpoint, message, [FI_WRITE, FI_REMOTE_WRITE], Work::Write)
}

unsafe extern "C" fn read(_: *mut fid_cq, entries: *mut c_void, room: usize) -> isize {
    with(|network, me, rng| {
        for _ in 0..network.port(me).pending.len().min(4) {
            let index = rng.usize(..network.port(me).pending.len());
            network.advance(me, index);
        }
        let ended = &mut network.port(me).ended;
        rng.shuffle(ended);
        let count = ended.len().min(room);
        for (index, (context, len)) in ended.drain(..count).enumerate() {
            assert!(*(context as *const [usize; 8]) == [context; 8], "the context was touched");
            let entry = fi_cq_msg_entry { op_context: context as _, flags: 0, len };
            entries.cast::<fi_cq_msg_entry>().add(index).write(entry);
        }
        if count == 0 { AGAIN } else { count as isize }
    })
}
