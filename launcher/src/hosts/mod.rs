//! Which hosts a job may use, and which ranks each gets. This contacts no host and looks up no name.

mod allocation;
mod file;
mod map;
mod ranks;

use std::collections::{BTreeMap, BTreeSet};
use std::env;
use std::path::{Path, PathBuf};

pub use file::parse_list;
pub use map::{Mapping, describe};
pub use ranks::Cores;
use rmpi_base::{Result, bail};

use crate::host_name;
use crate::tree::Address;

/// The most ranks on one node.
pub const RANK_LIMIT: usize = 8192;
/// The most ranks in a job.
pub const JOB_LIMIT: usize = 1 << 24;
const HOST_LIMIT: usize = 1 << 17;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Host {
    pub address: Address,
    /// The ranks that fill it; one for each core unless given.
    pub slots: Option<usize>,
    /// Whether the user or the scheduler has stated the slots, which makes them a limit.
    pub stated: bool,
    /// A limit that oversubscription does not lift.
    pub most: Option<usize>,
}

impl Host {
    fn new(name: &str, slots: Option<usize>) -> Self {
        Self {
            address: Address { name: name.to_owned(), ..Address::default() },
            slots,
            stated: slots.is_some(),
            most: None,
        }
    }

    /// This entry with no more room than `offer` has, and with what only `offer` says.
    fn within(self, offer: &Host) -> Self {
        let least = |own: Option<usize>, offered: Option<usize>| own.into_iter().chain(offered).min();
        let Address { name, user, port } = offer.address.clone();
        Self {
            address: Address { name, user: self.address.user.or(user), port: self.address.port.or(port) },
            slots: least(self.slots.filter(|_| self.stated), offer.slots),
            stated: self.stated || offer.stated,
            most: least(self.most, offer.most),
        }
    }
}

/// What is equal for two addresses of one host.
type Key = (String, Option<u16>);

/// The names of this machine.
pub struct Here(Vec<String>);

impl Here {
    pub fn new() -> Self {
        let own = host_name();
        let names = [&own, own.split('.').next().unwrap_or_default(), "localhost", "127.0.0.1", "::1"];
        Self(names.into_iter().map(String::from).chain(env::var("SLURMD_NODENAME")).collect())
    }

    /// With a port, a name may well lead to a container or a tunnel.
    pub fn is(&self, address: &Address) -> bool {
        address.port.is_none() && self.0.iter().any(|name| name.eq_ignore_ascii_case(&address.name))
    }

    fn key(&self, address: &Address) -> Key {
        (if self.is(address) { String::new() } else { address.name.to_ascii_lowercase() }, address.port)
    }

    /// Joins the entries of each host, every one of which adds a slot or as many as it states.
    fn merge(&self, entries: Vec<Host>) -> Vec<Host> {
        let (mut hosts, mut places) = (Vec::<Host>::new(), BTreeMap::new());
        for entry in entries {
            let place = *places.entry(self.key(&entry.address)).or_insert(hosts.len());
            match hosts.get_mut(place) {
                Some(host) => {
                    (host.slots, host.stated) = (Some(host.slots.unwrap_or(1) + entry.slots.unwrap_or(1)), true);
                    host.most = host.most.max(entry.most);
                }
                None => hosts.push(entry),
            }
        }
        hosts
    }

