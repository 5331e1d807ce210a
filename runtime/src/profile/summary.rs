//! The ledgers of many ranks. Its size grows with the number of ranks, not with that of their pairs.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Books;

/// The heat map has at most so many rows and columns.
const CELLS: u32 = 512;
/// How many of the busiest pairs are kept of each kind.
const PAIRS: usize = 10;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(super) enum Kind {
    Message,
    Collective,
    Access,
    File,
}

impl Kind {
    pub const NAMES: [&str; 4] = ["point-to-point", "collective", "one-sided", "file"];
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(super) struct Volume {
    pub bytes: u64,
    pub messages: u64,
}

impl Volume {
    pub fn add(&mut self, other: Self) {
        *self = Self { bytes: self.bytes + other.bytes, messages: self.messages + other.messages };
    }
}

/// How many calls of each [`Kind`] had a size in each class: 0, 1 to 3, 4 to 15, and so on by powers of four.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Sizes(Vec<[u64; 4]>);

impl Sizes {
    fn class(&mut self, class: usize) -> &mut [u64; 4] {
        self.0.resize(self.0.len().max(class + 1), [0; 4]);
        &mut self.0[class]
    }

    pub fn count(&mut self, kind: Kind, bytes: usize) {
        self.class(bytes.checked_ilog(4).map_or(0, |log| log as usize + 1))[kind as usize] += 1;
    }

    /// The classes that occur, each with the size that it stays below.
    pub fn rows(&self) -> impl Iterator<Item = (u64, [u64; 4])> {
        let rows = (0..).zip(&self.0).map(|(class, counts)| (4u64.saturating_pow(class), *counts));
        rows.filter(|(_, counts)| *counts != [0; 4])
    }
}

/// One rank's use of one function.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(super) struct Usage {
    pub calls: u64,
    pub seconds: f64,
    pub bytes: u64,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Rank {
    pub host: String,
    pub seconds: f64,
    pub functions: BTreeMap<String, Usage>,
}

impl Rank {
    pub fn in_mpi(&self) -> f64 {
        self.functions.values().map(|usage| usage.seconds).sum()
    }

    /// The times of threads add up, so there may be none left.
    pub fn outside(&self) -> f64 {
        (self.seconds - self.in_mpi()).max(0.0)
    }
}

/// How a time varies over the ranks. The least and the most come with their ranks.
#[derive(Serialize)]
pub(super) struct Spread {
    pub least: (f64, usize),
    pub mean: f64,
    pub most: (f64, usize),
}

/// All ranks' use of one function.
#[derive(Serialize)]
pub(super) struct Total<'a> {
    pub name: &'a str,
    pub calls: u64,
    pub bytes: u64,
    pub time: Spread,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Summary {
    /// In order.
    pub ranks: Vec<Rank>,
    pub sizes: Sizes,
    /// How many ranks share a row or column of the map.
    pub group: u32,
    /// By row and column.
    pub cells: BTreeMap<(Kind, u32, u32), Volume>,
    /// With sender and receiver, busiest first.
    pub pairs: Vec<(Kind, u32, u32, Volume)>,
}

impl Summary {
    pub fn of_rank(rank: u32, size: u32, host: String, measured: Duration, books: Books) -> Self {
        let lines = books.lines.iter().filter(|line| line.calls > 0);
        let functions = lines.map(|line| {
            (line.name.into(), Usage { calls: line.calls, seconds: line.time.as_secs_f64(), bytes: line.bytes })
        });
        let ranks = vec![Rank { host, seconds: measured.as_secs_f64(), functions: functions.collect() }];
        let (group, mut cells, mut pairs) = (size.div_ceil(CELLS), BTreeMap::<_, Volume>::new(), Vec::new());
        // The processes of other jobs have no column.
        for ((kind, to), volume) in books.traffic.into_iter().filter(|((_, to), _)| *to < size) {
            cells.entry((kind, rank / group, to / group)).or_default().add(volume);
            pairs.push((kind, rank, to, volume));
        }
        Self { ranks, sizes: books.sizes, group, cells, pairs: busiest(pairs) }
    }

    /// Adds the ranks that follow these.
    pub fn merge(&mut self, other: Self) {
        self.ranks.extend(other.ranks);
        for (class, counts) in other.sizes.0.into_iter().enumerate() {
            self.sizes.class(class).iter_mut().zip(counts).for_each(|(sum, count)| *sum += count);
        }
        other.cells.into_iter().for_each(|(cell, volume)| self.cells.entry(cell).or_default().add(volume));
        self.pairs = busiest([std::mem::take(&mut self.pairs), other.pairs].concat());
    }

    pub fn spread(&self, time: impl Fn(&Rank) -> f64) -> Spread {
        let times: Vec<_> = self.ranks.iter().map(time).zip(0..).collect();
        let by_time = |one: &(f64, usize), other: &(f64, usize)| one.0.total_cmp(&other.0);
        Spread {
            least: times.iter().copied().min_by(by_time).unwrap_or_default(),
            mean: times.iter().map(|time| time.0).sum::<f64>() / times.len() as f64,
            most: times.iter().copied().max_by(by_time).unwrap_or_default(),
        }
    }

    /// The functions that were called, costliest first.
    pub fn totals(&self) -> Vec<Total<'_>> {
        let mut sums = BTreeMap::<&str, (u64, u64)>::new();
        for (name, usage) in self.ranks.iter().flat_map(|rank| &rank.functions) {
            let sum = sums.entry(name).or_default();
            *sum = (sum.0 + usage.calls, sum.1 + usage.bytes);
        }
        let time = |name| self.spread(|rank| rank.functions.get(name).map_or(0.0, |usage| usage.seconds));
        let mut totals = Vec::from_iter(sums.into_iter().map(|(name, (calls, bytes))| Total {
            name,
            calls,
            bytes,
            time: time(name),
        }));
        totals.sort_by(|one, other| other.time.mean.total_cmp(&one.time.mean));
        totals
    }
}

fn busiest(mut pairs: Vec<(Kind, u32, u32, Volume)>) -> Vec<(Kind, u32, u32, Volume)> {
    pairs.sort_by_key(|&(_, from, to, volume)| (std::cmp::Reverse(volume.bytes), from, to));
    let mut kept = [0; Kind::NAMES.len()];
    pairs.retain(|pair| {
        kept[pair.0 as usize] += 1;
        kept[pair.0 as usize] <= PAIRS
    });
    pairs
}
