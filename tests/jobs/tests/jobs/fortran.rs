//! `mpif.h` and the two modules.

use std::path::{Path, PathBuf};
use std::process::Command;

use rmpi_tests::{built, rmpirun, succeed};

const WARNINGS: [&str; 3] = ["-O1", "-Wall", "-Werror"];

fn source(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("fortran").join(name)
}

/// An empty folder for one test's files.
fn folder(test: &str) -> PathBuf {
    let folder = built(&format!("test-fortran-{test}"));
    _ = std::fs::remove_dir_all(&folder);
    std::fs::create_dir(&folder).unwrap();
    folder
}

fn passes(folder: &Path, compile: &mut Command) {
    succeed(compile.args(WARNINGS).args(["-o", "program"]).current_dir(folder));
    succeed(rmpirun(2).arg(folder.join("program")));
}

#[test]
fn the_header_works() {
    passes(&folder("header"), Command::new(built("rmpifort")).arg(source("header.f")));
}

#[test]
fn the_module_mpi_shares_its_state_with_c_and_a_profiler() {
    let folder = folder("module");
    succeed(
        Command::new(built("rmpicc"))
            .args(WARNINGS)
            .args(["-c", "-o", "c.o"])
            .arg(source("module.c"))
            .current_dir(&folder),
    );
    passes(&folder, Command::new(built("rmpifort")).arg(source("module.f90")).arg("c.o"));
}

#[test]
fn the_module_mpi_f08_takes_large_counts_and_sections() {
    passes(&folder("modern"), Command::new(built("rmpifort")).arg(source("modern.f90")));
}

#[test]
fn every_c_function_has_a_fortran_form() {
    let symbols = succeed(Command::new("nm").args(["-D", "--defined-only"]).arg(built("librmpi_fortran.so.1")));
    let header = std::fs::read_to_string(built("include/mpi.h")).unwrap();
    let names = header.lines().filter_map(|line| line.split_once(" PMPI_")?.1.split_once('(')).map(|(name, _)| name);
    let is_c_only =
        |name: &str| name.starts_with("T_") || ["_toint", "_fromint", "_c"].iter().any(|end| name.ends_with(end));
    let is_missing = |name: &&str| !is_c_only(name) && !symbols.contains(&format!(" mpi_{}_\n", name.to_lowercase()));
    assert!(names.clone().count() > 400);
    assert_eq!(Vec::from_iter(names.filter(is_missing)), [""; 0], "see bindings/fortran/library/data/arguments.txt");
}
