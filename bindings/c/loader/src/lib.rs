//! The audit library (see `rtld-audit(7)`) that makes a process load rmpi for whichever MPI library it asks for.
//!
//! The dynamic loader shows it every name that it is about to search for. If the library's own folder has a `libmpi*`
//! of that soname, that is loaded instead. A vendor's MPI that is loaded all the same ends the process.
//!
//! Every process of a job loads this, so it uses neither `std` nor, on x86-64, the C library: the loader would map a
//! second copy of that. Hence the loops over bytes, which must not become calls of `memcpy` or `memcmp`.

#![no_std]

mod kernel;
mod symbols;

use core::ffi::{c_char, c_int, c_uint};
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicU8, AtomicUsize};

pub use symbols::LinkMap;

/// The audit library, below the folder of rmpi's libraries.
pub const FILE: &str = "rmpi/librmpi_audit.so";

const PATH_MAX: usize = 4096;

/// A C string that is rewritten in place. The loader's lock keeps other threads away.
struct Text([AtomicU8; PATH_MAX]);

impl Text {
    /// Writes `parts` from the offset `at`, and returns where they end, if they fit.
    fn write(&self, mut at: usize, parts: &[&[u8]]) -> Option<usize> {
        for &byte in parts.iter().copied().flatten() {
            self.0.get(at)?.store(byte, Relaxed);
            at += 1;
        }
        self.0.get(at)?.store(0, Relaxed);
        Some(at)
    }

    fn as_ptr(&self) -> *mut c_char {
        self.0.as_ptr().cast_mut().cast()
    }
}

/// This library's folder, followed by the last name that was looked for in it.
static OURS: Text = Text([const { AtomicU8::new(0) }; PATH_MAX]);
static FOLDER_LENGTH: AtomicUsize = AtomicUsize::new(0);
static SCRATCH: [Text; 2] = [const { Text([const { AtomicU8::new(0) }; PATH_MAX]) }; 2];

/// # Safety
/// `string` ends in a zero, and outlives the result.
unsafe fn bytes<'a>(string: *const c_char) -> &'a [u8] {
    // SAFETY: the caller's promise. Volatile reads keep this from becoming a call of `strlen`.
    unsafe {
        let length = (0..).take_while(|&at| string.add(at).read_volatile() != 0).count();
        core::slice::from_raw_parts(string.cast(), length)
    }
}

fn after<'a>(text: &'a [u8], prefix: &[u8]) -> Option<&'a [u8]> {
    let (head, rest) = text.split_at_checked(prefix.len())?;
    head.iter().zip(prefix).all(|(one, other)| one == other).then_some(rest)
}

fn file_name(path: &[u8]) -> &[u8] {
    path.rsplit(|&byte| byte == b'/').next().unwrap_or(path)
}

#[cfg_attr(audit_library, used, unsafe(link_section = ".init_array"))]
#[cfg_attr(not(audit_library), expect(dead_code, reason = "only the audit library runs it"))]
static ON_LOAD: unsafe extern "C" fn(c_int, usize, *const *const c_char) = find_folder;

/// glibc gives constructors the arguments of `main`.
unsafe extern "C" fn find_folder(_: c_int, _: usize, environment: *const *const c_char) {
    // SAFETY: the environment is an array of strings that ends in null.
    let variables = (0..).map(|at| unsafe { environment.add(at).read() }).take_while(|variable| !variable.is_null());
    // SAFETY: as above.
    let lists = variables.filter_map(|variable| after(unsafe { bytes(variable) }, b"LD_AUDIT="));
    let name = file_name(FILE.as_bytes());
    let own =
        lists.flat_map(|list| list.split(|&byte| byte == b':')).find(|path| after(file_name(path), name).is_some());
    let folder = own.and_then(|own| own.get(..own.len() - file_name(own).len()));
    FOLDER_LENGTH.store(folder.and_then(|folder| OURS.write(0, &[folder])).unwrap_or(0), Relaxed);
}

