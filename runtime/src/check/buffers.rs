//! Buffers that overlap, or that change, while MPI has them.

use std::collections::BTreeMap;
use std::hash::Hasher;
use std::ops::{ControlFlow, Range};
use std::sync::Mutex;

use rmpi_coll::{Call, Root};
use rmpi_datatype::Buffer;
use rustc_hash::FxHasher;

use super::findings::{Severity, report};
use super::{Place, me};
use crate::comm::Comm;
use crate::request::Source;
use crate::sync::lock;
use crate::watch::{Collective, Transfer};

/// Only so many contiguous runs of a buffer are compared with other buffers.
const RUNS: usize = 256;

/// The memory that an operation uses.
#[derive(Default)]
pub struct Footprint {
    reads: Vec<Buffer>,
    writes: Vec<Buffer>,
}

impl Footprint {
    /// That of a receive.
    pub fn writing(buffer: Buffer) -> Self {
        Self { reads: Vec::new(), writes: vec![buffer] }
    }

    /// Whether it has no buffer.
    pub fn is_empty(&self) -> bool {
        self.reads.is_empty() && self.writes.is_empty()
    }

    pub(super) fn of_transfer(transfer: &Transfer) -> Self {
        let written = transfer.recv.iter().filter(|(_, from, _)| *from != Source::Null);
        let writes: Vec<_> = written.map(|(data, ..)| data.buffer.clone()).collect();
        let read = transfer.send.iter().filter(|(_, to, _)| to.is_some() && (!transfer.replaces || writes.is_empty()));
        Self { reads: read.map(|(data, ..)| data.buffer.clone()).collect(), writes }
    }

    /// That of a collective on this rank.
    pub fn of_collective(comm: &Comm, collective: &Collective) -> Self {
        let (reads, writes) = match &collective.call {
            Call::Bcast(data, root) if comm.is_root(*root) == Ok(true) => (Some(data), None),
            Call::Bcast(data, _) => (None, Some(data)),
            Call::Exscan(args) if comm.rank().0 == 0 => (Some(args.input()), None),
            Call::Reduce(args, _) | Call::Allreduce(args) | Call::Scan(args) | Call::Exscan(args) => {
                (args.send.as_ref(), Some(&args.recv))
            }
            Call::ReduceScatter(args) | Call::ReduceScatterBlock(args) if collective.in_place => {
                (None, Some(&args.send))
            }
            Call::ReduceScatter(args) | Call::ReduceScatterBlock(args) => (Some(&args.send), Some(&args.recv)),
            Call::Scatter(args, Root::Rank(_)) | Call::Scatterv(args, Root::Rank(_)) if args.recv.is_none() => {
                let reads = collective.outgoing(comm).into_iter().map(|flow| flow.buffer).collect();
                return Self { reads, writes: Vec::new() };
            }
            _ => {
                let sent = collective.outgoing(comm).into_iter().filter(|_| !collective.in_place);
                let mut reads: Vec<_> = sent.map(|flow| flow.buffer).collect();
                reads.dedup_by(|one, next| one.is_same(next) && one.len() == next.len());
                return Self { reads, writes: collective.incoming(comm).into_iter().map(|flow| flow.buffer).collect() };
            }
        };
        Self { reads: reads.cloned().into_iter().collect(), writes: writes.cloned().into_iter().collect() }
    }

    /// Takes the memory for a blocking call.
    pub fn occupy(&self, place: &'static Place) -> Flight {
        let (mut flight, mut clash) = (Flight { place, keys: Vec::new(), sent: Vec::new() }, None);
        let mut sky = lock(&SKY);
        for (buffers, writes) in [(&self.writes, true), (&self.reads, false)] {
            for run in buffers.iter().flat_map(first_runs) {
                let find = |theirs: bool| Some((sky[usize::from(theirs)].find(&run)?, theirs, writes, run.start));
                clash = clash.or_else(|| find(true)).or_else(|| writes.then(|| find(false))?);
                flight.keys.push((writes, sky[usize::from(writes)].insert(run, place)));
            }
        }
        drop(sky);
        if let Some((other, other_writes, writes, address)) = clash {
            let verb = |writes| if writes { "receives into" } else { "sends from" };
            let own = (me().0, place, format!("{} {address:#x}", verb(writes)));
            let earlier = (me().0, other, format!("{} the same memory at the same time", verb(other_writes)));
            report(Severity::Error, "buffers overlap", &[own, earlier]);
        }
        flight
    }

