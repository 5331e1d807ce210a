//! A rank's part in finding deadlocks: it tells the launcher when it is stuck, and answers questions.
//!
//! All of it runs on threads that have slept in a wait for a while. A rank is stuck if nothing but another rank can
//! make it go on. Whatever moves in a rank rings its doorbell, and a doorbell that a sleeper has announced itself on
//! gives the same ticket until it rings. So one ticket for a long time proves that nothing has moved.

mod alone;
mod site;
mod threads;

use std::collections::BTreeMap;
use std::hash::BuildHasher;
use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::{Duration, Instant};

use rmpi_boot::hang::{Goal, Inquirer, Notice, Picture, Question, Wait};
use rmpi_shm::Ticket;
use rustc_hash::FxBuildHasher;
use rustix::time::{ClockId, clock_gettime};
pub use site::Dependence;
pub(crate) use site::{Site, label};

use crate::check::linger;
use crate::engine::{Engine, Lane, boot, helper_is_busy};
use crate::life::{self, ThreadLevel};
use crate::registry::DEADLOCK_DETECTION;
use crate::sync::lock;

/// A wait keeps a [`Vigil`] once its sleeps have grown to this.
pub(crate) const FIRST_LOOK: Duration = Duration::from_millis(50);
/// How long nothing must move before a rank calls itself stuck.
const QUIET: Duration = Duration::from_millis(900);
/// The longest sleep of a stuck rank, which sets the pace of the launcher's rounds.
const STUCK_SLEEP: Duration = Duration::from_millis(100);
/// A rank that is not stuck takes at most one part in so many of its time to find that out.
const THRIFT: u32 = 400;

static HOLDS: AtomicUsize = AtomicUsize::new(0);
static THREADED: AtomicBool = AtomicBool::new(false);
static WATCH: Mutex<Watch> =
    Mutex::new(Watch { sleepers: BTreeMap::new(), serial: 0, told: None, question: None, next_look: None });

/// While one exists, something outside the job's ranks may end a wait, so this rank is never stuck.
pub(crate) struct Hold(());

impl Hold {
    pub fn new() -> Self {
        HOLDS.fetch_add(1, SeqCst);
        Self(())
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        HOLDS.fetch_sub(1, SeqCst);
    }
}

/// Notes the level of a new user of the engine.
pub(crate) fn admit(level: ThreadLevel) {
    THREADED.fetch_or(level > ThreadLevel::Funneled, Relaxed);
}

/// Says that this rank has closed its last session without the others.
pub(crate) fn leave() {
    inquirer().notify(Notice::Left(balances().iter().sum()));
}

fn inquirer() -> &'static dyn Inquirer {
    boot().ok().and_then(|boot| boot.inquirer()).unwrap_or(&alone::Alone)
}

fn thread_time() -> Duration {
    clock_gettime(ClockId::ThreadCPUTime).try_into().unwrap_or_default()
}

fn is_transferring(lane: &Lane) -> bool {
    let mut pml = lane.lock();
    pml.is_transferring() || pml.btl().traffic.tokens != 0
}

fn balances() -> Vec<i64> {
    let mut sums = Vec::new();
    for lane in Lane::all() {
        let mut pml = lane.lock();
        let balances = &pml.btl().traffic.balances;
        sums.resize(sums.len().max(balances.len()), 0);
        sums.iter_mut().zip(balances).for_each(|(sum, balance)| *sum += balance);
    }
    sums
}

/// A thread's entry among the sleepers, for as long as the doorbell gives one ticket.
pub(crate) struct Vigil {
    serial: u64,
    ticket: Ticket,
}

impl Vigil {
    /// Precedes a sleep, after the caller has checked its condition. Returns how long the sleep may last.
    #[cold]
    pub fn keep(slot: &mut Option<Self>, ticket: Ticket, site: Site) -> Duration {
        let Ok(engine) = Engine::get() else { return Duration::MAX };
        slot.take_if(|vigil| vigil.ticket != ticket);
        let vigil = slot.get_or_insert_with(|| Self::new(ticket, site, engine));
        let mut watch = lock(&WATCH);
        watch.sleepers.entry(vigil.serial).and_modify(|sleeper| sleeper.checks += 1);
        watch.attend(inquirer(), engine, vigil);
        if watch.told.is_some() { STUCK_SLEEP } else { Duration::MAX }
    }

