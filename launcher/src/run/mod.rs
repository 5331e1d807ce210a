//! `rmpirun`: from a command line to a finished job.

mod daemon;
mod environment;
mod flags;
mod head;
mod layout;
mod options;
mod plan;
mod reach;

use std::env;
use std::process::ExitCode;

use layout::Cluster;
use options::{Command, Options};
use plan::Machine;
use rmpi_base::{Result, error};
use rmpi_topology::Topology;

use crate::tree::DAEMON_FLAG;
use crate::{VERSION, finish, hosts, node, output, print, say};

/// Runs `rmpirun`.
///
/// # Safety
/// This changes the environment, so no other thread may be running.
pub unsafe fn main() -> ExitCode {
    // SAFETY: the caller is the only thread.
    finish("rmpirun", unsafe { run() })
}

unsafe fn run() -> Result<u8> {
    if env::args_os().skip(1).eq([DAEMON_FLAG]) {
        return daemon::serve();
    }
    let mut options = match Options::parse(env::args_os().skip(1))? {
        Command::Help => return print(&flags::help()).map(|()| 0),
        Command::Version => return print(&format!("rmpirun ({VERSION})\n")).map(|()| 0),
        Command::Run(options) => options,
    };
    options.style.window = output::window();
    // SAFETY: the caller is the only thread.
    let (settings, environment) = unsafe { environment::prepare(&options) }?;
    // SAFETY: as above. The ranks' environment is already taken, so they keep hwloc's plugins.
    unsafe { Topology::skip_plugins() };
    let (cluster, mut machine) = (Cluster::new(&options)?, Machine::new(&options));
    if options.dry_run {
        let layout = cluster.layout(&vec![machine.capacity()?; cluster.hosts.len()])?;
        return print(&hosts::describe(&cluster.hosts, &layout.map)).map(|()| 0);
    }
    let outcome = if cluster.hosts.len() == 1 && cluster.local.is_some() {
        let layout = cluster.layout(&[if cluster.counts_cores() { machine.capacity()? } else { machine.usable }])?;
        let secret = rmpi_boot::random().map_err(|cause| error!(Other, "cannot make the job's secret: {cause}"))?;
        node::run(machine.plan(layout, 0, &environment, secret)?, None)
    } else {
        let setup = reach::setup(&options, &settings, environment, &cluster.hosts)?;
        head::run(&options, setup, cluster.local, &|capacities| cluster.layout(capacities))
    };
    let Err(failure) = outcome else { return Ok(0) };
    if !failure.cause.is_empty() {
        say("rmpirun", &failure.cause);
    }
    Ok(failure.status)
}