    /// Takes it for an operation that the program completes later.
    pub(super) fn launch(&self, place: &'static Place) -> Flight {
        let mut flight = self.occupy(place);
        flight.sent = self.reads.iter().map(|buffer| (buffer.clone(), digest(buffer))).collect();
        flight
    }
}

/// An operation's hold on its memory, until this is dropped.
pub struct Flight {
    place: &'static Place,
    keys: Vec<(bool, Key)>,
    sent: Vec<(Buffer, Option<u64>)>,
}

impl Flight {
    /// Ends it as the program learns that the operation has ended.
    pub(super) fn land(self) {
        if let Some((buffer, _)) = self.sent.iter().find(|(buffer, before)| digest(buffer) != *before) {
            let deed = format!("sends {} bytes, which were overwritten or freed before its wait or test", buffer.len());
            report(Severity::Error, "a send buffer changed while in flight", &[(me().0, self.place, deed)]);
        }
    }
}

impl Drop for Flight {
    fn drop(&mut self) {
        let mut sky = lock(&SKY);
        self.keys.iter().for_each(|(writes, key)| _ = sky[usize::from(*writes)].runs.remove(key));
    }
}

fn first_runs(buffer: &Buffer) -> Vec<Range<usize>> {
    let mut runs = Vec::new();
    _ = buffer.runs(|start, len| {
        runs.push(start.addr()..start.addr().saturating_add(len));
        if runs.len() < RUNS { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    });
    runs
}

/// A digest of the data, unless its start is no longer mapped.
fn digest(buffer: &Buffer) -> Option<u64> {
    let is_mapped = |start: *mut u8, len| {
        let lead = start.addr() % rustix::param::page_size();
        // SAFETY: this form of the call only looks the range up.
        ControlFlow::Break(unsafe { libc::msync(start.wrapping_sub(lead).cast(), lead + len, libc::MS_ASYNC) } == 0)
    };
    buffer.runs(is_mapped).break_value().filter(|&is_mapped| is_mapped)?;
    let (mut hasher, mut stage) = (FxHasher::default(), [0; 4096]);
    for offset in (0..buffer.len()).step_by(stage.len()) {
        let len = stage.len().min(buffer.len() - offset);
        // SAFETY: the piece is in the buffer, and fits the stage.
        unsafe { buffer.pack(offset, stage.as_mut_ptr(), len) };
        hasher.write(&stage[..len]);
    }
    Some(hasher.finish())
}

/// The logarithm of a run's length, its start, and a serial number.
type Key = (u32, usize, u64);

/// Runs of memory, with their ends and owners. Those of like length lie together, which bounds a search.
struct Runs<T> {
    runs: BTreeMap<Key, (usize, T)>,
    serial: u64,
}

/// The runs that are read, and those that are written.
static SKY: Mutex<[Runs<&'static Place>; 2]> = Mutex::new([Runs::new(), Runs::new()]);

impl<T: Copy> Runs<T> {
    const fn new() -> Self {
        Self { runs: BTreeMap::new(), serial: 0 }
    }

    fn insert(&mut self, run: Range<usize>, owner: T) -> Key {
        self.serial += 1;
        let key = (run.len().ilog2(), run.start, self.serial);
        self.runs.insert(key, (run.end, owner));
        key
    }

    /// The owner of a run that overlaps `run`.
    fn find(&self, run: &Range<usize>) -> Option<T> {
        let class_from = |least| self.runs.range((least, 0, 0)..).next().map(|(key, _)| key.0);
        std::iter::successors(class_from(0), |class| class_from(class + 1)).find_map(|class| {
            let mut near = self.runs.range((class, run.start.saturating_sub(2 << class), 0)..(class, run.end, 0));
            near.rfind(|(_, (end, _))| *end > run.start).map(|(_, (_, owner))| *owner)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_search_finds_an_overlap_exactly_if_there_is_one() {
        let (mut rng, mut runs, mut model) = (fastrand::Rng::with_seed(8), Runs::new(), Vec::new());
        for _ in 0..20_000 {
            let (start, most) = (rng.usize(..2000), 2 << rng.usize(..8));
            let run = start..start + rng.usize(1..most);
            let overlaps = |(start, end): (usize, usize)| start < run.end && run.start < end;
            let expected = model.iter().any(|&(_, other)| overlaps(other));
            assert_eq!(runs.find(&run).map(overlaps), expected.then_some(true));
            model.push((runs.insert(run.clone(), (run.start, run.end)), (run.start, run.end)));
            if model.len() > 20 {
                runs.runs.remove(&model.swap_remove(rng.usize(..20)).0);
            }
        }
    }
}
