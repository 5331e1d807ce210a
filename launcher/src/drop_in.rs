//! The variable that makes ranks load rmpi for whichever MPI library they ask for, and the check for programs that
//! ask for none because they contain one.

use std::collections::BTreeMap;
use std::env;
use std::ffi::{CStr, OsStr, OsString};
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use memchr::memmem;
use rmpi_base::{Result, bail, error};

use crate::layouts;
use crate::wrapper::quoted;

const SWITCH: &str = "RMPI_DROP_IN";

/// The variable and its value, unless the user wants none or this program stands apart from rmpi's libraries.
/// `words` are those of the ranks' commands.
pub fn variable<'a>(mut words: impl Iterator<Item = &'a OsString>) -> Result<Option<(OsString, OsString)>> {
    let audits = match env::var(SWITCH).unwrap_or_default().trim().to_ascii_lowercase().as_str() {
        // Valgrind has glibc free its memory at the end, which goes wrong once an audit library is loaded.
        "" => audit_is_free() && !words.any(|word| Path::new(word).ends_with("valgrind")),
        "audit" => true,
        "path" => false,
        "no" => return Ok(None),
        other => bail!(Arg, "{SWITCH} is {other:?}; expected audit, path or no"),
    };
    let Some(audit) = layouts().map(|(_, lib)| lib.join(rmpi_loader::FILE)).find(|file| file.exists()) else {
        return Ok(None);
    };
    let (name, first) =
        if audits { ("LD_AUDIT", &*audit) } else { ("LD_LIBRARY_PATH", audit.parent().unwrap_or(&audit)) };
    // An outer rmpirun may have added its own. An empty list has no entry, where an empty entry is the working folder.
    let inherited = env::var_os(name).filter(|list| !list.is_empty());
    let others =
        inherited.iter().flat_map(env::split_paths).filter(|path| path != first && !path.ends_with(rmpi_loader::FILE));
    let list = env::join_paths([PathBuf::from(first)].into_iter().chain(others)).map_err(|_| unlistable(first))?;
    Ok(Some((name.into(), list)))
}

fn unlistable(path: &Path) -> rmpi_base::Error {
    error!(
        Other,
        "the dynamic loader cannot be given {}, which has a colon: move rmpi, or set {SWITCH}=no",
        path.display()
    )
}

/// The same for a shell to evaluate.
pub fn shell_command() -> Result<String> {
    let Some((name, value)) = variable([].iter())? else {
        bail!(Other, "{SWITCH} is no, or {} is not in or around this program's folder", rmpi_loader::FILE);
    };
    Ok(format!("export {}={}", name.display(), quoted(&value.to_string_lossy())))
}

/// Before version 2.35, glibc slows down every call between libraries when an audit library is loaded.
fn audit_is_free() -> bool {
    // SAFETY: the function returns a constant string.
    let version = unsafe { CStr::from_ptr(libc::gnu_get_libc_version()) }.to_string_lossy();
    version.split('.').map(|part| part.parse().unwrap_or(0)).ge([2, 35])
}

/// Fails if a vendor's MPI is linked into `program`, whose ranks would each run as rank 0 of 1.
pub fn refuse_static_mpi(program: &Path, environment: &BTreeMap<OsString, OsString>) -> Result<(), String> {
    let is_off = environment
        .get(OsStr::new(SWITCH))
        .and_then(|it| it.to_str())
        .is_some_and(|it| it.trim().eq_ignore_ascii_case("no"));
    match File::open(program).ok().filter(|_| !is_off).and_then(vendor_inside) {
        None => Ok(()),
        Some(vendor) => Err(format!(
            "{} has {vendor} linked into it, which cannot join this job: relink it with rmpicc, or set {SWITCH}=no to let each process run alone",
            program.display()
        )),
    }
}

/// Reads only as far as the first sign of any MPI. The names of needed libraries come early in a file.
fn vendor_inside(mut file: File) -> Option<&'static str> {
    const PIECE: u64 = 32 << 10;
    const OVERLAP: usize = 32;
    // The vendors' marks are names in their error messages, in two parts so that this program does not have them.
    let signs = [
        (["\0libmpi", ""], None),
        ([rmpi_boot::JOB_VARIABLE, ""], None),
        (["MPII_", "Init_thread"], Some("MPICH")),
        (["ompi_", "mpi_init: "], Some("Open MPI")),
    ];
    let signs = signs.map(|(parts, vendor)| (memmem::Finder::new(&parts.concat()).into_owned(), vendor));
    let mut window = vec![0; 4];
    file.read_exact(&mut window).ok().filter(|()| window == b"\x7fELF")?;
    while file.by_ref().take(PIECE).read_to_end(&mut window).ok()? > 0 {
        if let Some(&(_, vendor)) = signs.iter().find(|(sign, _)| sign.find(&window).is_some()) {
            return vendor;
        }
        window.drain(..window.len().saturating_sub(OVERLAP));
    }
    None
}
