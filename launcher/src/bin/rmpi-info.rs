//! Shows rmpi's components and parameters, and this machine's topology.

fn main() -> std::process::ExitCode {
    rmpi_launcher::info::main()
}