    fn new(ticket: Ticket, site: Site, engine: &Engine) -> Self {
        let (thread, wait) = (rustix::thread::gettid().as_raw_pid(), site.describe(engine.job()));
        let is_known = !matches!(site, Site::Open(_))
            && (wait.needs.is_some() || wait.goal == Goal::Finalize || crate::dynamic::all_have_gone());
        let mut watch = lock(&WATCH);
        watch.serial += 1;
        let serial = watch.serial;
        watch.sleepers.insert(serial, Sleeper { thread, ticket, since: Instant::now(), checks: 0, is_known, wait });
        Self { serial, ticket }
    }
}

impl Drop for Vigil {
    #[cold]
    #[inline(never)]
    fn drop(&mut self) {
        let mut watch = lock(&WATCH);
        watch.sleepers.remove(&self.serial);
        if watch.told.take().is_some() {
            inquirer().notify(Notice::Moving);
        }
    }
}

struct Sleeper {
    thread: i32,
    ticket: Ticket,
    since: Instant,
    /// The sleeps that it has begun since the last answer. Between two lies a whole check of its condition.
    checks: u64,
    /// Whether only the job's ranks can end the wait.
    is_known: bool,
    wait: Wait,
}

struct Watch {
    sleepers: BTreeMap<u64, Sleeper>,
    serial: u64,
    /// The [`Picture::stuck`] that the launcher believes.
    told: Option<u64>,
    question: Option<Question>,
    next_look: Option<Instant>,
}

impl Watch {
    fn attend(&mut self, inquirer: &dyn Inquirer, engine: &Engine, own: &Vigil) {
        self.question = self.question.take().or_else(|| inquirer.question());
        let now = Instant::now();
        let due = match (&self.question, self.told) {
            (None, None) => self.next_look.is_none_or(|at| at <= now) && self.is_quiet(own.ticket),
            (None, Some(_)) => false,
            (Some(_), None) => true,
            (Some(_), Some(_)) => self.sleepers.iter().all(|(&serial, it)| serial == own.serial || it.checks >= 2),
        };
        // The helper may hold tasks that no sleeper can see.
        if !due || helper_is_busy() {
            return;
        }
        let (before, balances) = (thread_time(), balances());
        let stuck = self.verdict(engine, own.ticket, &balances);
        self.next_look = Some(now + thread_time().saturating_sub(before) * THRIFT);
        if std::mem::replace(&mut self.told, stuck) != stuck {
            inquirer.notify(stuck.map_or(Notice::Moving, |_| Notice::Stuck(self.picture(&balances))));
        }
        if let Some(Question { round, about, ruling }) = self.question.take() {
            ruling.filter(|_| stuck.is_some()).into_iter().for_each(linger::obey);
            let with = |run: &Range<u32>| balances.iter().take(run.end as usize).skip(run.start as usize);
            let traffic = about.iter().flat_map(with).sum();
            inquirer.notify(Notice::Answer(round, Picture { traffic, ..self.picture(&balances) }));
            self.sleepers.values_mut().for_each(|sleeper| sleeper.checks = 0);
        }
    }

    fn is_quiet(&self, ticket: Ticket) -> bool {
        self.sleepers.values().all(|it| it.is_known && it.ticket == ticket && it.since.elapsed() >= QUIET)
    }

    /// If the rank is stuck, a digest of all that would show it to have moved.
    fn verdict(&self, engine: &Engine, ticket: Ticket, balances: &[i64]) -> Option<u64> {
        if !(HOLDS.load(SeqCst) == 0 && self.is_quiet(ticket) && engine.settings().get(&DEADLOCK_DETECTION)) {
            return None;
        }
        let waiting: Vec<_> = self.sleepers.values().map(|sleeper| sleeper.thread).collect();
        let others = threads::blocked(&waiting, THREADED.load(Relaxed) || !life::is_main_thread())?;
        let is_still =
            !Lane::all().any(is_transferring) && Lane::all().take(1).all(|lane| lane.doorbell.announce() == ticket);
        is_still.then(|| FxBuildHasher.hash_one((self.serial, others, balances)))
    }

    fn picture(&self, balances: &[i64]) -> Picture {
        let waits: Vec<_> = self.sleepers.values().map(|sleeper| sleeper.wait.clone()).collect();
        let (held, balance) = (site::held(&waits), balances.iter().sum());
        Picture { stuck: self.told, waits, held, balance, traffic: 0, lingers: linger::lingers() }
    }
}
