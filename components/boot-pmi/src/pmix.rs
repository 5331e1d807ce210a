//! PMIx, through the system's `libpmix`. The layouts and numbers are those of the PMIx standard's ABI.

use std::collections::HashMap;
use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::sync::Arc;
use std::{env, ptr, slice};

use libloading::Library;
use rmpi_base::{Result, bail, error};

use crate::{Identity, Store};

const LIBRARY: &str = "libpmix.so.2";
const WILDCARD: u32 = u32::MAX - 1;
const GLOBAL: u8 = 3;
const BOOL: u16 = 1;
const STRING: u16 = 3;
const UINT32: u16 = 14;
const BYTES: u16 = 27;

#[repr(C)]
#[derive(Clone, Copy)]
struct Process {
    namespace: [u8; 256],
    rank: u32,
}

#[repr(C)]
#[derive(Clone, Copy)]
struct Bytes {
    start: *mut u8,
    len: usize,
}

#[repr(C)]
union Data {
    flag: bool,
    number: u32,
    text: *mut c_char,
    bytes: Bytes,
    _largest: [usize; 3],
}

#[repr(C)]
struct Value {
    kind: u16,
    data: Data,
}

#[repr(C)]
struct Info {
    key: [u8; 512],
    flags: u32,
    value: Value,
}

/// The library is thread-safe, and stays loaded.
struct Pmix {
    me: Process,
    put: unsafe extern "C" fn(u8, *const c_char, *mut Value) -> c_int,
    commit: unsafe extern "C" fn() -> c_int,
    fence: unsafe extern "C" fn(*const Process, usize, *const Info, usize) -> c_int,
    get: unsafe extern "C" fn(*const Process, *const c_char, *const Info, usize, *mut *mut Value) -> c_int,
    abort: unsafe extern "C" fn(c_int, *const c_char, *const Process, usize) -> c_int,
    finalize: unsafe extern "C" fn(*const Info, usize) -> c_int,
}

type Init = unsafe extern "C" fn(*mut Process, *const Info, usize) -> c_int;

fn check(function: &str, status: c_int) -> Result<()> {
    if status != 0 {
        bail!(Other, "{function} failed with PMIx's status {status}");
    }
    Ok(())
}

fn c_key(key: &str) -> CString {
    CString::new(key).unwrap_or_default()
}

pub fn connect() -> Result<Option<(Arc<dyn Store>, Identity)>> {
    if env::var_os("PMIX_RANK").is_none() || env::var_os("PMIX_NAMESPACE").is_none() {
        return Ok(None);
    }
    let (mut pmix, init) = load().map_err(|cause| {
        error!(
            Other,
            "a PMIx launcher started this process, and {LIBRARY} cannot be loaded ({cause}): install it, add its folder \
             to LD_LIBRARY_PATH, or use `srun --mpi=pmi2` or rmpirun"
        )
    })?;
    // SAFETY: the function fills in the process, and takes an empty list.
    check("PMIx_Init", unsafe { init(&mut pmix.me, ptr::null(), 0) })?;
    let (rank, size) = (pmix.me.rank, pmix.number(WILDCARD, "pmix.job.size")?);
    let identity = Identity {
        rank,
        node_of: pmix.nodes(size)?,
        app: pmix.number(rank, "pmix.appnum").unwrap_or(0),
        universe: pmix.number(WILDCARD, "pmix.univ.size").unwrap_or(0),
    };
    Ok(Some((Arc::new(pmix), identity)))
}

fn load() -> std::result::Result<(Pmix, Init), libloading::Error> {
    // SAFETY: the library is never unloaded, and each symbol is given the type that the standard declares.
    unsafe {
        let library = Box::leak(Box::new(Library::new(LIBRARY)?));
        let pmix = Pmix {
            me: Process { namespace: [0; 256], rank: 0 },
            put: *library.get(b"PMIx_Put")?,
            commit: *library.get(b"PMIx_Commit")?,
            fence: *library.get(b"PMIx_Fence")?,
            get: *library.get(b"PMIx_Get")?,
            abort: *library.get(b"PMIx_Abort")?,
            finalize: *library.get(b"PMIx_Finalize")?,
        };
        Ok((pmix, *library.get(b"PMIx_Init")?))
    }
}

