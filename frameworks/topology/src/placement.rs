//! Which CPUs each rank of a node gets.

use std::ops::Range;

use rmpi_base::{Result, bail};

use crate::{Level, Topology};

/// What a rank is bound to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Binding {
    /// An equal share of the object that it is mapped to; all of that object if ranks outnumber CPUs.
    #[default]
    Share,
    /// Nothing.
    None,
    /// Objects of this level, taken in turn.
    To(Level),
}

/// What the user asked for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Policy {
    /// Ranks are dealt to the objects of this level in turn; without it, all go to the node as a whole.
    pub map_by: Option<Level>,
    /// Each object takes this many consecutive ranks instead, and no more.
    pub per_object: Option<usize>,
    /// Each rank is bound to this many objects, which are cores unless `binding` names a level.
    pub width: Option<usize>,
    /// What a rank is bound to.
    pub binding: Binding,
}

impl Topology {
    /// The positions in [`Topology::cpus`] that each of `ranks` ranks may run on. `usable` is the number of CPUs that
    /// a quota leaves of them.
    pub fn place(&self, ranks: usize, usable: usize, policy: Policy) -> Result<Vec<Range<usize>>> {
        let all = 0..self.cpus.len();
        let domains = policy.map_by.map_or_else(|| vec![all.clone()], |level| self.objects(level));
        if let Some(room) = policy.per_object.map(|each| each * domains.len()).filter(|&room| room < ranks) {
            bail!(Arg, "the mapping has room for {room} ranks, not {ranks}");
        }
        let mut members = vec![Vec::new(); domains.len()];
        for rank in 0..ranks {
            members[policy.per_object.map_or(rank % domains.len(), |each| rank / each)].push(rank);
        }
        let mut placed = vec![all; ranks];
        let units = match (policy.binding, policy.width) {
            (Binding::None, _) => return Ok(placed),
            (Binding::To(level), _) => Some(self.objects(level)),
            (Binding::Share, width) => width.map(|_| self.objects(Level::Core)),
        };
        for (domain, members) in domains.into_iter().zip(members).filter(|(_, members)| !members.is_empty()) {
            let shares = match &units {
                Some(units) => take_turns(overlapping(units, &domain), members.len(), policy.width)?,
                None if members.len() > domain.len().min(usable) => vec![domain; members.len()],
                None => self.divide(&domain, members.len()),
            };
            members.into_iter().zip(shares).for_each(|(rank, share)| placed[rank] = share);
        }
        Ok(placed)
    }

    /// Cuts `domain` into `parts`. Each cut moves by up to half a part to fall on the widest boundary in reach, and
    /// no core is split while there are enough of them.
    fn divide(&self, domain: &Range<usize>, parts: usize) -> Vec<Range<usize>> {
        let width =
            |at: usize| self.cpus[at - 1].path.iter().zip(self.cpus[at].path).take_while(|(a, b)| **a == *b).count();
        let core = |at: usize| self.cpus[at].path[Level::Core as usize];
        let mut starts: Vec<_> = domain.clone().filter(|&at| at == domain.start || core(at - 1) != core(at)).collect();
        if starts.len() < parts {
            starts = domain.clone().collect();
        }
        let units = starts.len();
        let cuts = (1..parts).filter_map(|part| {
            let reach = (2 * part - 1) * units / (2 * parts) + 1..=(2 * part + 1) * units / (2 * parts);
            reach
                .min_by_key(|&unit| (width(starts[unit]), (unit * parts).abs_diff(part * units)))
                .map(|unit| starts[unit])
        });
        let cuts: Vec<_> = [domain.start].into_iter().chain(cuts).chain([domain.end]).collect();
        cuts.windows(2).map(|pair| pair[0]..pair[1]).collect()
    }
}

fn overlapping<'a>(objects: &'a [Range<usize>], domain: &Range<usize>) -> &'a [Range<usize>] {
    &objects[objects.partition_point(|it| it.end <= domain.start)..objects.partition_point(|it| it.start < domain.end)]
}

fn take_turns(units: &[Range<usize>], ranks: usize, width: Option<usize>) -> Result<Vec<Range<usize>>> {
    if let Some(width) = width.filter(|width| width * ranks > units.len()) {
        bail!(Arg, "{ranks} ranks with PE={width} need {} CPUs, and there are {}", width * ranks, units.len());
    }
    let shares = units.chunks_exact(width.unwrap_or(1)).map(|share| share[0].start..share[share.len() - 1].end);
    Ok(shares.cycle().take(ranks).collect())
}

#[cfg(all(test, feature = "hwloc"))]
mod tests {
    use super::*;

    fn machine() -> Topology {
        Topology::synthetic("package:2 l3:2 core:3 pu:2").unwrap()
    }

    fn placed(ranks: usize, usable: usize, policy: Policy) -> String {
        let machine = machine();
        let shares = machine.place(ranks, usable, policy).unwrap();
        shares.into_iter().map(|share| machine.list(share)).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn default_shares_tile_the_machine_along_its_boundaries() {
        let machine = machine();
        for ranks in 1..=24 {
            let shares = machine.place(ranks, 24, Policy::default()).unwrap();
            assert!(shares.iter().cloned().flatten().eq(0..24), "{ranks}: {shares:?}");
            for share in shares {
                let at = machine.locality(share.clone());
                assert!(ranks < 2 || at.package.is_some(), "{ranks}: {share:?}");
                assert!(ranks < 4 || at.l3.is_some(), "{ranks}: {share:?}");
                assert!(ranks > 12 || share.len() % 2 == 0, "{ranks}: {share:?}");
                assert!(![1, 2, 4, 12, 24].contains(&ranks) || share.len() == 24 / ranks);
            }
        }
    }

    #[test]
    fn nothing_is_pinned_beyond_the_cpus_or_the_quota() {
        assert_eq!(placed(25, 24, Policy::default()), ["0-23"; 25].join(" "));
        assert_eq!(placed(3, 2, Policy::default()), "0-23 0-23 0-23");
    }

    #[test]
    fn explicit_policies() {
        let by_package = Policy { map_by: Some(Level::Package), ..Policy::default() };
        let to = |level| Policy { binding: Binding::To(level), ..Policy::default() };
        assert_eq!(placed(3, 24, to(Level::Core)), "0-1 2-3 4-5");
        assert_eq!(placed(3, 24, to(Level::Package)), "0-11 12-23 0-11");
        assert_eq!(placed(2, 24, Policy { map_by: Some(Level::Core), ..to(Level::L3) }), "0-5 0-5");
        assert_eq!(placed(4, 24, by_package), "0-5 12-17 6-11 18-23");
        assert_eq!(placed(3, 24, Policy { per_object: Some(2), width: Some(2), ..by_package }), "0-3 4-7 12-15");
        assert_eq!(placed(2, 24, Policy { binding: Binding::None, ..by_package }), "0-23 0-23");
        assert!(machine().place(3, 24, Policy { per_object: Some(1), ..by_package }).is_err());
        assert!(machine().place(3, 24, Policy { width: Some(4), ..by_package }).is_err());
    }
}