/// rmpi's library for the file `name`, which may have a full version, as `libmpi.so.40.30.4` has.
fn ours(name: &[u8]) -> Option<*const c_char> {
    let end = name.iter().enumerate().filter(|(_, byte)| **byte == b'.').nth(2).map_or(name.len(), |(at, _)| at);
    OURS.write(Some(FOLDER_LENGTH.load(Relaxed)).filter(|&length| length > 0)?, &[name.get(..end)?])?;
    // SAFETY: the path ends in a zero.
    unsafe { kernel::File::open(OURS.as_ptr()) }.map(|_| OURS.as_ptr().cast_const())
}

/// rmpi's library for what `file` really is: `libmpi.so` is a link that tells which vendor is meant.
fn ours_behind_links(file: &kernel::File) -> Option<*const c_char> {
    let ([link, target], number) = (&SCRATCH, file.number());
    let mut end = link.write(0, &[b"/proc/self/fd/"])?;
    for place in (0..=number.checked_ilog10().unwrap_or(0)).rev() {
        end = link.write(end, &[&[b'0' + (number.checked_div(10u32.pow(place))? % 10) as u8]])?;
    }
    // SAFETY: the link's name ends in a zero, and the target has this much room.
    target.write(unsafe { kernel::read_link(link.as_ptr(), target.as_ptr(), PATH_MAX) }?, &[])?;
    // SAFETY: it now ends in a zero, and is not rewritten during this call.
    ours(file_name(unsafe { bytes(target.as_ptr()) }))
}

/// Accepts the first version of the interface, which has all that this library needs.
#[cfg_attr(audit_library, unsafe(no_mangle))]
pub extern "C" fn la_version(_newest: c_uint) -> c_uint {
    1
}

/// The file to load in place of `wanted`, which is a bare name or a path that the search has come to.
///
/// # Safety
/// Only the dynamic loader calls this.
#[cfg_attr(audit_library, unsafe(no_mangle))]
pub unsafe extern "C" fn la_objsearch(wanted: *const c_char, _cookie: usize, _stage: c_uint) -> *const c_char {
    // SAFETY: the loader passes a string.
    let path = unsafe { bytes(wanted) };
    let name = file_name(path);
    let replacement = match after(name, b"libmpi") {
        None => None,
        Some(_) if name.len() == path.len() => ours(name),
        // Programs try several paths to learn which MPI is installed, so a missing file stays missing.
        Some(_) => {
            // SAFETY: as above.
            unsafe { kernel::File::open(wanted) }.and_then(|file| ours(name).or_else(|| ours_behind_links(&file)))
        }
    };
    replacement.unwrap_or(wanted)
}

/// Ends the process if `object` is a vendor's MPI, in which each rank would be rank 0 of 1.
///
/// # Safety
/// Only the dynamic loader calls this.
#[cfg_attr(audit_library, unsafe(no_mangle))]
pub unsafe extern "C" fn la_objopen(object: &LinkMap, _namespace: isize, _cookie: usize) -> c_uint {
    // SAFETY: the loader has mapped the object.
    let defines = |symbol: &[u8]| unsafe { object.defines(symbol) };
    if defines(b"PMPI_Init")
        && (defines(b"MPIR_Dup_fn") || defines(b"ompi_mpi_comm_world"))
        && !defines(b"RMPI_LIBRARY")
    {
        // SAFETY: the name is a string, which is empty for the program itself.
        let name = Some(unsafe { bytes(object.name) }).filter(|name| !name.is_empty()).unwrap_or(b"the program");
        let rest =
            b" is another MPI, which rmpi cannot replace and which cannot join this job: relink the program with \
            rmpicc, or set RMPI_DROP_IN=no to let each process run alone\n";
        let length = SCRATCH[0].write(0, &[b"rmpi: ", name, rest]).unwrap_or(PATH_MAX);
        // SAFETY: the text has this many bytes.
        unsafe { kernel::fail(SCRATCH[0].as_ptr(), length) };
    }
    // No interest in its symbols, so calls between libraries cost nothing extra.
    0
}

#[cfg(audit_library)]
#[panic_handler]
fn on_panic(_: &core::panic::PanicInfo) -> ! {
    let text = "rmpi: internal error in the audit library\n";
    // SAFETY: the text has this many bytes.
    unsafe { kernel::fail(text.as_ptr().cast(), text.len()) }
}