impl Pmix {
    /// The data under `key`, which must be of this `kind`. What it points to is the caller's to free.
    fn fetch(&self, rank: u32, key: &str, kind: u16) -> Result<Data> {
        let (process, mut found) = (Process { rank, ..self.me }, ptr::null_mut());
        // SAFETY: the arguments outlive the call.
        let status = unsafe { (self.get)(&process, c_key(key).as_ptr(), ptr::null(), 0, &mut found) };
        if status != 0 || found.is_null() {
            bail!(Other, "the launcher does not know the {key} of rank {rank} (PMIx's status {status})");
        }
        // SAFETY: the library has allocated the value for its caller, with malloc.
        let value = unsafe { (found.read(), libc::free(found.cast::<c_void>())).0 };
        if value.kind != kind {
            bail!(Other, "the launcher gives {key} as PMIx's type {}, not {kind}", value.kind);
        }
        Ok(value.data)
    }

    /// Open MPI 4 numbers only the local node, so the names of the hosts are the second choice.
    fn nodes(&self, size: u32) -> Result<Vec<u32>> {
        let mut hosts = HashMap::new();
        let by_name = |rank| {
            let data = self.fetch(rank, "pmix.hname", STRING)?;
            // SAFETY: the kind says which field is set, and the string comes from malloc.
            let name = unsafe {
                (!data.text.is_null()).then(|| (CStr::from_ptr(data.text).to_owned(), libc::free(data.text.cast())).0)
            };
            Ok(*hosts.entry(name).or_insert(rank))
        };
        let numbers: Result<_> = (0..size).map(|rank| self.number(rank, "pmix.nodeid")).collect();
        numbers.or_else(|_| (0..size).map(by_name).collect())
    }

    fn number(&self, rank: u32, key: &str) -> Result<u32> {
        // SAFETY: the kind says which field is set.
        self.fetch(rank, key, UINT32).map(|data| unsafe { data.number })
    }
}

impl Store for Pmix {
    fn put(&self, key: &str, value: &[u8]) -> Result<()> {
        let bytes = Bytes { start: value.as_ptr().cast_mut(), len: value.len() };
        let mut value = Value { kind: BYTES, data: Data { bytes } };
        // SAFETY: the library only copies the key and the bytes.
        check("PMIx_Put", unsafe { (self.put)(GLOBAL, c_key(&format!("rmpi.{key}")).as_ptr(), &mut value) })
    }

    fn barrier(&self) -> Result<()> {
        // Without this, a server that has fetched a rank's values once never learns of its later ones.
        const COLLECT: &[u8] = b"pmix.collect";
        let mut info = Info { key: [0; 512], flags: 0, value: Value { kind: BOOL, data: Data { flag: true } } };
        info.key[..COLLECT.len()].copy_from_slice(COLLECT);
        // SAFETY: there are no arguments.
        check("PMIx_Commit", unsafe { (self.commit)() })?;
        // SAFETY: both lists have one element, and outlive the call.
        check("PMIx_Fence", unsafe { (self.fence)(&Process { rank: WILDCARD, ..self.me }, 1, &info, 1) })
    }

    fn get(&self, rank: u32, key: &str) -> Result<Vec<u8>> {
        let data = self.fetch(rank, &format!("rmpi.{key}"), BYTES)?;
        // SAFETY: the kind says which field is set, and the bytes come from malloc.
        unsafe {
            let Bytes { start, len } = data.bytes;
            let value = if start.is_null() { Vec::new() } else { slice::from_raw_parts(start, len).to_vec() };
            libc::free(start.cast());
            Ok(value)
        }
    }

    fn abort(&self, status: u8) {
        // SAFETY: an empty list means the whole job.
        unsafe { (self.abort)(status.into(), c"aborted".as_ptr(), ptr::null(), 0) };
    }

    fn finalize(&self) {
        // SAFETY: the list is empty.
        unsafe { (self.finalize)(ptr::null(), 0) };
    }
}
