//! What a thread does between polls that find nothing: it spins, then yields its core, then sleeps.

use std::ops::Range;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use rmpi_btl::{Btl, Wake};
use rmpi_shm::Ticket;

use super::lane::{Lane, Onlooker, or_abort};
use super::{Engine, helper};
use crate::hang::{FIRST_LOOK, Site, Vigil};

/// Empty polls before the clock is first read.
const QUICK_POLLS: u32 = 256;
const SPIN_FOR: Duration = Duration::from_micros(30);
const YIELD_FOR: Duration = Duration::from_millis(1);
/// A yield that takes this long gave the core to a process that keeps it. Sleepers get theirs back sooner.
const SLOW_YIELD: Duration = Duration::from_micros(900);
/// The most waits that then sleep without yielding first.
const MOST_YIELDLESS: u32 = 512;
/// The suspicion that is worth one such wait.
const SUSPICION_PER_WAIT: u32 = 32;
/// Long enough for another core's stores to land: see [`rmpi_shm::Doorbell`].
const GRACE: Duration = Duration::from_micros(2);
pub(super) const FIRST_SLEEP: Duration = Duration::from_micros(500);
pub(super) const LONGEST_SLEEP: Duration = Duration::from_millis(250);
pub(super) const LONGEST_BLIND_SLEEP: Duration = Duration::from_millis(4);

/// The yields between two looks for an emptier CPU.
const SPREAD_INTERVALS: Range<u32> = 32..1 << 16;

static YIELDS: AtomicU32 = AtomicU32::new(0);
static SPREAD_EVERY: AtomicU32 = AtomicU32::new(SPREAD_INTERVALS.start);
static YIELDLESS: AtomicU32 = AtomicU32::new(0);
static SUSPICION: AtomicU32 = AtomicU32::new(0);

/// One slow yield may be due to a rank that computes, and sleeping costs ten times as much as yielding. So slow yields
/// double the number of waits that sleep at once, and some twenty quick ones halve it.
fn judge_yield(time: Duration) {
    let suspicion = SUSPICION.load(Relaxed);
    if time > SLOW_YIELD {
        let suspicion = (2 * suspicion + SUSPICION_PER_WAIT / 2).min(MOST_YIELDLESS * SUSPICION_PER_WAIT);
        SUSPICION.store(suspicion, Relaxed);
        YIELDLESS.store(suspicion / SUSPICION_PER_WAIT, Relaxed);
    } else if suspicion >= SUSPICION_PER_WAIT {
        SUSPICION.store(suspicion - suspicion / SUSPICION_PER_WAIT, Relaxed);
    }
}

/// Yields the core. Now and then, a rank of a crowded node also looks for an emptier one, and ever more seldom while its
/// moves do not last.
fn give_way() {
    std::thread::yield_now();
    let Some(node) = Engine::get().ok().map(Engine::node).filter(|node| node.job().crowded()) else { return };
    node.desk(node.index()).note_cpu();
    let (yields, interval) = (YIELDS.load(Relaxed) + 1, SPREAD_EVERY.load(Relaxed));
    YIELDS.store(if yields < interval { yields } else { 0 }, Relaxed);
    if yields >= interval {
        let next = if node.even_out() { 2 * interval } else { interval - interval / 8 };
        SPREAD_EVERY.store(next.clamp(SPREAD_INTERVALS.start, SPREAD_INTERVALS.end), Relaxed);
    }
}

/// One wait's progress towards sleep. The caller checks its condition between any two steps.
pub(crate) struct Idle {
    lane: &'static Lane,
    polls: u32,
    rest: Option<Rest>,
}

struct Rest {
    since: Instant,
    yields: bool,
    announced: Option<(Ticket, Instant)>,
    sleep: Duration,
    onlooker: Onlooker,
    vigil: Option<Vigil>,
}

impl Idle {
    /// For a thread that polls `lane` itself. The other lanes are polled from here if nobody else does.
    #[inline(always)]
    pub fn new(lane: &'static Lane) -> Self {
        Self { lane, polls: 0, rest: None }
    }

    /// Whether the next poll is one of the first quick ones.
    #[inline(always)]
    pub fn is_patient(&self) -> bool {
        self.polls < QUICK_POLLS && !self.lane.polite
    }

