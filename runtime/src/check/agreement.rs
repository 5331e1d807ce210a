//! Whether the members of a communicator make the same collective calls, with arguments that fit.
//!
//! Each rank's account of a call goes up a tree, and is compared at every step. Where blocks differ from pair to pair,
//! their signatures then go straight from rank to rank. All of that runs beside the call itself.

use std::hash::BuildHasher;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::time::{Duration, Instant};

use rmpi_base::{Peer, Rank, Tag};
use rmpi_coll::{Call, Form, Root};
use rustc_hash::FxBuildHasher;
use serde::{Deserialize, Serialize};

use super::findings::{Severity, report};
use super::leftovers::{Leftover, Receipt};
use super::linger::{excuse, is_excused};
use super::messages::Note;
use super::signature::{Signature, headline};
use super::{Place, me};
use crate::comm::Comm;
use crate::engine::{Affinity, Task, wait_at};
use crate::hang::{Site, label};
use crate::op::Op;
use crate::watch::Collective;
use crate::watch::post::{Line, Topic, Tree, reap};

/// How long a blocking call waits for the verdict before it runs. A mismatch is then told before it does harm, while a
/// program that counts on a collective not to synchronise still goes on.
const HEAD_START: Duration = Duration::from_secs(1);

/// How many collectives of each [`Form`] have been checked on a communicator.
#[derive(Default)]
pub(crate) struct Turns([AtomicU32; 3]);

/// What one rank says.
#[derive(Serialize, Deserialize)]
struct Claim<T> {
    rank: u32,
    place: Place,
    value: T,
}

/// What some ranks say of a call, by one speaker for each matter that any of them has a word on.
#[derive(Serialize, Deserialize)]
struct Account {
    function: Claim<()>,
    /// The process, and how the speaker named it.
    root: Option<Claim<(u32, String)>>,
    op: Option<Claim<String>>,
    /// The signature that all must have, and what the speaker does with it.
    data: Option<Claim<(Signature, String)>>,
    /// A digest of the counts of a reduce-scatter, and the first of them.
    counts: Option<Claim<(u64, String)>>,
}

fn claim<T>(place: &Place, value: T) -> Claim<T> {
    Claim { rank: me().0, place: place.clone(), value }
}

impl Account {
    fn new(place: &Place) -> Self {
        Self { function: claim(place, ()), root: None, op: None, data: None, counts: None }
    }

    fn with_data(place: &Place, signature: Signature, verb: &str) -> Self {
        Self { data: Some(claim(place, (signature, verb.into()))), ..Self::new(place) }
    }

    fn of(comm: &Comm, collective: &Collective, place: &Place) -> Self {
        let (call, mut account) = (&collective.call, Self::new(place));
        let root = match call.root() {
            Some(Root::Rank(rank)) => comm.peer(rank).ok().map(|peer| (peer.0, rank.to_string())),
            Some(Root::Here) => Some((me().0, "MPI_ROOT".into())),
            _ => None,
        };
        account.root = root.map(|root| claim(place, root));
        account.op = call.reduction().map(|reduction| match Op::operation_of(collective.op) {
            Some(operation) => claim(place, operation.name().into()),
            None if reduction.commutative() => claim(place, "a commutative operation of its own".into()),
            None => claim(place, "a noncommutative operation of its own".into()),
        });
        if let Some(vector) = collective.vector() {
            let signature = Signature::of(collective.recv_types.first().and_then(Option::as_ref), vector.len());
            account.data = Some(claim(place, (signature, "has".into())));
        }
        if let (Call::ReduceScatter(args), None) = (call, comm.remote_group()) {
            let sizes: Vec<_> = (0..comm.size() as usize).map(|rank| args.cuts.part(rank).len()).collect();
            let text = format!("{:?}{}", &sizes[..sizes.len().min(8)], if sizes.len() > 8 { " and so on" } else { "" });
            account.counts = Some(claim(place, (FxBuildHasher.hash_one(sizes), text)));
        }
        account
    }

    /// Reports what `other` says differently about the call that `turn` names.
    fn merge(&mut self, other: Self, turn: &dyn Fn() -> String) {
        fn differ<T>(severity: Severity, headline: &str, claims: [&Claim<T>; 2], deed: impl Fn(&T) -> String) {
            report(severity, headline, &claims.map(|claim| (claim.rank, &claim.place, deed(&claim.value))));
        }
        /// Both claims if there are two, or else `ours` becomes the one that there is.
        fn both<'a, T>(ours: &'a mut Option<T>, theirs: &'a mut Option<T>) -> Option<[&'a T; 2]> {
            *ours = ours.take().or_else(|| theirs.take());
            Some([ours.as_ref()?, theirs.as_ref()?])
        }
        let Self { function, mut root, mut op, mut data, mut counts } = other;
        if function.place.call != self.function.place.call {
            let deed = |(): &()| format!("is its {}", turn());
            differ(Severity::Fatal, "ranks call different collectives", [&self.function, &function], deed);
        }
        if let Some(claims) = both(&mut self.root, &mut root).filter(|[one, other]| one.value.0 != other.value.0) {
            let deed = |(_, name): &(u32, String)| format!("has the root {name} in its {}", turn());
            differ(Severity::Fatal, "the roots of a collective differ", claims, deed);
        }
        if let Some(claims) = both(&mut self.op, &mut op).filter(|[one, other]| one.value != other.value) {
            differ(Severity::Error, "the operations of a reduction differ", claims, |name| format!("uses {name}"));
        }
        if let Some(claims) = both(&mut self.counts, &mut counts).filter(|[one, other]| one.value != other.value) {
            let deed = |(_, sizes): &(u64, String)| format!("gives the ranks {sizes} bytes");
            differ(Severity::Error, "the counts of a reduce-scatter differ", claims, deed);
        }
        if let Some([ours, theirs]) = both(&mut self.data, &mut data) {
            if let Some(severity) = ours.value.0.clash(&theirs.value.0) {
                let deed = |(signature, verb): &(Signature, String)| format!("{verb} {signature}");
                differ(severity, &headline(severity, "a collective"), [ours, theirs], deed);
            } else if ours.value.0.untyped {
                self.data = data;
            }
        }
    }
}

