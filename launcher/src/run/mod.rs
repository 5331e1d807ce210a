//! `rmpirun`: from a command line to a finished job.

mod daemon;
mod environment;
pub(crate) mod flags;
mod head;
mod layout;
mod options;
mod plan;
mod reach;
mod spawned;
mod tune;

use std::env;
use std::process::ExitCode;

use layout::Cluster;
use options::{Command, Options};
use plan::Machine;
use rmpi_base::{Result, error};
use rmpi_topology::Topology;

use crate::tree::DAEMON_FLAG;
use crate::{VERSION, finish, hang, hosts, node, output, print, say};

/// Runs `rmpirun`.
///
/// # Safety
/// This changes the environment, so no other thread may be running.
pub unsafe fn main() -> ExitCode {
    // SAFETY: the caller is the only thread.
    let is_spawned = unsafe { spawned::enter() };
    // SAFETY: as above.
    let outcome = unsafe { run() };
    if is_spawned {
        return spawned::report(outcome);
    }
    let status = outcome.map(|(status, cause)| {
        if !cause.is_empty() {
            say("rmpirun", cause);
        }
        status
    });
    finish("rmpirun", status)
}

/// The exit status, and the line that explains it.
type Ending = (u8, String);

unsafe fn run() -> Result<Ending> {
    let done = |()| Ending::default();
    if env::args_os().skip(1).eq([DAEMON_FLAG]) {
        return daemon::serve().map(|status| (status, String::new()));
    }
    let mut options = match Options::parse(env::args_os().skip(1))? {
        Command::Help => return print(&flags::help()).map(done),
        Command::Version => return print(&format!("rmpirun ({VERSION})\n")).map(done),
        Command::Status(pid) => return print(&hang::show(pid)?).map(done),
        Command::Run(options) => options,
    };
    options.style.window = output::window();
    // SAFETY: the caller is the only thread.
    let (settings, environment) = unsafe { environment::prepare(&mut options) }?;
    // SAFETY: as above. The ranks' environment is already taken, so they keep hwloc's plugins.
    unsafe { Topology::skip_plugins() };
    let (cluster, mut machine) = (Cluster::new(&options)?, Machine::new(&options));
    if options.dry_run {
        let layout = cluster.layout(&vec![machine.capacity()?; cluster.hosts.len()])?;
        return print(&hosts::describe(&cluster.hosts, &layout.map)).map(done);
    }
    let outcome = if cluster.hosts.len() == 1 && cluster.local.is_some() {
        let layout = cluster.layout(&[if cluster.counts_cores() { machine.capacity()? } else { machine.usable }])?;
        let secret = rmpi_boot::random().map_err(|cause| error!(Other, "cannot make the job's secret: {cause}"))?;
        node::run(machine.plan(layout, 0, &environment, secret)?, None)
    } else {
        let setup = reach::setup(&options, &settings, environment, &cluster.hosts)?;
        head::run(&options, setup, cluster.local, &|capacities| cluster.layout(capacities))
    };
    Ok(outcome.map_or_else(|failure| (failure.status, failure.cause), done))
}
