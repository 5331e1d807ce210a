//! What `rmpifort` adds: the Fortran library, and the modules, which it compiles for each compiler on first use.

use std::env;
use std::ffi::OsString;
use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;

use rmpi_base::{Result, bail, error};

use super::prefixed;

const SOURCE: &str = "rmpi_modules.f90";
/// The modules' code. It is written last, so it also says that a folder is complete.
const ARCHIVE: &str = "librmpi_modules.a";
const SONAME: &str = "librmpi_fortran.so.1";

/// The flags for compiling, and those for linking that go before the C library's.
pub(super) fn flags(compiler: &[OsString], include: &Path, lib: &Path) -> Result<[Vec<OsString>; 2]> {
    let file = include.join(SOURCE);
    let (Ok(source), true) = (fs::read(&file), lib.join(SONAME).exists()) else {
        bail!(Other, "{} or {SONAME} is missing: build all of rmpi with `cargo build`", file.display());
    };
    let library =
        if lib.join("librmpi_fortran.so").exists() { "-lrmpi_fortran".into() } else { format!("-l:{SONAME}") };
    let (mut compile, mut link) = (Vec::new(), vec![prefixed("-L", lib), library.into()]);

    // Other compilers get mpif.h alone: the modules use gfortran's directives and array descriptors.
    let version = run(compiler, &["--version".into()], Path::new(".")).unwrap_or_default();
    if version.starts_with("GNU Fortran") {
        let mut key = DefaultHasher::new();
        (&version, source).hash(&mut key);
        let folder = modules(compiler, &file, lib, &format!("{:016x}", key.finish()))?;
        compile.push(prefixed("-I", &folder));
        link.splice(..0, [prefixed("-L", &folder), "-lrmpi_modules".into()]);
        // From version 10, two calls with buffers of different types through mpif.h are an error without this.
        if major(&version) >= Some(10) {
            compile.push("-fallow-argument-mismatch".into());
        }
    }
    Ok([compile, link])
}

/// The first line reads `GNU Fortran (VENDOR) 12.2.0`.
fn major(version: &str) -> Option<u32> {
    let (_, number) = version.lines().next()?.split_once(") ")?;
    number.split('.').next()?.parse().ok()
}

/// The folder of the compiled modules: in the installation if that has them or can take them, else in the user's cache.
fn modules(compiler: &[OsString], source: &Path, lib: &Path, key: &str) -> Result<PathBuf> {
    let variable = |name| env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
    let cache = variable("XDG_CACHE_HOME").or_else(|| Some(variable("HOME")?.join(".cache")));
    let roots = [Some(lib.to_owned()), cache].into_iter().flatten();
    let folders = Vec::from_iter(roots.map(|root| root.join("rmpi/fortran").join(key)));
    if let Some(ready) = folders.iter().find(|folder| folder.join(ARCHIVE).exists()) {
        return Ok(ready.clone());
    }
    let open = |folder: &PathBuf| fs::create_dir_all(folder).and_then(|()| File::create(folder.join("lock"))).ok();
    let Some((folder, lock)) = folders.iter().find_map(|folder| Some((folder, open(folder)?))) else {
        bail!(
            Io,
            "cannot write the Fortran modules to {}: set XDG_CACHE_HOME to a writable folder",
            folders[0].display()
        );
    };
    // Under `make -j` one wrapper compiles and the others wait. A file system without locks only repeats the work.
    _ = lock.lock();
    if !folder.join(ARCHIVE).exists() {
        let [object, fresh] = ["o", "a"].map(|kind| OsString::from(format!("{}.{kind}", std::process::id())));
        run(
            compiler,
            &["-c".into(), "-O1".into(), "-fPIC".into(), source.into(), "-o".into(), object.clone()],
            folder,
        )?;
        run(&["ar".into()], &["rcs".into(), fresh.clone(), object.clone()], folder)?;
        fs::rename(folder.join(fresh), folder.join(ARCHIVE))
            .and_then(|()| fs::remove_file(folder.join(object)))
            .map_err(|cause| error!(Io, "cannot store the Fortran modules in {}: {cause}", folder.display()))?;
    }
    Ok(folder.clone())
}

/// Runs `command` with more `arguments` in `folder`, and gives its output.
fn run(command: &[OsString], arguments: &[OsString], folder: &Path) -> Result<String> {
    let name = Path::new(&command[0]);
    let program =
        if name.components().count() > 1 { std::path::absolute(name).unwrap_or(name.into()) } else { name.into() };
    let output = Command::new(program).args(&command[1..]).args(arguments).current_dir(folder).output();
    let output = output.map_err(|cause| error!(Other, "cannot run {}: {cause}", name.display()))?;
    if !output.status.success() {
        bail!(
            Other,
            "{} failed on rmpi's Fortran modules:\n{}",
            name.display(),
            String::from_utf8_lossy(&output.stderr)
        );
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}
