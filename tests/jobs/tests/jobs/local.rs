//! The C library's shape, and the chapters that need no peer.

use std::collections::BTreeSet;
use std::process::Command;

use rmpi_tests::{built, case, fail, succeed};

#[test]
fn errors_name_their_cause_and_reach_the_right_handler() {
    for which in ["bad_arguments", "handlers"] {
        succeed(&mut case("local", which, 1, &[]));
    }
}

#[test]
fn objects_behave_as_the_standard_says() {
    for which in ["attributes", "large_counts", "million_blocks", "operations", "strings", "fortran_types"] {
        succeed(&mut case("local", which, 1, &[]));
    }
}

#[test]
fn a_fatal_error_names_rank_call_and_cause() {
    for (which, cause) in
        [("fatal", "MPI_Send: argument count: -1"), ("after_finalize", "MPI_Comm_size: called after MPI_Finalize")]
    {
        let (_, report) = fail(&mut case("local", which, 1, &[]));
        assert!(report.contains("rank 0") && report.contains(cause), "{report}");
    }
}

#[test]
fn the_library_exports_exactly_what_the_header_declares() {
    let library = built("libmpi_abi.so.1");
    let symbols = succeed(Command::new("nm").args(["-D", "--defined-only", "--format=just-symbols"]).arg(&library));
    let header = std::fs::read_to_string(built("include/mpi.h")).unwrap();
    let prototypes = header.lines().filter(|line| line.starts_with(char::is_alphabetic));
    let prototypes = prototypes.filter(|line| !line.starts_with("typedef") && !line.starts_with("static"));
    let declared: BTreeSet<_> = prototypes.filter_map(|line| line.split_once('(')?.0.rsplit(' ').next()).collect();
    assert!(declared.contains("MPI_Send") && declared.contains("PMPI_Send_c"));
    let exported = BTreeSet::from_iter(symbols.lines());
    // The Fortran library's one way into the state that it shares with C.
    assert_eq!(Vec::from_iter(exported.symmetric_difference(&declared)), [&"rmpi_fortran_support_1"]);

    let dynamic = succeed(Command::new("readelf").arg("-d").arg(&library));
    assert!(dynamic.contains("[libmpi_abi.so.1]") && dynamic.contains("NODELETE"), "{dynamic}");
    // A call through an exported name would reach a profiling library a second time.
    let relocations = succeed(Command::new("readelf").arg("-rW").arg(&library));
    assert!(!relocations.contains(" MPI_") && !relocations.contains(" PMPI_"));
}
