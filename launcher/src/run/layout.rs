//! From options to the hosts of a job, and the ranks of each.

use rmpi_base::{Result, bail};

use super::options::{App, Options};
use crate::hosts::{self, Here, Host, JOB_LIMIT, RANK_LIMIT};
use crate::tree::Layout;

pub struct Cluster<'a> {
    options: &'a Options,
    pub hosts: Vec<Host>,
    /// The layout, unless it depends on the hosts' hardware.
    settled: Option<Layout>,
    /// Which of the hosts is this machine.
    pub local: Option<usize>,
}

impl<'a> Cluster<'a> {
    /// Hosts that certainly get no rank are left out.
    pub fn new(options: &'a Options) -> Result<Self> {
        let here = Here::new();
        let select = |app: &App| here.select(options.hostfile.as_ref(), &app.hosts, options.elsewhere);
        let mut cluster = Self { options, hosts: Vec::new(), settled: None, local: None };
        if let Some(path) = &options.rankfile {
            let mut ranks = here.pin(path, options.hostfile.as_ref(), &options.apps[0].hosts)?;
            let size = cluster.size().unwrap_or(ranks.len()).max(1);
            if ranks.len() < size {
                bail!(Arg, "{}: there is no line for rank {}", path.display(), ranks.len());
            }
            ranks.truncate(size);
            let (named, cores) = ranks.into_iter().unzip();
            let (hosts, nodes) = hosts::combine(&here, &[(named, (0..size as u32).collect())]);
            let rest = if cluster.size().is_some() { 1 } else { size };
            let counts = options.apps.iter().map(|app| app.ranks.unwrap_or(rest)).collect();
            cluster.settled = Some(Layout { cores, ..cluster.finish(nodes, counts, 0)? });
            cluster.hosts = hosts;
        } else if options.apps[1..].iter().any(|app| !app.hosts.is_empty()) {
            if options.mapping.patterned {
                bail!(Arg, "--map-by ppr cannot be combined with a --host for each program; use -n");
            }
            let part = |app: &App| {
                let hosts = select(app)?;
                let size = app.ranks.or(app.hosts.is_empty().then_some(1));
                options.mapping.assign(&hosts, &vec![1; hosts.len()], size).map(|(nodes, _)| (hosts, nodes))
            };
            let parts: Vec<_> = options.apps.iter().map(part).collect::<Result<_>>()?;
            let (hosts, nodes) = hosts::combine(&here, &parts);
            cluster.settled = Some(cluster.finish(nodes, parts.iter().map(|part| part.1.len()).collect(), 0)?);
            cluster.hosts = hosts;
        } else {
            cluster.hosts = select(&options.apps[0])?;
            if !cluster.hosts.iter().any(|host| options.mapping.needs_capacity(host)) {
                cluster.settled = Some(cluster.layout(&vec![1; cluster.hosts.len()])?);
            }
        }
        let used = cluster.settled.as_ref().map(|layout| layout.map.node_count() as usize);
        cluster.hosts.truncate(used.or(cluster.size()).unwrap_or(usize::MAX));
        cluster.local = cluster.hosts.iter().position(|host| here.is(&host.address));
        Ok(cluster)
    }

    /// The ranks of the job, unless it is to fill the hosts.
    fn size(&self) -> Option<usize> {
        match &self.options.apps[..] {
            [app] => app.ranks,
            apps => Some(apps.iter().map(|app| app.ranks.unwrap_or(1)).sum()),
        }
    }

    /// Whether the number of ranks, or its limit, depends on the cores of a job's only host.
    pub fn counts_cores(&self) -> bool {
        let mapping = self.options.mapping;
        self.settled.is_none() && (self.size().is_none() || mapping.patterned || mapping.oversubscribe == Some(false))
    }

    /// `capacities` are the ranks that fill each host's hardware.
    pub fn layout(&self, capacities: &[usize]) -> Result<Layout> {
        if let Some(layout) = &self.settled {
            return Ok(layout.clone());
        }
        let (nodes, slots) = self.options.mapping.assign(&self.hosts, capacities, self.size())?;
        let rest = if self.size().is_some() { 1 } else { nodes.len() };
        self.finish(nodes, self.options.apps.iter().map(|app| app.ranks.unwrap_or(rest)).collect(), slots)
    }

    fn finish(&self, nodes: Vec<u32>, counts: Vec<usize>, slots: usize) -> Result<Layout> {
        let size = nodes.len();
        if let Some(rank) = self.options.stdin.filter(|&rank| rank as usize >= size) {
            bail!(Arg, "--stdin: a job of {size} ranks has no rank {rank}");
        }
        let mut load = vec![0; nodes.iter().max().map_or(0, |&last| last as usize + 1)];
        nodes.iter().for_each(|&node| load[node as usize] += 1);
        if size > JOB_LIMIT || load.into_iter().any(|ranks: usize| ranks > RANK_LIMIT) {
            bail!(Arg, "rmpirun's limit is {RANK_LIMIT} ranks on a host, and {JOB_LIMIT} in all");
        }
        Ok(Layout { map: nodes.into_iter().collect(), counts, universe: slots.max(size) as u32, cores: Vec::new() })
    }
}
