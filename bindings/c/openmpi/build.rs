//! Derives the exported functions and objects, and `mpi.h`.

use rmpi_table::{Table, Vendor};

fn main() {
    // Programs link the C++ library without using it.
    Table::for_vendor(Vendor::OpenMpi).build_library("OpenMpi", &["libmpi.so.40", "libmpi_cxx.so.40"]);
}
