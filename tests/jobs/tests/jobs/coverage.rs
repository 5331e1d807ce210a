//! The whole of the standard ABI exists, and is tested.

use std::collections::BTreeSet;
use std::path::Path;
use std::process::Command;

use rmpi_table::Table;
use rmpi_tests::{built, case, program, succeed};

/// The functions of MPI 5.0's standard ABI, counting each `_c` form.
const FUNCTIONS: usize = 664;

fn symbols(file: &Path, which: &str) -> BTreeSet<String> {
    let listing = succeed(Command::new("nm").args(["--dynamic", "--just-symbols", which]).arg(file));
    listing.lines().map(String::from).collect()
}

#[test]
fn every_function_is_exported_with_its_twin_and_called_by_a_test() {
    let table = Table::load().unwrap();
    let forms = table.chapters.iter().flat_map(|chapter| &chapter.functions).flat_map(|function| function.forms());
    let functions = BTreeSet::from_iter(forms.map(|(name, _)| format!("MPI_{name}")));
    let exported = symbols(&built("libmpi_abi.so.1"), "--defined-only");
    for name in &functions {
        assert!(exported.contains(name) && exported.contains(&format!("P{name}")), "{name} or its twin is missing");
    }
    let sources = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/c")).unwrap();
    let sources = sources.map(|entry| entry.unwrap().file_name().into_string().unwrap());
    // The programs of the other ABIs need those ABIs' headers.
    let sources = sources.filter(|source| !source.starts_with("abi"));
    let programs = sources.filter_map(|source| source.strip_suffix(".c").map(program));
    let called = programs.flat_map(|program| symbols(&program, "--undefined-only")).collect();
    let untested = Vec::from_iter(functions.difference(&called));
    assert!(untested.is_empty(), "no program in tests/jobs/c calls {untested:?}");
    assert_eq!(functions.len(), FUNCTIONS);
}

#[test]
fn the_small_functions_give_the_right_answers() {
    for which in ["environment", "handles", "attributes", "constructors", "packing", "older_forms"] {
        succeed(&mut case("queries", which, 1, &[]));
    }
    succeed(&mut case("queries", "groups", 4, &[]));
}
