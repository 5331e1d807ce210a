//! What the program has begun or made, and not ended by its last call. The ranks tell that in one report.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use rmpi_base::{Peer, Result};
use rmpi_boot::hang::list_ranks;
use rustc_hash::{FxBuildHasher, FxHashMap};
use serde::{Deserialize, Serialize};

use super::findings::{Severity, Tally, counted, print, tally};
use super::messages::{Note, unreceived};
use super::{Place, me};
use crate::comm::Comm;
use crate::engine::{Lane, wait_at};
use crate::handle::{Handle, Object, PREDEFINED};
use crate::hang::Site;
use crate::sync::lock;
use crate::watch::post::{gather, reap};

/// How long, once all ranks are in `MPI_Finalize`, the comparisons of their collectives get to end.
const SETTLING: Duration = Duration::from_secs(5);
/// How many places are shown for each kind of leftover.
const SHOWN: usize = 20;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(super) enum Leftover {
    Collective,
    Request,
    Message,
    Claim,
    /// With the noun for its object.
    Handle(Cow<'static, str>),
    Unjudged,
}

impl Leftover {
    pub fn handle(noun: &'static str) -> Self {
        Self::Handle(noun.into())
    }

    /// How bad it is, the headline, and what is counted.
    fn words(&self) -> (Severity, &'static str, &str) {
        match self {
            Self::Collective => (Severity::Error, "collectives were not called by all their ranks", "call"),
            Self::Request => (Severity::Error, "requests were never completed", "request"),
            Self::Message => (Severity::Error, "messages were never received", "message"),
            Self::Claim => (Severity::Error, "messages were probed and never received", "message"),
            Self::Handle(noun) => (Severity::Warning, "handles were never freed", noun),
            Self::Unjudged => (
                Severity::Warning,
                "sends were not judged: their receivers were slow, or the program depends on buffering",
                "send",
            ),
        }
    }
}

/// How many leftovers there are of each kind and place.
static OPEN: Mutex<FxHashMap<(Leftover, &'static Place), u64>> = Mutex::new(FxHashMap::with_hasher(FxBuildHasher));
/// By noun and id. An error handler has one receipt for each time that the program was given it.
static HANDLES: Mutex<FxHashMap<(&'static str, u32), Vec<Receipt>>> = Mutex::new(FxHashMap::with_hasher(FxBuildHasher));
static UNRECEIVED: Mutex<Vec<Note>> = Mutex::new(Vec::new());

/// Stands for something that is left over unless this is dropped.
pub(super) struct Receipt((Leftover, &'static Place));

impl Receipt {
    pub fn new(what: Leftover, place: &'static Place) -> Self {
        *lock(&OPEN).entry((what.clone(), place)).or_default() += 1;
        Self((what, place))
    }
}

impl Drop for Receipt {
    fn drop(&mut self) {
        // A report at the end of an earlier session may have taken the count.
        lock(&OPEN).get_mut(&self.0).into_iter().for_each(|count| *count = count.saturating_sub(1));
    }
}

/// Notes that the function `call` has given the program a handle to free.
pub fn made<T: Object>(handle: Handle<T>, call: &'static str) {
    if handle.id() >= PREDEFINED {
        let receipt = Receipt::new(Leftover::handle(T::NOUN), Place::here(call));
        lock(&HANDLES).entry((T::NOUN, handle.id())).or_default().push(receipt);
    }
}

/// Notes that the program has freed a handle.
pub fn freed<T: Object>(handle: Handle<T>) {
    let (key, mut handles) = ((T::NOUN, handle.id()), lock(&HANDLES));
    if handles.get_mut(&key).is_some_and(|receipts| receipts.pop().is_some() && receipts.is_empty()) {
        handles.remove(&key);
    }
}

#[derive(Default, Serialize, Deserialize)]
struct Report {
    /// How many there are in all, and on which ranks.
    leftovers: BTreeMap<(Leftover, Place), (u64, BTreeSet<u32>)>,
    tally: Tally,
}

impl Report {
    /// This rank's own. Unless `is_last`, it may yet end what it has begun.
    fn new(me: Peer, is_last: bool) -> Self {
        let mut report = Self::default();
        reap(usize::MAX);
        if is_last {
            let mut open: Vec<_> = lock(&OPEN).drain().filter(|(_, count)| *count > 0).collect();
            // Without the other ranks, a comparison may be unfinished although all make the call.
            open.retain(|((what, _), _)| *what != Leftover::Collective || crate::life::is_active());
            for ((what, place), count) in open {
                report.add((what, place.clone()), count, [me.0]);
            }
            for note in std::mem::take(&mut *lock(&UNRECEIVED)) {
                report.add((Leftover::Message, note.place), 1, [note.sender]);
            }
        }
        Self { tally: tally(), ..report }
    }

    fn add(&mut self, key: (Leftover, Place), count: u64, ranks: impl IntoIterator<Item = u32>) {
        let entry = self.leftovers.entry(key).or_default();
        entry.0 += count;
        entry.1.extend(ranks);
    }

    fn merge(&mut self, other: Self) {
        other.leftovers.into_iter().for_each(|(key, (count, ranks))| self.add(key, count, ranks));
        self.tally.errors += other.tally.errors;
        self.tally.warnings += other.tally.warnings;
    }

    fn print(self) {
        let mut leftovers = Vec::from_iter(self.leftovers);
        for kind in leftovers.chunk_by_mut(|one, next| one.0.0.words().1 == next.0.0.words().1) {
            kind.sort_by_key(|(_, (count, _))| std::cmp::Reverse(*count));
            let (severity, headline, _) = kind[0].0.0.words();
            let rest =
                (kind.len() > SHOWN).then(|| format!("and at {}", counted((kind.len() - SHOWN) as u64, "more place")));
            let lines = kind.iter().take(SHOWN).map(|((what, place), (count, ranks))| {
                let ranks = list_ranks(&Vec::from_iter(ranks.iter().copied()));
                format!("{ranks}: {} from {place}", counted(*count, what.words().2))
            });
            print(severity, headline, lines.chain(rest));
        }
        let last = tally();
        let (errors, warnings) = (self.tally.errors + last.errors, self.tally.warnings + last.warnings);
        if errors + warnings > 0 {
            eprintln!("rmpi: check: {} and {}", counted(errors, "error"), counted(warnings, "warning"));
        }
    }
}

fn find_unreceived() {
    Lane::all().for_each(|lane| _ = lane.poll());
    reap(usize::MAX);
    unreceived(|note| lock(&UNRECEIVED).push(note));
}

/// Prints the job's report, together with all ranks.
pub(crate) fn finish(world: &Comm, is_last: bool) -> Result<()> {
    let is_settled = || !lock(&OPEN).iter().any(|((what, _), count)| *what == Leftover::Collective && *count > 0);
    let began = Instant::now();
    wait_at(world.lane, Site::Open("the last checks of collectives"), || {
        (!is_last || is_settled() || began.elapsed() > SETTLING).then_some(())
    });
    if is_last {
        find_unreceived();
    }
    // A note whose sender had run out of credit is fetched meanwhile.
    world.last_barrier()?;
    gather(world, Report::new(me(), is_last), Report::merge).into_iter().for_each(Report::print);
    Ok(())
}

/// Prints the report of a rank that closes its last session. A message may be for a session that it opens later.
pub(crate) fn finish_alone(me: Peer) {
    Report::new(me, true).print();
}
