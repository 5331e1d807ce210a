//! Where in the program a call was made. Debug information is read only when a finding is printed.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::{LazyLock, Mutex};

use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};

use super::python;
use crate::sync::lock;

/// A call of an MPI function at one point of the program. It means the same in every process.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Place {
    /// The function.
    pub(super) call: String,
    origin: Origin,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
enum Origin {
    /// An address as the program or library at this path was linked.
    Code(String, u64),
    /// A file and a line of Python.
    Script(String, u32),
    Unknown,
}

/// Whose code a return address is in.
#[derive(Clone, Copy)]
enum Frame {
    Own,
    Program(&'static Place),
    Mpi4py(&'static Place),
}

static FRAMES: Mutex<FxHashMap<(usize, &'static str), Frame>> = Mutex::new(FxHashMap::with_hasher(FxBuildHasher));
static PLACES: Mutex<FxHashSet<&'static Place>> = Mutex::new(FxHashSet::with_hasher(FxBuildHasher));

unsafe extern "C" {
    fn _Unwind_Backtrace(step: extern "C" fn(*mut c_void, *mut c_void) -> c_int, state: *mut c_void) -> c_int;
    fn _Unwind_GetIP(context: *mut c_void) -> usize;
}

impl Place {
    /// The place of the running call, which is of the function `call`.
    pub fn here(call: &'static str) -> &'static Self {
        type Search = (&'static str, Frame);
        extern "C" fn step(context: *mut c_void, search: *mut c_void) -> c_int {
            // SAFETY: the unwinder passes its context, and the search that it was given below.
            let (address, (call, found)) = unsafe { (_Unwind_GetIP(context), &mut *search.cast::<Search>()) };
            let known = lock(&FRAMES).get(&(address, *call)).copied();
            // The dynamic loader's lock is not taken under this one: a library's constructor may call MPI.
            *found = known.unwrap_or_else(|| Frame::at(address, call));
            if known.is_none() {
                lock(&FRAMES).insert((address, *call), *found);
            }
            c_int::from(!matches!(found, Frame::Own))
        }
        let mut search: Search = (call, Frame::Own);
        // SAFETY: the search outlives the walk.
        unsafe { _Unwind_Backtrace(step, (&raw mut search).cast()) };
        match search.1 {
            Frame::Own => Self::keep(call, Origin::Unknown),
            Frame::Program(place) => place,
            Frame::Mpi4py(place) => {
                python::line().map_or(place, |(file, line)| Self::keep(call, Origin::Script(file, line)))
            }
        }
    }

    fn keep(call: &str, origin: Origin) -> &'static Self {
        let (place, mut places) = (Self { call: call.into(), origin }, lock(&PLACES));
        places.get(&place).copied().unwrap_or_else(|| {
            let kept = Box::leak(Box::new(place));
            places.insert(kept);
            kept
        })
    }
}

impl Frame {
    fn at(address: usize, call: &str) -> Self {
        // The call's own instruction ends just before the address that it returns to.
        let address = address.wrapping_sub(1);
        let Some((bias, path)) = module(address) else { return Self::Program(Place::keep(call, Origin::Unknown)) };
        // SAFETY: the name is terminated.
        let fortran = unsafe { libc::dlsym(libc::RTLD_DEFAULT, c"pmpi_init_".as_ptr()) };
        let own = [module as *const () as usize, fortran.addr()];
        if own.into_iter().filter_map(module).any(|(_, own)| own == path) {
            return Self::Own;
        }
        let is_mpi4py = path.contains("/mpi4py/");
        let place = Place::keep(call, Origin::Code(path, address.wrapping_sub(bias) as u64));
        if is_mpi4py { Self::Mpi4py(place) } else { Self::Program(place) }
    }
}

/// How far the program or library that holds `address` was moved when it was loaded, and its path.
fn module(address: usize) -> Option<(usize, String)> {
    const RTLD_DL_LINKMAP: c_int = 2;
    static PROGRAM: LazyLock<PathBuf> = LazyLock::new(|| std::env::current_exe().unwrap_or_default());
    #[repr(C)]
    struct LinkMap {
        bias: usize,
        name: *const c_char,
    }
    let (mut info, mut map) = (std::mem::MaybeUninit::uninit(), std::ptr::null_mut());
    // SAFETY: the call fills both outputs, and a link map starts with these fields.
    let (bias, name) = unsafe {
        libc::dladdr1(std::ptr::without_provenance(address), info.as_mut_ptr(), &mut map, RTLD_DL_LINKMAP);
        let map = map.cast::<LinkMap>().as_ref()?;
        (map.bias, CStr::from_ptr(map.name).to_string_lossy())
    };
    Some((bias, if name.is_empty() { PROGRAM.to_string_lossy().into() } else { name.into() }))
}

/// `path` for a terminal: from the working directory if it lies there.
fn shown(path: &str) -> String {
    let here = std::env::current_dir().unwrap_or_default();
    let short = Path::new(path).strip_prefix(&here).ok().filter(|_| here.parent().is_some());
    short.map_or(path.into(), Path::to_string_lossy).replace(char::is_control, "?")
}

/// The file and the line of the code at `address`, by the debug information in the file at `path`.
fn source_line(path: &str, address: u64) -> Option<(String, u32)> {
    /// The lines of a function that the linker has dropped run from address 0, and so may cover live code up to here.
    const LONGEST_FUNCTION: u64 = 64 << 10;
    let loader = addr2line::Loader::new(path).ok()?;
    let rows = loader.find_location_range(if address < LONGEST_FUNCTION { 0 } else { address }, address + 1).ok()?;
    let mut dropped_end = 0;
    let mut live = rows.filter(|&(start, len, _)| {
        let is_dropped = start == 0 || start == dropped_end;
        dropped_end = if is_dropped { start + len } else { 0 };
        !is_dropped
    });
    let (.., location) = live.find(|&(start, len, _)| address < start + len)?;
    Some((location.file?.into(), location.line?))
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.call)?;
        let (path, address) = match &self.origin {
            Origin::Code(path, address) => (path, *address),
            Origin::Script(file, line) => return write!(f, " at {}:{line}", shown(file)),
            Origin::Unknown => return Ok(()),
        };
        match source_line(path, address) {
            Some((file, line)) => write!(f, " at {}:{line}", shown(&file)),
            None => write!(f, " at {}+{address:#x}", shown(path)),
        }
    }
}
