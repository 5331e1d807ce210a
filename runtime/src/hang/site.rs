//! Where a thread waits, and how that is put for the launcher.

use std::ops::Range;

use rmpi_base::{Peer, Rank};
use rmpi_boot::Job;
use rmpi_boot::hang::{Goal, Message, Transfer, Wait, distance};
use rmpi_coll::{Call, Root};
use rmpi_pml::{Envelope, Pattern};
use rmpi_pml_ob1::Awaited;

use crate::comm::{Channel, Comm};
use crate::engine::Lane;
use crate::handle::Handle;
use crate::request::Request;

/// How many of a wait's transfers are told.
const SAMPLE: usize = 3;
/// How many requests or messages are looked at.
const SEARCH: usize = 4096;
/// A set of ranks with more runs than this is not told.
const RUNS: usize = 256;

/// A wait. The names are those of MPI functions.
#[derive(Clone, Copy)]
pub(crate) enum Site<'a> {
    /// It may depend on something outside the job, so it is never stuck.
    Unknown,
    Request(&'static str, Request),
    /// For any of the requests that the function lists.
    Requests(&'static str, &'a dyn Fn() -> Vec<Request>),
    Probe(&'static str, Handle<Comm>, Pattern),
    Collective(&'a Comm, &'a Call),
    Finalize,
    /// The words say what it waits for.
    Window(&'static str),
    /// A collective call on a file, or one that waits for those begun before it.
    File,
}

impl Site<'_> {
    pub(super) fn describe(self, job: &Job) -> Wait {
        let plain = |call: &str, goal| Wait { call: call.into(), goal, needs: None };
        match self {
            Self::Unknown => plain("MPI", Goal::Other(String::new())),
            Self::Request(call, request) => any_of(call, &[request], job),
            Self::Requests(call, list) => any_of(call, &list(), job),
            Self::Probe(call, comm, pattern) => {
                let mut needs = Vec::new();
                let found = transfer(comm.id(), Awaited::Message(pattern), &mut needs);
                Wait { needs: found.as_ref().and(runs(needs, job)), ..plain(call, transfers(found.into_iter(), 1)) }
            }
            Self::Collective(comm, call) => {
                let name = call.function().name();
                let turn = (comm.context.0, comm.collectives_begun());
                let members = comm.group().peers().chain(comm.remote_group().into_iter().flat_map(|it| it.peers()));
                Wait {
                    call: format!("MPI_{}{}", name[..1].to_uppercase(), &name[1..]),
                    goal: Goal::Collective { comm: label(comm), turn, root: root(call) },
                    needs: runs(members.collect(), job),
                }
            }
            Self::Finalize => plain("MPI_Finalize", Goal::Finalize),
            Self::File => plain("a call on a file", Goal::Other("the other ranks' collective call".into())),
            Self::Window(what) => plain("a one-sided call", Goal::Other(what.into())),
        }
    }
}

fn root(call: &Call) -> Option<u32> {
    match call {
        Call::Bcast(_, Root::Rank(root))
        | Call::Reduce(_, Root::Rank(root))
        | Call::Gather(_, Root::Rank(root))
        | Call::Gatherv(_, Root::Rank(root))
        | Call::Scatter(_, Root::Rank(root))
        | Call::Scatterv(_, Root::Rank(root)) => Some(root.0),
        _ => None,
    }
}

fn label(comm: &Comm) -> String {
    match String::from_utf8_lossy(&comm.name.get().unwrap_or_default()) {
        name if name.is_empty() => format!("an unnamed communicator of size {}", comm.size()),
        name if ["MPI_COMM_WORLD", "MPI_COMM_SELF"].contains(&&*name) => name.into(),
        name => format!("{name:?}"),
    }
}

fn transfers(found: impl Iterator<Item = Transfer>, total: usize) -> Goal {
    let sample: Vec<_> = found.take(SAMPLE).collect();
    let others = total - sample.len();
    Goal::Transfers(sample, others)
}

fn any_of(call: &str, requests: &[Request], job: &Job) -> Wait {
    let mut needs = Vec::new();
    let describe = |request: &Request| {
        let (owner, awaited) = request.awaited()?;
        let found = transfer(owner, awaited, &mut needs);
        // Each wildcard adds a whole group.
        if needs.len() > 2 * job.size() {
            needs.sort_unstable();
            needs.dedup();
        }
        found
    };
    let found: Vec<_> = requests.iter().take(SEARCH).filter_map(describe).collect();
    let needs = runs(needs, job).filter(|_| found.len() == requests.len());
    let goal = match requests.iter().find_map(|request| request.comm()?.get().ok()) {
        Some(comm) if found.is_empty() => Goal::Other(format!("a nonblocking operation on {}", label(&comm))),
        _ => transfers(found.into_iter(), requests.len()),
    };
    Wait { call: call.into(), goal, needs }
}

/// Describes a transfer that the program itself has asked for, and adds the peers that can end it to `needs`.
fn transfer(owner: u32, awaited: Awaited, needs: &mut Vec<Peer>) -> Option<Transfer> {
    let comm = Handle::<Comm>::from_id(owner)?.get().ok()?;
    let targets = comm.remote_group().unwrap_or(comm.group());
    let (envelope, rank, tag, sends) = match awaited {
        Awaited::Message(pattern) => (Envelope::from_words(pattern.words()), pattern.source(), pattern.tag(), None),
        Awaited::Receive(peer, envelope, len) => {
            (envelope, Some(targets.rank_of(peer)?), Some(envelope.tag()), Some(len))
        }
    };
    if envelope.context() != comm.context.id(Channel::PointToPoint) {
        return None;
    }
    let peer = rank.map(|rank: Rank| (targets.peer(rank), rank));
    match peer {
        Some((peer, _)) => needs.push(peer),
        None => needs.extend(targets.peers()),
    }
    let (peer, tag) = (peer.map(|(peer, rank)| (peer.0, rank.0)), tag.map(|tag| tag.0));
    Some(Transfer { sends, peer, tag, context: comm.context.0, comm: label(&comm) })
}

/// `peers` without this rank, as runs.
fn runs(mut peers: Vec<Peer>, job: &Job) -> Option<Vec<Range<u32>>> {
    peers.retain(|&peer| peer != job.me);
    peers.sort_unstable();
    let runs = peers.chunk_by(|one, next| next.0 - one.0 <= 1).map(|run| run[0].0..run[run.len() - 1].0 + 1);
    Some(runs.collect::<Vec<_>>()).filter(|runs| runs.len() <= RUNS)
}

/// The program's unmatched message that comes nearest to what `waits` want.
pub(super) fn held(waits: &[Wait]) -> Option<Message> {
    let mut held = Vec::new();
    for lane in Lane::all() {
        let pml = lane.lock();
        let own = pml.unmatched().take(SEARCH).filter(|(_, it)| Channel::PointToPoint.carries(it.context()));
        held.extend(own.map(|(from, it)| Message { from: from.0, tag: it.tag().0, context: it.context().0 }));
    }
    held.into_iter().rev().min_by_key(|message| message.nearest(waits).map(|(_, differs)| distance(differs)))
}
