//! Ordered sets of processes.

use std::sync::{Arc, OnceLock};

use rmpi_base::{Peer, Rank, Result, bail};

use crate::handle::Handle;
use crate::session::Session;

/// An immutable ordered set of processes. Cloning is cheap, and evenly spaced members take no memory.
#[derive(Clone, Debug)]
pub struct Group {
    size: u32,
    /// Without a list, member `r` is `first + r * stride` in wrapping arithmetic.
    first: u32,
    stride: i32,
    list: Option<Arc<List>>,
    session: Option<Handle<Session>>,
}

#[derive(Debug)]
struct List {
    peers: Box<[Peer]>,
    /// The ranks in the order of their peers.
    by_peer: OnceLock<Box<[Rank]>>,
}

crate::object!(Group, "group", Group, |id| (id == Group::EMPTY.id()).then(Group::empty));

/// How two groups or communicators relate.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Comparison {
    /// The same communicator, or groups with the same members in the same order.
    Identical,
    /// Two communicators over identical groups.
    Congruent,
    /// The same members in another order.
    Similar,
    /// Different members.
    Unequal,
}

/// The ranks `first`, `first + stride` and so on, as far as `last`: `[first, last, stride]`.
pub type Range = [i32; 3];

impl Group {
    /// `MPI_GROUP_EMPTY`.
    pub const EMPTY: Handle<Group> = Handle::predefined(1);

    /// The group without members.
    pub const fn empty() -> Self {
        Self::world(0)
    }

    /// The peers from 0 to `size` - 1.
    pub const fn world(size: u32) -> Self {
        Self::strided(Peer(0), 1, size)
    }

    /// The group of `peer` alone.
    pub const fn single(peer: Peer) -> Self {
        Self::strided(peer, 1, 1)
    }

    /// The one form of each strided group, so that equal groups have equal fields.
    const fn strided(first: Peer, stride: i32, size: u32) -> Self {
        Self {
            size,
            first: if size == 0 { 0 } else { first.0 },
            stride: if size > 1 { stride } else { 1 },
            list: None,
            session: None,
        }
    }

    /// The session that it stems from, or `None` in the world model.
    pub fn session(&self) -> Option<Handle<Session>> {
        self.session
    }

    /// The same members, as stemming from `session`.
    #[must_use]
    pub fn in_session(self, session: Option<Handle<Session>>) -> Self {
        Self { session, ..self }
    }

    /// A group of `peers` that stems from the same session.
    fn derived(&self, peers: impl Iterator<Item = Peer>) -> Group {
        peers.collect::<Group>().in_session(self.session)
    }

    /// The number of members.
    #[inline]
    pub fn size(&self) -> u32 {
        self.size
    }

    /// Whether there are no members.
    pub fn is_empty(&self) -> bool {
        self.size == 0
    }

    /// The member at `rank`, which must be below the size.
    #[inline]
    pub fn peer(&self, rank: Rank) -> Peer {
        debug_assert!(rank.0 < self.size);
        match &self.list {
            None => Peer(self.first.wrapping_add(rank.0.wrapping_mul(self.stride as u32))),
            Some(list) => list.peers[rank.index()],
        }
    }

