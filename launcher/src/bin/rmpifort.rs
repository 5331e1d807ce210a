//! Compiles and links Fortran programs against rmpi.

use rmpi_launcher::wrapper;

fn main() -> std::process::ExitCode {
    wrapper::main(&wrapper::FORTRAN)
}