/// The blocks of a call whose signatures are compared pair by pair.
#[derive(Default)]
struct Blocks {
    sent: Vec<(Peer, Signature)>,
    received: Vec<(Rank, Signature)>,
}

/// Gives `account` the signatures of the blocks if they must all be the same, and otherwise returns them.
fn blocks(comm: &Comm, collective: &Collective, place: &Place, account: &mut Account) -> Blocks {
    let is_even = match collective.call {
        Call::Gather(..) | Call::Scatter(..) => true,
        Call::Allgather(_) | Call::Alltoall(_) => comm.remote_group().is_none(),
        _ => false,
    };
    let [sent, received] = [collective.outgoing(comm), collective.incoming(comm)].map(|flows| {
        let signatures = flows.into_iter().map(|flow| (flow.rank, Signature::of(flow.datatype, flow.buffer.len())));
        Vec::from_iter(signatures.take(if is_even { 1 } else { usize::MAX }))
    });
    if !is_even {
        let sent = sent.into_iter().filter_map(|(rank, signature)| Some((comm.peer(rank).ok()?, signature)));
        return Blocks { sent: sent.collect(), received };
    }
    for (verb, blocks) in [("sends blocks of", sent), ("receives blocks of", received)] {
        for (_, signature) in blocks {
            account.merge(Account::with_data(place, signature, verb), &String::new);
        }
    }
    Blocks::default()
}

impl Blocks {
    async fn compare(self, line: Line, (own, tag): (Rank, Tag), place: &Place) {
        let rank = me().0;
        for (peer, signature) in self.sent {
            line.send(peer, own, tag, &Note { sender: rank, place: place.clone(), signature });
        }
        for (from, signature) in self.received {
            let note: Note = line.receive(from, tag).await;
            if let Some(severity) = note.signature.clash(&signature) {
                let sent = (note.sender, &note.place, format!("sends rank {rank} {}", note.signature));
                let received = (rank, place, format!("receives {signature} from rank {}", note.sender));
                report(severity, &headline(severity, "a collective"), &[sent, received]);
            }
        }
    }
}

/// Compares the call at `place`, which is about to be made, with those of the other members of `comm`. A call that
/// makes an object, or finalizes, has no `collective`.
pub fn agree(comm: &Arc<Comm>, form: Form, collective: Option<&Collective>, place: &'static Place) {
    if comm.ties.spans_jobs() {
        return;
    }
    reap(4 + 2 * comm.partners());
    let number = comm.turns.0[form as usize].fetch_add(1, Relaxed);
    let tag = Tag(number & Tag::MAX.0);
    let mut account = collective.map_or_else(|| Account::new(place), |it| Account::of(comm, it, place));
    let blocks = collective.map(|it| blocks(comm, it, place, &mut account)).unwrap_or_default();

    let (tree, line) = (Tree::new(comm, Topic::Calls(form as u8), tag), Line::of(comm, Topic::Blocks(form as u8)));
    let (receipt, is_done) = (Receipt::new(Leftover::Collective, place), Arc::new(AtomicBool::new(false)));
    let (shared, done) = (comm.clone(), is_done.clone());
    let compare = async move {
        let kind = match form {
            Form::Blocking => "",
            Form::Nonblocking => "nonblocking ",
            Form::Persistent => "persistent ",
        };
        let turn = || format!("{kind}collective number {} on {}", u64::from(number) + 1, label(&shared));
        tree.fold(account, |ours, theirs| ours.merge(theirs, &turn)).await;
        tree.release().await;
        blocks.compare(line, (shared.rank(), tag), place).await;
        drop(receipt);
        done.store(true, Relaxed);
    };
    comm.lane.spawn(Task { affinity: Affinity::Program, ..Task::background(compare) });
    comm.lane.run_tasks();
    if form == Form::Blocking && !is_excused(place) {
        let began = Instant::now();
        wait_at(comm.lane, Site::Open("the other ranks of a checked collective"), || {
            (is_done.load(Relaxed) || began.elapsed() > HEAD_START).then_some(())
        });
        if !is_done.load(Relaxed) {
            excuse(place);
        }
    }
}
