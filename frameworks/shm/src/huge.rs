//! Moves buffers that carry much traffic onto huge pages, where the kernel copies them three times as fast.
//!
//! This is what the kernel does by itself when transparent huge pages are set to `always`. It changes no contents, and
//! no memory use either, since only ranges that are wholly resident are moved. A move costs about as much as the slow
//! copies of [`WORTH_IT`] bytes lose, so a range is moved once it has carried that much. Some machines take
//! ten times as long over it, so the time that moves take is also held to an allowance, which traffic tops up.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::sync::LazyLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

const HUGE: usize = 2 << 20;
const WORTH_IT: usize = 8 << 20;
/// A range may have been unmapped and mapped anew since, so it is looked at again after this much traffic.
const RECHECK: usize = 256 << 20;
/// The most ranges that are remembered: 128 GiB of buffers.
const RANGES: usize = 1 << 16;
const ALLOWANCE: Duration = Duration::from_millis(30);
/// About a quarter of the time that copying them takes.
const BYTES_PER_NANOSECOND_EARNED: usize = 128;
/// How long another rank's copy may keep pages from moving.
const PINNED_FOR: Duration = Duration::from_micros(500);
const MADV_COLLAPSE: libc::c_int = 25;

/// Whether the operator allows huge pages, and they have the size assumed here.
static AVAILABLE: LazyLock<bool> = LazyLock::new(|| {
    let setting =
        |name| std::fs::read_to_string(format!("/sys/kernel/mm/transparent_hugepage/{name}")).unwrap_or_default();
    !setting("enabled").contains("[never]") && setting("hpage_pmd_size").trim().parse() == Ok(HUGE)
});

struct Range {
    /// The traffic until the next attempt.
    countdown: usize,
    huge: bool,
}

#[derive(Default)]
pub(crate) struct HugePages {
    ranges: BTreeMap<usize, Range>,
    /// How much of the allowance is used up.
    spent: Duration,
}

impl HugePages {
    /// Counts one transfer of a buffer, as its length over `discount`. Returns whether at least half of it lies on huge pages.
    /// `moving` is raised meanwhile.
    pub fn note(&mut self, start: usize, len: usize, discount: usize, moving: &AtomicBool) -> bool {
        if self.ranges.len() > RANGES {
            self.ranges.clear();
        }
        self.spent =
            self.spent.saturating_sub(Duration::from_nanos((len / discount / BYTES_PER_NANOSECOND_EARNED) as u64));
        let (end, mut on_huge) = (start + len, 0);
        for base in (start - start % HUGE..end).step_by(HUGE) {
            let part = end.min(base + HUGE) - start.max(base);
            let range = self.ranges.entry(base).or_insert(Range { countdown: WORTH_IT, huge: false });
            range.countdown = range.countdown.saturating_sub(part / discount);
            if range.countdown == 0 && self.spent < ALLOWANCE {
                let start = Instant::now();
                moving.store(true, SeqCst);
                *range = Range { countdown: RECHECK, huge: collapse(base) };
                moving.store(false, SeqCst);
                self.spent += start.elapsed();
            }
            on_huge += if range.huge { part } else { 0 };
        }
        2 * on_huge >= len
    }
}

#[cold]
fn collapse(base: usize) -> bool {
    let base = std::ptr::without_provenance_mut(base);
    let mut resident = [1u8; HUGE / 4096];
    // SAFETY: `resident` has a byte for each page of the range.
    let is_mapped = *AVAILABLE && unsafe { libc::mincore(base, HUGE, resident.as_mut_ptr()) } == 0;
    if !is_mapped || resident.iter().any(|page| page & 1 == 0) {
        return false;
    }
    let start = Instant::now();
    // SAFETY: the call leaves the range's contents as they are.
    while unsafe { libc::madvise(base, HUGE, MADV_COLLAPSE) } != 0 {
        if std::io::Error::last_os_error().kind() != ErrorKind::WouldBlock || start.elapsed() > PINNED_FOR {
            return false;
        }
    }
    true
}

/// Waits a while for the owner of `moving`. A copy would pin its pages, and so make the move fail.
pub(crate) fn await_move(moving: &AtomicBool) {
    if moving.load(SeqCst) {
        let start = Instant::now();
        while moving.load(SeqCst) && start.elapsed() < ALLOWANCE {
            std::thread::yield_now();
        }
    }
}
