//! Where a job's time goes: each rank keeps a ledger of its calls, and rank 0 reports on them all at the end.

mod page;
mod summary;
mod text;

use std::cell::Cell;
use std::io::Write;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use rmpi_base::{Peer, Rank, Result};
use rmpi_coll::Call;
use rmpi_mca::Param;
use rustc_hash::FxHashMap;
use summary::{Kind, Sizes, Summary, Volume};

use crate::comm::Comm;
use crate::engine::Engine;
use crate::request::Request;
use crate::sync::lock;
use crate::watch::Collective;
use crate::watch::post::gather;
use crate::window::Window;

pub(crate) static ENABLED: Param<bool> =
    Param::new("mpi_profile", false, "Reports where the job's time in MPI goes, as rmpirun --profile does.");

pub(crate) static FILE: Param<&str> = Param::new(
    "mpi_profile_file",
    "rmpi-profile-%p.html",
    "Where rank 0 writes the profile's page; %p stands for its process id. Empty means no page.",
);

static LEDGER: Mutex<Option<Ledger>> = Mutex::new(None);

thread_local! {
    /// Whether the thread is in a call. One that a callback makes is part of that.
    static IN_CALL: Cell<bool> = const { Cell::new(false) };
}

/// The data that a call sends, or reads from or writes to a file.
pub struct Load {
    kind: Kind,
    bytes: usize,
    /// The parts of it that go to one process each.
    parts: Vec<(Peer, usize)>,
}

impl Load {
    /// That of a message of so many `bytes`.
    pub fn of_message(comm: &Comm, to: Rank, bytes: usize) -> Option<Self> {
        Some(Self { kind: Kind::Message, bytes, parts: vec![(comm.peer(to).ok()?, bytes)] })
    }

    /// That of a collective: the blocks that this rank sends, its operand, or what it broadcasts.
    pub fn of_collective(comm: &Comm, collective: &Collective) -> Option<Self> {
        let flows = collective.outgoing(comm);
        let bytes = match (&collective.call, collective.vector()) {
            (Call::Bcast(_, root), _) if comm.is_root(*root) != Ok(true) => return None,
            (_, Some(vector)) => vector.len(),
            _ if flows.is_empty() => return None,
            _ => flows.iter().map(|flow| flow.buffer.len()).sum(),
        };
        let parts = flows.iter().filter_map(|flow| Some((comm.peer(flow.rank).ok()?, flow.buffer.len())));
        Some(Self { kind: Kind::Collective, bytes, parts: parts.filter(|part| part.1 > 0).collect() })
    }

    /// That of a one-sided access, in either direction.
    pub fn of_access(window: &Window, target: Rank, bytes: usize) -> Option<Self> {
        let peer = window.group().peer(window.group().rank(target.0.into()).ok()?);
        Some(Self { kind: Kind::Access, bytes, parts: vec![(peer, bytes)] })
    }

    /// That of a read or write.
    pub fn of_file(bytes: usize) -> Self {
        Self { kind: Kind::File, bytes, parts: Vec::new() }
    }
}

/// What one function has done.
#[derive(Clone, Copy, Default)]
struct Line {
    name: &'static str,
    calls: u64,
    time: Duration,
    bytes: u64,
}

#[derive(Default)]
struct Books {
    /// By the function's number.
    lines: Vec<Line>,
    sizes: Sizes,
    traffic: FxHashMap<(Kind, u32), Volume>,
}

impl Books {
    fn line(&mut self, (number, name): (usize, &'static str)) -> &mut Line {
        self.lines.resize(self.lines.len().max(number + 1), Line::default());
        self.lines[number].name = name;
        &mut self.lines[number]
    }

    fn carry(&mut self, function: (usize, &'static str), load: &Load) {
        self.line(function).bytes += load.bytes as u64;
        self.sizes.count(load.kind, load.bytes);
        for &(peer, bytes) in &load.parts {
            self.traffic.entry((load.kind, peer.0)).or_default().add(Volume { bytes: bytes as u64, messages: 1 });
        }
    }
}

#[derive(Default)]
struct Ledger {
    books: Books,
    /// The time measured up to the last pause.
    measured: Duration,
    /// When measuring last began, unless it is paused.
    since: Option<Instant>,
    /// What each start of a persistent request sends, by its id.
    persistent: FxHashMap<u32, Load>,
}

/// Calls `entry` if the profile is being taken and not paused.
fn enter(entry: impl FnOnce(&mut Ledger)) {
    if let Some(ledger @ Ledger { since: Some(_), .. }) = &mut *lock(&LEDGER) {
        entry(ledger);
    }
}

pub(crate) fn start() {
    *lock(&LEDGER) = Some(Ledger { since: Some(Instant::now()), ..Ledger::default() });
}

/// Times `call`, which gives an error code. `function` is a small number that only that function has, and its name.
pub fn time(function: (usize, &'static str), load: Option<&Load>, call: impl FnOnce() -> i32) -> i32 {
    let (is_inner, began) = (IN_CALL.replace(true), Instant::now());
    let code = call();
    let time = if is_inner { Duration::ZERO } else { began.elapsed() };
    IN_CALL.set(is_inner);
    enter(|Ledger { books, .. }| {
        let line = books.line(function);
        (line.calls, line.time) = (line.calls + 1, line.time + time);
        load.filter(|_| code == 0).into_iter().for_each(|load| books.carry(function, load));
    });
    code
}

/// Notes what each start of the new persistent `request` will send.
pub fn prepare(request: Request, load: Option<Load>) {
    if let Some(Ledger { persistent, .. }) = &mut *lock(&LEDGER) {
        persistent.remove(&request.id());
        persistent.extend(load.map(|load| (request.id(), load)));
    }
}

/// Notes that `function` has started `request`.
pub fn started(function: (usize, &'static str), request: Request) {
    enter(|Ledger { books, persistent, .. }| {
        persistent.get(&request.id()).into_iter().for_each(|load| books.carry(function, load));
    });
}

/// Pauses the profile, or goes on with it.
pub fn control(measures: bool) {
    if let Some(ledger) = &mut *lock(&LEDGER) {
        ledger.measured += ledger.since.map(|since| since.elapsed()).unwrap_or_default();
        ledger.since = measures.then(Instant::now);
    }
}

/// Reports on the job, together with all ranks, for which this one has been waiting `since`.
pub(crate) fn finish(world: &Comm, since: Instant) -> Result<()> {
    enter(|ledger| ledger.books.lines.push(Line { name: "MPI_Finalize", calls: 1, time: since.elapsed(), bytes: 0 }));
    control(false);
    let Ledger { books, measured, .. } = lock(&LEDGER).take().unwrap_or_default();
    let own = Summary::of_rank(world.rank().0, world.size(), rmpi_boot::host_name(), measured, books);
    let Some(summary) = gather(world, own, Summary::merge) else { return Ok(()) };

    let command: Vec<_> = std::env::args_os().map(|word| word.to_string_lossy().into_owned()).collect();
    let mut report = text::write(&summary, command.first().map_or("", String::as_str));
    let path = Engine::get()?.settings().get(&FILE).replace("%p", &std::process::id().to_string());
    if !path.is_empty() {
        let shown = std::path::absolute(&path).unwrap_or(path.as_str().into());
        report += &match std::fs::write(&path, page::write(&summary, &command.join(" "))) {
            Ok(()) => format!("  page: {}\n", shown.display()),
            Err(cause) => format!("  cannot write the page to {}: {cause}\n", shown.display()),
        };
    }
    _ = std::io::stderr().write_all(report.as_bytes());
    Ok(())
}
