//! From options to the processes that a node is to run.

use std::env;
use std::ffi::OsStr;
use std::path::{self, Path, PathBuf};

use rmpi_base::{Result, bail, error};
use rmpi_boot::Locality;
use rmpi_topology::{Binding, Level, Policy, Topology};
use rustix::fs::{Access, access};
use rustix::thread::CpuSet;

use super::environment::Environment;
use super::flags::RANK_LIMIT;
use super::options::{App, Options};
use crate::node::{Plan, Program, Seat};
use crate::{host_name, say};

pub fn make(options: &Options, environment: &Environment) -> Result<Plan> {
    let mut machine = Machine { options, topology: None, usable: rmpi_boot::usable_cpus() };
    let counts = machine.counts()?;
    let size = counts.iter().sum();
    if let Some(rank) = options.stdin.filter(|&rank| rank as usize >= size) {
        bail!(Arg, "--stdin: a job of {size} ranks has no rank {rank}");
    }
    let apps = counts.iter().enumerate().flat_map(|(app, &count)| std::iter::repeat_n(app, count));
    let seats = apps.zip(machine.place(size)?).map(|(app, (mask, locality))| Seat { app, mask, locality });
    Ok(Plan {
        programs: options.apps.iter().map(|app| program(app, environment)).collect::<Result<_>>()?,
        seats: seats.collect(),
        node_cpus: machine.usable,
        numa_nodes: machine.topology.as_ref().map_or_else(rmpi_boot::numa_nodes, Topology::numa_nodes),
        universe: options.slots.unwrap_or(machine.usable).max(size) as u32,
        stdin: options.stdin,
        style: options.style,
        timeout: options.timeout,
    })
}

struct Machine<'a> {
    options: &'a Options,
    /// Loaded on first need, since that takes as long as starting a rank.
    topology: Option<Topology>,
    usable: usize,
}

impl Machine<'_> {
    fn topology(&mut self) -> Result<&Topology> {
        if let Some(topology) = self.topology.take() {
            return Ok(self.topology.insert(topology));
        }
        let mut topology = Topology::load()?;
        let set = &self.options.cpu_set;
        if !set.is_empty() {
            let listed = |core| set.iter().any(|&(first, last)| (first..=last).contains(&core));
            let kept = topology.retain(|cpu| cpu.path[self.unit() as usize].is_some_and(listed));
            kept.map_err(|error| error.context("--cpu-set"))?;
        }
        self.usable = self.usable.min(topology.cpus().len());
        Ok(self.topology.insert(topology))
    }

    /// What the user counts as one CPU.
    fn unit(&self) -> Level {
        let threads = self.options.hardware_threads || self.options.policy.binding == Binding::To(Level::Thread);
        if threads { Level::Thread } else { Level::Core }
    }

    /// The ranks that fill the node.
    fn slots(&mut self) -> Result<usize> {
        let Options { policy, slots, .. } = self.options;
        if let Some(each) = policy.per_object {
            return Ok(each * self.topology().map(|it| policy.map_by.map_or(1, |level| it.objects(level).len()))?);
        }
        let unit = self.unit();
        let cores = self.topology()?.objects(unit).len().min(self.usable);
        Ok(slots.unwrap_or((cores / policy.width.unwrap_or(1)).max(1)))
    }

    /// The ranks of each program.
    fn counts(&mut self) -> Result<Vec<usize>> {
        let options = self.options;
        let counts = match (&options.apps[..], options.per_node) {
            ([App { ranks: None, .. }], Some(ranks)) => vec![ranks],
            ([App { ranks: None, .. }], None) => vec![self.slots()?],
            (apps, _) => apps.iter().map(|app| app.ranks.unwrap_or(1)).collect(),
        };
        let size: usize = counts.iter().sum();
        let (limit, reason) = match (options.oversubscribe, options.slots) {
            (None, Some(slots)) => (slots, "--host gives no more slots; add --oversubscribe"),
            (Some(false), _) => (self.slots()?, "oversubscription is turned off"),
            _ => (RANK_LIMIT, "that is rmpirun's limit"),
        };
        if size > limit.min(RANK_LIMIT) {
            bail!(Arg, "cannot run {size} ranks, only {}: {reason}", limit.min(RANK_LIMIT));
        }
        Ok(counts)
    }

    fn place(&mut self, size: usize) -> Result<Vec<(Option<CpuSet>, Locality)>> {
        let Options { mut policy, ref cpu_set, report_bindings, .. } = *self.options;
        if size == 1 && policy == Policy::default() && cpu_set.is_empty() && !report_bindings {
            return Ok(vec![(None, Locality::default())]);
        }
        if policy.width.is_some() {
            // PE=n hands out consecutive CPUs, which no single core could hold.
            policy.map_by = policy.map_by.filter(|&level| level < Level::Core);
            if policy.binding == Binding::Share {
                policy.binding = Binding::To(self.unit());
            }
        }
        let usable = self.usable;
        let topology = self.topology()?;
        let usable = if topology.is_invented() { topology.cpus().len() } else { usable };
        let shares = topology.place(size, usable, policy)?.into_iter().enumerate();
        let seats = shares.map(|(rank, share)| {
            let bound = share.len() < topology.cpus().len() || !cpu_set.is_empty();
            if report_bindings {
                let state = if bound { "is bound to" } else { "is not bound, and may use" };
                say("rmpirun", format!("rank {rank} on {} {state} CPUs {}", host_name(), topology.list(share.clone())));
            }
            ((bound && !topology.is_invented()).then(|| topology.mask(share.clone())), topology.locality(share))
        });
        Ok(seats.collect())
    }
}

fn program(app: &App, inherited: &Environment) -> Result<Program> {
    let mut environment = inherited.clone();
    environment.extend(app.environment.iter().cloned());
    let mut directory = None;
    if let Some(wanted) = &app.directory {
        let found = wanted.join(".").canonicalize();
        let found = found.map_err(|cause| error!(Arg, "cannot work in {}: {cause}", wanted.display()))?;
        environment.insert("PWD".into(), directory.insert(found).clone().into());
    }
    let path = locate(app, &environment, directory.as_deref());
    Ok(Program { path, arguments: app.command.clone(), environment, directory })
}

/// Looks for a bare name in `--path`, `PATH`, the working directories and beside `rmpirun`; for any other, in the
/// working directories.
fn locate(app: &App, environment: &Environment, directory: Option<&Path>) -> Option<PathBuf> {
    let name = Path::new(&app.command[0]);
    let bare = !name.as_os_str().as_encoded_bytes().contains(&b'/');
    let lists = app.path.iter().chain(environment.get(OsStr::new("PATH"))).filter(|_| bare);
    let working = directory.into_iter().chain([Path::new(".")]).map(Path::to_owned);
    let beside = bare.then_some(()).into_iter().filter_map(|()| Some(env::current_exe().ok()?.parent()?.to_owned()));
    let mut unusable = None;
    for candidate in lists.flat_map(env::split_paths).chain(working).chain(beside).map(|place| place.join(name)) {
        if candidate.is_file() && access(&candidate, Access::EXEC_OK).is_ok() {
            return path::absolute(candidate).ok();
        }
        // Trying to execute it will tell what is wrong with it.
        unusable = unusable.or_else(|| path::absolute(candidate).ok().filter(|candidate| candidate.exists()));
    }
    unusable
}
