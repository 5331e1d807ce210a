//! Derives the exported functions and `mpi.h`.

use rmpi_table::{Table, Vendor};

/// The names that MPICH, Debian and MVAPICH give the library. Programs link the C++ libraries without using them.
const SONAMES: &[&str] =
    &["libmpi.so.12", "libmpich.so.12", "libmpi.so.0", "libmpicxx.so.12", "libmpichcxx.so.12", "libmpicxx.so.0"];

fn main() {
    Table::for_vendor(Vendor::Mpich).build_library("Mpich", SONAMES);
}
