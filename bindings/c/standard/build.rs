//! Derives the exported functions and `mpi.h`.

fn main() {
    rmpi_table::Table::for_build().build_library("Standard", &["libmpi_abi.so.1"]);
}
