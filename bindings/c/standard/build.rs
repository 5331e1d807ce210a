//! Derives the exported functions and `mpi.h`, and puts the header for components beside that.

fn main() {
    rmpi_table::Table::for_build().build_library("Standard", &["libmpi_abi.so.1"]);
    rmpi_table::write_header("rmpi_component.h", include_str!("../../../frameworks/plugin/include/rmpi_component.h"));
}