    /// Follows a poll, which found something if `moved`. `site` is for reports of a hang.
    #[inline(always)]
    pub fn step<'a>(&mut self, moved: bool, site: impl FnOnce() -> Site<'a>) {
        if moved {
            (self.polls, self.rest) = (0, None);
        } else if self.is_patient() {
            self.polls += 1;
        } else {
            self.rest(site());
        }
    }

    #[inline(never)]
    fn rest(&mut self, site: Site) {
        let (lane, now) = (self.lane, Instant::now());
        let rest = self.rest.get_or_insert_with(|| Rest {
            since: now,
            yields: YIELDLESS.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(1)).is_err(),
            announced: None,
            sleep: FIRST_SLEEP,
            onlooker: Onlooker::default(),
            vigil: None,
        });
        let waited = now - rest.since;
        if poll_neglected(lane, &mut rest.onlooker) {
            rest.since = now;
        } else if waited < SPIN_FOR && !lane.polite {
            std::hint::spin_loop();
        } else if waited < YIELD_FOR && rest.yields {
            give_way();
            judge_yield(now.elapsed());
        } else {
            let (ticket, announced) = *rest.announced.get_or_insert_with(|| (lane.doorbell.announce(), now));
            if now - announced >= GRACE {
                rest.announced = None;
                if sleep(lane, ticket, rest, site) {
                    (rest.since, rest.sleep, rest.vigil) = (Instant::now(), FIRST_SLEEP, None);
                }
            }
        }
    }
}

/// Polls the lanes other than `own` that nobody attends to. Returns whether anything moved.
fn poll_neglected(own: &Lane, onlooker: &mut Onlooker) -> bool {
    let others = Lane::all().filter(|lane| lane.index != own.index);
    others.fold(false, |moved, lane| moved | onlooker.visit(lane, || lane.poll()).unwrap_or(false))
}

/// Returns whether there may be work now.
fn sleep(own: &Lane, ticket: Ticket, rest: &mut Rest, site: Site) -> bool {
    let (mut limit, mut descriptors) = (rest.sleep, Vec::new());
    for lane in Lane::all() {
        let prepare = || or_abort(lane.lock().btl().prepare_sleep());
        match if lane.index == own.index { Some(prepare()) } else { rest.onlooker.visit(lane, prepare) } {
            Some(Wake::Now) => return true,
            Some(Wake::Doorbell) => {}
            Some(Wake::Readable(descriptor)) => descriptors.push(descriptor),
            Some(Wake::Timer) | None => limit = limit.min(LONGEST_BLIND_SLEEP),
        }
    }
    if rest.sleep >= FIRST_LOOK {
        limit = limit.min(Vigil::keep(&mut rest.vigil, ticket, site));
    }
    rest.sleep = (2 * rest.sleep).min(LONGEST_SLEEP);
    helper::while_asleep(descriptors, || own.doorbell.sleep(ticket, limit))
}

/// Polls until `ready` gives a value. Whoever makes it do so from outside the lanes rings the doorbell.
#[inline(always)]
pub(crate) fn wait_at<R>(lane: &'static Lane, site: Site, mut ready: impl FnMut() -> Option<R>) -> R {
    let (mut idle, mut moved) = (Idle::new(lane), true);
    loop {
        if let Some(result) = ready() {
            return result;
        }
        idle.step(moved, || site);
        moved = lane.poll_as(idle.is_patient());
    }
}

/// One round of progress for a call that must not block, such as a test or a probe.
#[inline]
pub(crate) fn poll_once(lane: &'static Lane) {
    if !lane.poll() && (lane.polite || Lane::at(1).is_some()) {
        give_turns(lane);
    }
}

#[inline(never)]
fn give_turns(lane: &'static Lane) {
    /// Fruitless calls between two turns for the other lanes and the other processes.
    const PATIENCE: u32 = 64;
    thread_local!(static FRUITLESS: std::cell::RefCell<(u32, Onlooker)> = std::cell::RefCell::default());

    // Tasks may call back into this function, so the cell is not borrowed while they run.
    let (calls, mut onlooker) = FRUITLESS.take();
    if calls.is_multiple_of(PATIENCE) {
        poll_neglected(lane, &mut onlooker);
    }
    if lane.polite && calls % 8 == 7 {
        give_way();
    }
    FRUITLESS.set((calls.wrapping_add(1), onlooker));
}
