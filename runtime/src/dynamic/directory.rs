//! The processes of other jobs that this one knows, and what their deaths mean to it.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::{Arc, LazyLock, Mutex};
use std::time::Duration;

use bytemuck::{Pod, Zeroable};
use rmpi_base::{Peer, Result, bail};
use rmpi_boot::Job;
use rmpi_btl_socket::{Address, Sockets, await_end, watch};
use rmpi_pml_ob1::Config;

use super::{DOOR, digest, door, in_background, spawn, wake};
use crate::engine::{Engine, boot};
use crate::group::Group;
use crate::life;
use crate::sync::lock;

/// Lets a process finish a disconnection whose other side has already died.
const GRACE: Duration = Duration::from_secs(1);
/// Lets the launcher of a spawned job end it and report the cause, which is better than what a watcher knows.
const SPAWNED_GRACE: Duration = Duration::from_secs(5);

/// What a process tells those of other jobs about itself. A size of 0 says that it cannot take part.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Card {
    job: u64,
    /// How many bytes it may be sent ahead of its receives.
    credit: u64,
    rank: u32,
    size: u32,
    node: u32,
    is_spawned: u32,
    pub address: Address,
}

/// Another job. Each communicator that has members in it holds a reference.
#[derive(Default)]
struct Partner {
    is_watched: AtomicBool,
    /// Whether the member that was watched has finalized or died.
    is_ending: AtomicBool,
}

struct Directory {
    /// By peer, less the size of this job.
    cards: Vec<Card>,
    partners: BTreeMap<u64, Arc<Partner>>,
    /// The peers that [`have_gone`] has asked about since they were last introduced, and whether they have.
    farewells: BTreeMap<Peer, Arc<AtomicBool>>,
}

static DIRECTORY: Mutex<Directory> =
    Mutex::new(Directory { cards: Vec::new(), partners: BTreeMap::new(), farewells: BTreeMap::new() });
static HAS_CARDS: AtomicBool = AtomicBool::new(false);

fn job() -> &'static Job {
    boot().expect("peers exist only once the job has started").job()
}

/// The number of this job among all. Its low bits are clear, so that contexts take the same lanes in every run.
pub(super) fn job_id() -> u64 {
    static ID: LazyLock<u64> = LazyLock::new(|| digest(("job", job().secret)) << 2);
    *ID
}

/// Whether this process has known a process of another job.
pub(crate) fn has_met_others() -> bool {
    HAS_CARDS.load(Acquire)
}

/// The card of `peer`, unless it is a rank of this job.
fn card_of(peer: Peer) -> Option<Card> {
    peer.index().checked_sub(job().size()).map(|position| lock(&DIRECTORY).cards[position])
}

/// A number for `peer` that is the same in every process.
pub(crate) fn global_number(peer: Peer) -> u64 {
    card_of(peer).map_or_else(|| job_id().wrapping_add(peer.0.into()), |card| card.number())
}

/// What is equal for the processes that share memory: their job, and their node in it.
pub(crate) fn node_of(peer: Peer) -> (u64, u32) {
    card_of(peer).map_or_else(|| (job_id(), job().node_of[peer.index()]), |card| (card.job, card.node))
}

/// What makes a rank of this job differ from any rank of the other jobs of `members`, once they add theirs.
pub(crate) fn color_offset(members: impl Iterator<Item = Peer>) -> u32 {
    let sizes: BTreeMap<_, _> = members.filter_map(card_of).map(|card| (card.job, card.size)).collect();
    sizes.range(..job_id()).map(|(_, size)| size).sum()
}

impl Card {
    pub fn own(network: bool) -> Result<Self> {
        let (engine, job) = (Engine::get()?, job());
        Ok(Self {
            job: job_id(),
            credit: Config::new(engine.settings(), job.size()).credit as u64,
            rank: job.me.0,
            size: job.size() as u32,
            node: job.node_of[job.me.index()],
            is_spawned: spawn::is_spawned().into(),
            address: door(network)?.address(),
        })
    }

    pub fn is_valid(&self) -> bool {
        self.rank < self.size
    }

    fn number(&self) -> u64 {
        self.job.wrapping_add(self.rank.into())
    }
}