    /// The members in rank order.
    pub fn peers(&self) -> impl ExactSizeIterator<Item = Peer> + DoubleEndedIterator + Clone + '_ {
        (0..self.size).map(|rank| self.peer(Rank(rank)))
    }

    /// The rank of `peer`, if it is a member.
    pub fn rank_of(&self, peer: Peer) -> Option<Rank> {
        let Some(list) = &self.list else {
            let (distance, stride) = (i64::from(peer.0) - i64::from(self.first), i64::from(self.stride));
            let rank = u32::try_from(distance / stride).ok()?;
            return (distance % stride == 0 && rank < self.size).then_some(Rank(rank));
        };
        let by_peer = list.by_peer.get_or_init(|| {
            let mut ranks: Box<[Rank]> = (0..self.size).map(Rank).collect();
            ranks.sort_unstable_by_key(|rank| list.peers[rank.index()]);
            ranks
        });
        by_peer.binary_search_by_key(&peer, |rank| list.peers[rank.index()]).ok().map(|at| by_peer[at])
    }

    /// Whether `peer` is a member.
    pub fn contains(&self, peer: Peer) -> bool {
        self.rank_of(peer).is_some()
    }

    /// `number` as a rank of this group.
    pub fn rank(&self, number: i64) -> Result<Rank> {
        match u32::try_from(number) {
            Ok(rank) if rank < self.size => Ok(Rank(rank)),
            _ => bail!(Rank, "rank {number} is not in a group of {} processes", self.size),
        }
    }

    /// Compares members and order. Groups are never [`Comparison::Congruent`].
    pub fn compare(&self, other: &Group) -> Comparison {
        if self == other {
            Comparison::Identical
        } else if self.size == other.size && self.peers().all(|peer| other.contains(peer)) {
            Comparison::Similar
        } else {
            Comparison::Unequal
        }
    }

    /// These members, then those of `other` that are new.
    pub fn union(&self, other: &Group) -> Group {
        let peers = self.peers().chain(other.peers().filter(|&peer| !self.contains(peer)));
        peers.collect::<Group>().in_session(self.session.or(other.session))
    }

    /// The members that `other` has too, in this group's order.
    pub fn intersection(&self, other: &Group) -> Group {
        self.derived(self.peers().filter(|&peer| other.contains(peer)))
    }

    /// The members that `other` lacks, in this group's order.
    pub fn difference(&self, other: &Group) -> Group {
        self.derived(self.peers().filter(|&peer| !other.contains(peer)))
    }

    /// The members at `ranks`, in that order.
    pub fn include(&self, ranks: &[i32]) -> Result<Group> {
        self.select(ranks.iter().map(|&rank| rank.into()))
    }

    /// The members that are not at `ranks`.
    pub fn exclude(&self, ranks: &[i32]) -> Result<Group> {
        Ok(self.difference(&self.include(ranks)?))
    }

    /// The members in `ranges`, in that order.
    pub fn include_ranges(&self, ranges: &[Range]) -> Result<Group> {
        let lengths = ranges.iter().map(|&range| self.length_of(range)).collect::<Result<Vec<_>>>()?;
        if let (&[[first, _, stride]], None) = (ranges, &self.list) {
            let group = Self::strided(self.peer(Rank(first as u32)), stride.wrapping_mul(self.stride), lengths[0]);
            return Ok(group.in_session(self.session));
        }
        self.select(ranges.iter().zip(lengths).flat_map(|(&[first, _, stride], length)| {
            (0..i64::from(length)).map(move |step| i64::from(first) + step * i64::from(stride))
        }))
    }

    /// The members outside `ranges`.
    pub fn exclude_ranges(&self, ranges: &[Range]) -> Result<Group> {
        Ok(self.difference(&self.include_ranges(ranges)?))
    }

    /// A handle for the program: [`Group::EMPTY`] if there are no members.
    pub fn into_handle(self) -> Result<Handle<Group>> {
        if self.is_empty() { Ok(Self::EMPTY) } else { Handle::new(self) }
    }

    fn length_of(&self, [first, last, stride]: Range) -> Result<u32> {
        let (distance, step) = (i64::from(last) - i64::from(first), i64::from(stride));
        self.rank(first.into())?;
        if step == 0 || distance * step.signum() < 0 {
            bail!(Arg, "a stride of {stride} does not lead from rank {first} to rank {last}");
        }
        self.rank(i64::from(first) + distance / step * step)?;
        Ok((distance / step + 1) as u32)
    }

    fn select(&self, ranks: impl Iterator<Item = i64>) -> Result<Group> {
        let mut seen = std::collections::HashSet::new();
        ranks
            .map(|number| match self.rank(number)? {
                rank if seen.insert(rank) => Ok(self.peer(rank)),
                rank => bail!(Rank, "rank {rank} is named twice"),
            })
            .collect::<Result<Group>>()
            .map(|group| group.in_session(self.session))
    }
}

