//! Waits for what other ranks post.

use std::future::poll_fn;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::task::Poll;
use std::time::{Duration, Instant};

use super::{Area, MARKS, Step};

/// How often a blocking call looks at a flag before it lets the progress engine run.
const SPINS: usize = 2048;
/// About as long as a few ranks need to take their turns on another core.
const LINGER: Duration = Duration::from_micros(10);

/// How a rank waits for others before it lets the progress engine run.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Waiting {
    /// It does not.
    Polite,
    /// It spins briefly.
    Spinning,
    /// On a crowded node, it spins briefly if none of them needs its core.
    Sharing,
}

impl Area {
    /// Waits until `rank` has posted.
    #[inline(always)]
    pub async fn posted(&mut self, step: Step, rank: usize) {
        self.disagreement |= self.flag(step, rank).await != step.mark();
    }

    #[inline(always)]
    pub(super) fn flag(&self, step: Step, rank: usize) -> impl Future<Output = u64> + use<> {
        let (flag, mut spins) = (self.word(step.flag_of(rank)).as_ptr().expose_provenance(), self.spins());
        poll_fn(move |_| {
            // SAFETY: the future is awaited while the area is borrowed.
            let flag = unsafe { AtomicU64::from_ptr(std::ptr::with_exposed_provenance_mut(flag)) };
            loop {
                let mark = flag.load(Acquire);
                if mark >= step.number * MARKS {
                    return Poll::Ready(mark);
                }
                let Some(left) = spins.checked_sub(1) else { return Poll::Pending };
                spins = left;
            }
        })
    }

    /// Waits until all other ranks have posted.
    #[inline]
    pub fn all_posted(&mut self, step: Step) -> impl Future<Output = ()> {
        self.posted_by(step, |area| &area.other_ranks)
    }

    /// Waits until all of `ranks` have posted. Their flags are read side by side, so that the lines travel together.
    #[inline]
    pub fn posted_by(&mut self, step: Step, ranks: impl Fn(&Self) -> &[usize]) -> impl Future<Output = ()> {
        let (mut spins, mut lingers) = (self.spins(), self.waiting == Waiting::Sharing);
        poll_fn(move |_| {
            loop {
                let marks = ranks(self).iter().map(|&rank| self.word(step.flag_of(rank)).load(Acquire));
                let (least, differ) = marks
                    .fold((u64::MAX, false), |(least, differ), mark| (least.min(mark), differ | (mark != step.mark())));
                if least >= step.number * MARKS {
                    self.disagreement |= differ;
                    return Poll::Ready(());
                }
                match spins.checked_sub(1) {
                    Some(left) => spins = left,
                    None if lingers && self.are_elsewhere(step, ranks(self)) => {
                        lingers = false;
                        self.linger(step, ranks(self));
                    }
                    None => return Poll::Pending,
                }
            }
        })
    }

    /// Waits until one of `ranks` has posted, and gives its position there.
    #[inline]
    pub fn any_posted(&mut self, step: Step, ranks: &[usize]) -> impl Future<Output = usize> {
        let mut spins = self.spins();
        poll_fn(move |_| {
            loop {
                // From the back, which is where the list shrinks. The next lines travel while one parcel is read.
                let flags = ranks.iter().map(|&rank| self.word(step.flag_of(rank)));
                flags.clone().rev().skip(1).take(8).for_each(|flag| rmpi_shm::copy::prefetch(flag.as_ptr().cast()));
                let mut marks = flags.map(|flag| flag.load(Acquire)).enumerate();
                if let Some((at, mark)) = marks.rfind(|&(_, mark)| mark >= step.number * MARKS) {
                    self.disagreement |= mark != step.mark();
                    return Poll::Ready(at);
                }
                let Some(left) = spins.checked_sub(ranks.len()) else { return Poll::Pending };
                spins = left;
            }
        })
    }

    #[inline(always)]
    fn spins(&self) -> usize {
        if self.waiting == Waiting::Spinning { SPINS } else { 0 }
    }

    pub(super) fn is_missing(&self, step: Step, rank: usize) -> bool {
        self.word(step.flag_of(rank)).load(Relaxed) < step.number * MARKS
    }

    /// Whether those of `ranks` that have yet to post last waited on other CPUs. Giving up the core would then only pass
    /// it among ranks that wait too.
    #[inline(never)]
    fn are_elsewhere(&self, step: Step, ranks: &[usize]) -> bool {
        let here = self.desks[self.me].note_cpu();
        ranks.iter().all(|&rank| self.desks[rank].cpu().is_some_and(|cpu| cpu != here) || !self.is_missing(step, rank))
    }

    #[inline(never)]
    fn linger(&self, step: Step, ranks: &[usize]) {
        let start = Instant::now();
        while ranks.iter().any(|&rank| self.is_missing(step, rank)) && start.elapsed() < LINGER {}
    }
}
