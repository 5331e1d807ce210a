//! `rmpirun`, `rmpi-info` and the compiler wrappers.
//!
//! [`run`] turns a command line into a list of processes, and `node` runs such a list on one machine: it serves the
//! ranks' protocol, carries their output and decides how the job ended. `hosts` spreads a job over machines, and
//! `tree` joins them. `hang` finds deadlocks. Of the runtime, this crate uses only the
//! registry of components. No process of a job outlives its launcher, and no file is created unasked.

mod drop_in;
mod events;
mod failure;
mod hang;
mod hosts;
pub mod info;
mod node;
mod output;
mod pages;
pub mod run;
mod signals;
mod stdin;
mod text_file;
mod tree;
pub mod wrapper;

use std::fmt::Display;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::OnceLock;

use rmpi_base::{Result, error};

/// Says something to the user in one write, so that it stays whole beside the ranks' output.
fn say(program: &str, text: impl Display) {
    _ = io::stderr().write_all(format!("{program}: {text}\n").as_bytes());
}

/// A program's exit status. Its own errors are reported, and give 2.
fn finish(program: &str, outcome: Result<u8>) -> ExitCode {
    outcome.inspect_err(|error| say(program, error)).unwrap_or(2).into()
}

/// Prints an answer. A reader that has seen enough is no failure.
fn print(text: &str) -> Result<()> {
    match io::stdout().write_all(text.as_bytes()) {
        Err(cause) if cause.kind() != io::ErrorKind::BrokenPipe => Err(error!(Io, "cannot write the output: {cause}")),
        _ => Ok(()),
    }
}

/// In a daemon or a keeper, the name that the user has given its host.
static HOST_NAME: OnceLock<String> = OnceLock::new();

/// Where the rest of rmpi may lie, each as a root and its folder of libraries: beside this program as built, or around
/// it as installed.
fn layouts() -> impl Iterator<Item = (PathBuf, PathBuf)> {
    std::env::current_exe().into_iter().flat_map(|own| {
        let here = own.parent().unwrap_or(&own);
        let prefix = here.parent().unwrap_or(here);
        [(here, here.into()), (prefix, prefix.join("lib")), (prefix, prefix.join("lib64"))]
            .map(|(root, lib)| (root.into(), lib))
    })
}

fn host_name() -> String {
    HOST_NAME.get().cloned().unwrap_or_else(rmpi_boot::host_name)
}

const VERSION: &str = concat!("rmpi ", env!("CARGO_PKG_VERSION"));