/// The group of the processes with these cards, which can be sent to from now on.
pub(super) fn introduce(cards: &[Card]) -> Result<Group> {
    let (door, size) = (door(false)?, job().size());
    let (mut directory, mut pml) = (lock(&DIRECTORY), Engine::get()?.lane(0).lock());
    let mut peer_of = |card: &Card| {
        if card.job == job_id() {
            if card.rank as usize >= size {
                bail!(Intern, "the other side names rank {} of this job, which has {size}", card.rank);
            }
            return Ok(Peer(card.rank));
        }
        let transports = pml.btl();
        let sockets = match &mut transports.sockets {
            Some(sockets) => sockets,
            none => none.insert(Box::new(Sockets::new(door, Peer(size as u32))?)),
        };
        transports.uses_kernel = true;
        let peer = sockets.introduce(card.number(), card.address)?;
        directory.farewells.remove(&peer);
        if peer.index() == size + directory.cards.len() {
            directory.cards.push(*card);
            directory.partners.entry(card.job).or_default();
            pml.set_credit(peer, card.credit as usize);
            HAS_CARDS.store(true, Release);
        }
        Ok(peer)
    };
    cards.iter().map(&mut peer_of).collect()
}

/// Watches one process of each other job among `cards`. A job ends as a whole, so that tells of any failure in it.
pub(super) fn watch_jobs(cards: &[Card]) -> Result<()> {
    let mut jobs = BTreeMap::<_, Vec<_>>::new();
    cards.iter().filter(|card| card.job != job_id()).for_each(|card| jobs.entry(card.job).or_default().push(card));
    for (id, members) in jobs {
        if lock(&DIRECTORY).partners[&id].is_watched.swap(true, Acquire) {
            continue;
        }
        lock(&DIRECTORY).partners[&id].is_ending.store(false, Release);
        let card = *members[job().me.index() % members.len()];
        let line = watch(door(false)?, &card.address);
        in_background("rmpi-watcher", move || {
            let outcome = match line {
                Ok(line) => line.wait().map_err(|cause| format!("has ended without MPI_Finalize: {cause}")),
                Err(cause) => Err(format!("cannot be reached: {cause}; see dpm_if_include")),
            };
            lock(&DIRECTORY).partners[&id].is_ending.store(true, Release);
            lock(&DIRECTORY).partners[&id].is_watched.store(false, Release);
            wake();
            let Err(what) = outcome else { return };
            std::thread::sleep(if card.is_spawned == 0 { GRACE } else { SPAWNED_GRACE });
            if life::is_active() && Arc::strong_count(&lock(&DIRECTORY).partners[&id]) > 1 {
                life::abort(1, &format!("rank {} of a connected job {what}", card.rank));
            }
        })?;
    }
    Ok(())
}

/// Whether all these processes of other jobs have finalized or died, and all that they sent has reached this host.
///
/// One member of a job may leave long before another has delivered its messages. So once their jobs are ending, each is
/// watched in turn, and the doorbell rings when all have gone.
pub(crate) fn have_gone(peers: &[Peer]) -> bool {
    let Some(door) = *lock(&DOOR) else { return false };
    let Directory { cards, partners, farewells } = &mut *lock(&DIRECTORY);
    let card = |peer: &Peer| cards[peer.index() - job().size()];
    if !peers.iter().all(|peer| partners[&card(peer).job].is_ending.load(Acquire)) {
        return false;
    }
    let mut unasked = Vec::new();
    for peer in peers {
        if let Entry::Vacant(entry) = farewells.entry(*peer) {
            unasked.push((card(peer).address, entry.insert(Arc::default()).clone()));
        }
    }
    if !unasked.is_empty() {
        // Without a thread, the wait is merely not judged.
        _ = in_background("rmpi-watcher", move || {
            unasked.iter().for_each(|(address, has_gone)| has_gone.store(await_end(door, address), Release));
            wake();
        });
    }
    peers.iter().all(|peer| farewells[peer].load(Acquire))
}

/// Whether no process of another job is left that could send to this one.
pub(crate) fn all_have_gone() -> bool {
    let (size, known) = (job().size() as u32, lock(&DIRECTORY).cards.len() as u32);
    known == 0 || have_gone(&Vec::from_iter((size..size + known).map(Peer)))
}

/// The other jobs that a communicator has members in. While it exists, their failure is this job's too.
#[derive(Default)]
pub(crate) struct Ties(Box<[Arc<Partner>]>);

impl Ties {
    pub fn new(members: impl Iterator<Item = Peer>) -> Self {
        if !has_met_others() {
            return Self::default();
        }
        let jobs: std::collections::BTreeSet<_> = members.filter_map(card_of).map(|card| card.job).collect();
        let directory = lock(&DIRECTORY);
        Self(jobs.iter().map(|job| directory.partners[job].clone()).collect())
    }

    /// Whether the members belong to several jobs.
    pub fn spans_jobs(&self) -> bool {
        !self.0.is_empty()
    }
}
