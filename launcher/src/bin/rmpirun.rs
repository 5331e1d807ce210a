//! Starts an MPI job.

fn main() -> std::process::ExitCode {
    // SAFETY: no other thread has started.
    unsafe { rmpi_launcher::run::main() }
}
