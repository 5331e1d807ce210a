//! Derives the exported functions and `mpi.h`, and makes the build folder usable as an installation.

use std::io::{ErrorKind, Result};
use std::path::Path;
use std::{env, fs};

use rmpi_table::{Table, write_output};

const SONAME: &str = "libmpi_abi.so.1";

fn main() -> Result<()> {
    let table = Table::for_build();
    write_output("constants.rs", &table.standard_constants());
    write_output("exports.rs", &table.exports("super::Standard"));

    // Unloading would leave threads and thread-local destructors without their code.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,{SONAME},-z,nodelete");

    // Cargo has no step after linking, so the soname is a link to where the library will be. `deps` has it after
    // `cargo test` too. OUT_DIR is PROFILE/build/PACKAGE/out.
    let out = env::var_os("OUT_DIR").expect("cargo sets OUT_DIR for build scripts");
    let profile = Path::new(&out).ancestors().nth(3).expect("OUT_DIR is inside the profile's folder");
    match std::os::unix::fs::symlink("deps/libmpi_abi.so", profile.join(SONAME)) {
        Err(error) if error.kind() != ErrorKind::AlreadyExists => return Err(error),
        _ => {}
    }

    // An unchanged header keeps its date, so that programs are not rebuilt.
    let (header, text) = (profile.join("include/mpi.h"), table.header());
    if fs::read_to_string(&header).ok().as_ref() != Some(&text) {
        fs::create_dir_all(profile.join("include"))?;
        fs::write(header, text)?;
    }
    Ok(())
}