/// The peers must be distinct.
impl From<Vec<Peer>> for Group {
    fn from(peers: Vec<Peer>) -> Self {
        let size = peers.len() as u32;
        let gap = |pair: &[Peer]| pair[1].0.wrapping_sub(pair[0].0) as i32;
        let stride = peers.windows(2).next().map_or(1, gap);
        if stride != 0 && peers.windows(2).all(|pair| gap(pair) == stride) {
            return Self::strided(peers.first().copied().unwrap_or_default(), stride, size);
        }
        let list = Some(Arc::new(List { peers: peers.into(), by_peer: OnceLock::new() }));
        Self { size, first: 0, stride: 0, list, session: None }
    }
}

/// The peers must be distinct.
impl FromIterator<Peer> for Group {
    fn from_iter<I: IntoIterator<Item = Peer>>(peers: I) -> Self {
        Vec::from_iter(peers).into()
    }
}

/// The same members in the same order.
impl PartialEq for Group {
    fn eq(&self, other: &Self) -> bool {
        match (&self.list, &other.list) {
            (Some(ours), Some(theirs)) => Arc::ptr_eq(ours, theirs) || ours.peers == theirs.peers,
            _ => (self.size, self.first, self.stride) == (other.size, other.first, other.stride),
        }
    }
}

impl Eq for Group {}

#[cfg(test)]
mod tests {
    use super::*;

    /// A group and the list of its members: evenly spaced half of the time.
    fn random(rng: &mut fastrand::Rng) -> (Group, Vec<Peer>) {
        let mut peers: Vec<_> = (rng.u32(0..6)..rng.u32(0..20)).step_by(rng.usize(1..4)).map(Peer).collect();
        match rng.u8(0..4) {
            0 => {}
            1 => peers.reverse(),
            _ => rng.shuffle(&mut peers),
        }
        (peers.clone().into(), peers)
    }

    fn check(group: Group, model: impl Iterator<Item = Peer>) {
        let model = Vec::from_iter(model);
        assert_eq!(Vec::from_iter(group.peers()), model);
        for peer in (0..22).map(Peer) {
            assert_eq!(group.rank_of(peer).map(Rank::index), model.iter().position(|&member| member == peer));
        }
        assert_eq!(group, model.into());
    }

    #[test]
    fn operations_agree_with_lists() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..3000 {
            let ((a, in_a), (b, in_b)) = (random(&mut rng), random(&mut rng));
            check(a.union(&b), in_a.iter().chain(in_b.iter().filter(|peer| !in_a.contains(peer))).copied());
            check(a.intersection(&b), in_a.iter().copied().filter(|peer| in_b.contains(peer)));
            let same_set = in_a.len() == in_b.len() && in_a.iter().all(|peer| in_b.contains(peer));
            assert_eq!((a == b, a.compare(&b) != Comparison::Unequal), (in_a == in_b, same_set));

            let range @ [first, last, stride] = [rng.i32(-1..9), rng.i32(-1..9), rng.i32(-3..4)];
            let between = |rank: &i32| (first.min(last)..=first.max(last)).contains(rank);
            let ranks: Vec<_> = (0..20).map(|step| first + step * stride).take_while(between).collect();
            let is_valid = stride != 0 && (last - first) * stride >= 0;
            if is_valid && ranks.iter().all(|&rank| (rank as usize) < in_a.len()) {
                let chosen = Vec::from_iter(ranks.iter().map(|&rank| in_a[rank as usize]));
                check(a.include_ranges(&[range]).unwrap(), chosen.iter().copied());
                check(a.exclude_ranges(&[range]).unwrap(), in_a.iter().copied().filter(|peer| !chosen.contains(peer)));
                assert!(a.include_ranges(&[range, range]).is_err());
            } else {
                assert!(a.include_ranges(&[range]).is_err());
            }
        }
    }

    #[test]
    fn the_reverse_of_a_huge_world_takes_no_memory() {
        let reverse = Group::world(1 << 30).include_ranges(&[[(1 << 30) - 1, 0, -1]]).unwrap();
        assert!(reverse.list.is_none());
        assert_eq!(reverse.rank_of(Peer(0)), Some(Rank((1 << 30) - 1)));
    }
}