    /// The one of `offered` that `address` means. Either side may leave the port out, if no doubt remains.
    fn find<'a>(&self, offered: &'a BTreeMap<Key, Host>, address: &Address) -> Option<&'a Host> {
        let key = |port| self.key(&Address { port, ..address.clone() });
        offered.get(&key(address.port)).or_else(|| offered.get(&key(None))).or_else(|| {
            let mut with_ports = offered.range(key(Some(0))..=key(Some(u16::MAX))).map(|(_, host)| host);
            with_ports.next().filter(|_| address.port.is_none() && with_ports.next().is_none())
        })
    }

    /// The `wanted` hosts, which must be among the `offered` ones, with no more slots than those have.
    fn narrow(&self, offered: Option<Vec<Host>>, wanted: Vec<Host>, source: &str) -> Result<Vec<Host>> {
        let Some(offered) = offered else { return Ok(wanted) };
        let offered: BTreeMap<_, _> = offered.into_iter().map(|host| (self.key(&host.address), host)).collect();
        let narrowed = wanted.into_iter().map(|host| match self.find(&offered, &host.address) {
            None => bail!(Arg, "host {} is not in the {source}", host.address.name),
            Some(offer) => Ok(host.within(offer)),
        });
        narrowed.collect()
    }

    /// The hosts that the scheduler's allocation, the hostfile and the `listed` entries leave. There is at least one.
    pub fn select(&self, hostfile: Option<&PathBuf>, listed: &[Host], elsewhere: bool) -> Result<Vec<Host>> {
        let mut hosts = allocation::read()?.map(|entries| self.merge(entries));
        if let Some(path) = hostfile {
            let file::Hostfile { entries, excluded } = file::read(path)?;
            let excluded: BTreeSet<_> = excluded.iter().map(|address| self.key(address)).collect();
            let mut kept = match hosts {
                Some(all) if entries.is_empty() && !excluded.is_empty() => all,
                offered => self.narrow(offered, self.merge(entries), "allocation")?,
            };
            kept.retain(|host| !excluded.contains(&self.key(&host.address)));
            if kept.is_empty() {
                bail!(Arg, "{} leaves no host; a line looks like `node1 slots=4`", path.display());
            }
            hosts = Some(kept);
        }
        if !listed.is_empty() {
            let mut wanted = self.merge(listed.to_vec());
            if wanted.len() > 1 {
                wanted.iter_mut().for_each(|host| _ = host.slots.get_or_insert(1));
            }
            hosts = Some(self.narrow(hosts, wanted, if hostfile.is_some() { "hostfile" } else { "allocation" })?);
        }
        let mut hosts = hosts.unwrap_or_else(|| vec![Host::new(&self.0[0], None)]);
        hosts.retain(|host| host.slots != Some(0) && !(elsewhere && self.is(&host.address)));
        if !(1..=HOST_LIMIT).contains(&hosts.len()) {
            bail!(Arg, "{} hosts with slots are left, and a job needs from 1 to {HOST_LIMIT}", hosts.len());
        }
        Ok(hosts)
    }

    /// The host and the cores of each rank of a rank file. Where there is an allocation or a list, it has the hosts.
    pub fn pin(&self, rankfile: &Path, hostfile: Option<&PathBuf>, listed: &[Host]) -> Result<Vec<(Host, Vec<Cores>)>> {
        let offered = self.select(hostfile, listed, false)?;
        let (named, cores): (Vec<_>, Vec<_>) = ranks::read(rankfile, &offered)?.into_iter().unzip();
        let is_limited = hostfile.is_some() || !listed.is_empty() || allocation::read()?.is_some();
        let hosts = self.narrow(is_limited.then_some(offered), named, "job's list of hosts")?;
        Ok(hosts.into_iter().zip(cores).collect())
    }
}

/// Puts programs that each have `hosts` and a node for each rank into one job: its hosts and the node of each rank.
pub fn combine(here: &Here, parts: &[(Vec<Host>, Vec<u32>)]) -> (Vec<Host>, Vec<u32>) {
    let (mut all, mut numbers, mut nodes) = (Vec::new(), BTreeMap::new(), Vec::new());
    for (hosts, node_of) in parts {
        for host in node_of.iter().map(|&node| &hosts[node as usize]) {
            nodes.push(*numbers.entry(here.key(&host.address)).or_insert_with(|| {
                all.push(host.clone());
                all.len() as u32 - 1
            }));
        }
    }
    (all, nodes)
}
