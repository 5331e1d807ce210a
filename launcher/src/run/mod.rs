//! `rmpirun`: from a command line to a finished job.

mod environment;
mod flags;
mod options;
mod plan;

use std::env;
use std::process::ExitCode;

use options::{Command, Options};
use rmpi_base::Result;
use rmpi_topology::Topology;

use crate::{VERSION, finish, node, print, say};

/// Runs `rmpirun`.
///
/// # Safety
/// This changes the environment, so no other thread may be running.
pub unsafe fn main() -> ExitCode {
    // SAFETY: the caller is the only thread.
    finish("rmpirun", unsafe { run() })
}

unsafe fn run() -> Result<u8> {
    let options = match Options::parse(env::args_os().skip(1))? {
        Command::Help => return print(&flags::help()).map(|()| 0),
        Command::Version => return print(&format!("rmpirun ({VERSION})\n")).map(|()| 0),
        Command::Run(options) => options,
    };
    // SAFETY: the caller is the only thread.
    let environment = unsafe { environment::prepare(&options) }?;
    // SAFETY: as above. The ranks' environment is already taken, so they keep hwloc's plugins.
    unsafe { Topology::skip_plugins() };
    let Err(failure) = node::run(plan::make(&options, &environment)?) else { return Ok(0) };
    if !failure.cause.is_empty() {
        say("rmpirun", &failure.cause);
    }
    Ok(failure.status)
}
