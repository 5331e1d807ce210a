//! From options to the processes that a node is to run.

use std::collections::BTreeSet;
use std::env;
use std::ffi::OsStr;
use std::ops::Range;
use std::path::{self, Path, PathBuf};

use rmpi_base::{Result, bail, error};
use rmpi_boot::Locality;
use rmpi_topology::{Binding, Cpu, Level, Policy, Topology};
use rustix::fs::{Access, access};
use rustix::thread::CpuSet;

use super::environment::Environment;
use super::options::{App, Options};
use crate::hosts::Cores;
use crate::node::{Plan, Program, Seat};
use crate::tree::Layout;
use crate::{host_name, say};

/// The mask that a rank is bound to, and what that lies in.
type Place = (Option<CpuSet>, Locality);

pub struct Machine<'a> {
    options: &'a Options,
    /// Loaded on first need, since that takes as long as starting a rank.
    topology: Option<Topology>,
    /// The CPUs that ranks may keep busy.
    pub usable: usize,
}

impl<'a> Machine<'a> {
    pub fn new(options: &'a Options) -> Self {
        Self { options, topology: None, usable: rmpi_boot::usable_cpus() }
    }

    /// What this machine runs as `node` of the layout.
    pub fn plan(&mut self, layout: Layout, node: u32, environment: &Environment, secret: [u8; 16]) -> Result<Plan> {
        let options = self.options;
        let apps = layout.counts.iter().enumerate().flat_map(|(app, &count)| std::iter::repeat_n(app, count));
        let own = (0..).zip(apps).zip(layout.map.nodes()).filter(|&(_, at)| at == node);
        let (ranks, apps): (Vec<u32>, Vec<_>) = own.map(|(seat, _)| seat).unzip();
        let places = if layout.cores.is_empty() { self.place(&ranks) } else { self.pin(&ranks, &layout.cores) };
        let seats = ranks.iter().zip(&apps).zip(places?);
        let programs =
            BTreeSet::from_iter(&apps).into_iter().map(|&app| Ok((app, program(&options.apps[app], environment)?)));
        Ok(Plan {
            programs: programs.collect::<Result<_>>()?,
            seats: seats.map(|((&rank, &app), (mask, locality))| Seat { rank, app, mask, locality }).collect(),
            layout,
            secret,
            node_cpus: self.usable,
            numa_nodes: self.topology.as_ref().map_or_else(rmpi_boot::numa_nodes, Topology::numa_nodes),
            stdin: options.stdin,
            style: options.style,
            archive: options.archive.clone(),
            timeout: options.timeout,
        })
    }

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
    pub fn capacity(&mut self) -> Result<usize> {
        let policy = self.options.policy;
        if let Some(each) = policy.per_object {
            return Ok(each * self.topology().map(|it| policy.map_by.map_or(1, |level| it.objects(level).len()))?);
        }
        let unit = self.unit();
        let cores = self.topology()?.objects(unit).len().min(self.usable);
        Ok((cores / policy.width.unwrap_or(1)).max(1))
    }

    fn place(&mut self, ranks: &[u32]) -> Result<Vec<Place>> {
        let size = ranks.len();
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
        let shares = ranks.iter().zip(topology.place(size, usable, policy)?);
        let seats = shares.map(|(rank, share)| {
            let bound = share.len() < topology.cpus().len() || !cpu_set.is_empty();
            seat(topology, *rank, share, bound, report_bindings)
        });
        Ok(seats.collect())
    }

    /// The places that a rank file gives.
    fn pin(&mut self, ranks: &[u32], cores: &[Vec<Cores>]) -> Result<Vec<Place>> {
        let (unit, report) = (self.unit() as usize, self.options.report_bindings);
        let topology = self.topology()?;
        let place = |&rank: &u32| {
            let mut wanted = BTreeSet::new();
            for &Cores { package, span } in &cores[rank as usize] {
                let is_inside =
                    |cpu: &&Cpu| package.is_none_or(|it| cpu.path[Level::Package as usize].unwrap_or(0) == it);
                let mut units = Vec::from_iter(topology.cpus().iter().filter(is_inside).map(|cpu| cpu.path[unit]));
                units.dedup();
                let (first, last) =
                    span.map_or((0, units.len().saturating_sub(1)), |it| (it.0 as usize, it.1 as usize));
                let Some(found) = units.get(first..=last) else {
                    let place = package.map(|package| format!("package {package} of ")).unwrap_or_default();
                    let (host, count) = (host_name(), units.len());
                    bail!(
                        Arg,
                        "the rank file gives rank {rank} core {last}, but {place}{host} has {count} for the job"
                    );
                };
                wanted.extend(found.iter().copied());
            }
            let mut share = topology.clone();
            share.retain(|cpu| wanted.contains(&cpu.path[unit]))?;
            Ok(seat(&share, rank, 0..share.cpus().len(), true, report))
        };
        ranks.iter().map(place).collect()
    }
}

fn seat(topology: &Topology, rank: u32, share: Range<usize>, bound: bool, report: bool) -> Place {
    if report {
        let state = if bound { "is bound to" } else { "is not bound, and may use" };
        say("rmpirun", format!("rank {rank} on {} {state} CPUs {}", host_name(), topology.list(share.clone())));
    }
    ((bound && !topology.is_invented()).then(|| topology.mask(share.clone())), topology.locality(share))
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
