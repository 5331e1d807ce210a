//! Waiting for, and testing, many requests at once.
//!
//! Each function hands `done` the position and the completion of every request that it completes. An `Err` means that
//! a request is not valid; a failed operation is reported in its completion.

use rmpi_base::Result;

use super::{Completion, Phase, Request};
use crate::engine::Idle;

/// One element of a caller's array of requests, in the caller's own representation.
pub trait Slot {
    /// The request, or `None` for a null one.
    fn get(&self) -> Option<Request>;

    /// Makes it null.
    fn clear(&mut self);
}

impl Slot for Option<Request> {
    #[inline(always)]
    fn get(&self) -> Option<Request> {
        *self
    }

    #[inline(always)]
    fn clear(&mut self) {
        *self = None;
    }
}

/// Waits for the request in `slot`.
#[inline(always)]
fn finish(slot: &mut impl Slot) -> Result<Completion> {
    let mut request = slot.get();
    let completion = Request::wait(&mut request)?;
    if request.is_none() {
        slot.clear();
    }
    Ok(completion)
}

#[inline]
fn phase(slot: &impl Slot) -> Result<Phase> {
    slot.get().map_or(Ok(Phase::Inactive), Request::phase)
}

/// Completes all requests. Null and inactive ones give empty completions.
#[inline(always)]
pub fn wait_all(slots: &mut [impl Slot], mut done: impl FnMut(usize, Completion)) -> Result<()> {
    for (at, slot) in slots.iter_mut().enumerate() {
        done(at, finish(slot)?);
    }
    Ok(())
}

/// Like [`wait_all`] if no request is pending after a round of progress. Otherwise returns `false` and changes nothing.
pub fn test_all(slots: &mut [impl Slot], done: impl FnMut(usize, Completion)) -> Result<bool> {
    let mut polled = false;
    for request in slots.iter().filter_map(Slot::get) {
        if request.phase()? == Phase::Pending {
            if !std::mem::replace(&mut polled, true) {
                request.poll()?;
            }
            if request.phase()? == Phase::Pending {
                return Ok(false);
            }
        }
    }
    wait_all(slots, done).map(|()| true)
}

/// What one pass over the requests found.
enum Pass {
    NoneActive,
    Completed(usize),
    /// All active requests are pending; this is one of them.
    Pending(Request),
}

/// Completes up to `most` requests that have ended, without making progress.
fn harvest(slots: &mut [impl Slot], most: usize, done: &mut impl FnMut(usize, Completion)) -> Result<Pass> {
    let (mut completed, mut pending) = (0, None);
    for (at, slot) in slots.iter_mut().enumerate() {
        match phase(slot)? {
            Phase::Inactive => {}
            Phase::Pending => pending = pending.or(slot.get()),
            Phase::Complete => {
                done(at, finish(slot)?);
                completed += 1;
                if completed == most {
                    break;
                }
            }
        }
    }
    Ok(if completed > 0 { Pass::Completed(completed) } else { pending.map_or(Pass::NoneActive, Pass::Pending) })
}

fn test_up_to(slots: &mut [impl Slot], most: usize, mut done: impl FnMut(usize, Completion)) -> Result<Option<usize>> {
    if let Some(request) = slots.iter().find_map(Slot::get) {
        request.poll()?;
    }
    Ok(match harvest(slots, most, &mut done)? {
        Pass::NoneActive => None,
        Pass::Completed(count) => Some(count),
        Pass::Pending(_) => Some(0),
    })
}

fn wait_up_to(slots: &mut [impl Slot], most: usize, mut done: impl FnMut(usize, Completion)) -> Result<Option<usize>> {
    let mut idle = None;
    loop {
        let lane = match harvest(slots, most, &mut done)? {
            Pass::NoneActive => return Ok(None),
            Pass::Completed(count) => return Ok(Some(count)),
            Pass::Pending(request) => request.lane()?,
        };
        let (idle, moved) = idle.get_or_insert_with(|| (Idle::new(lane), true));
        idle.step(*moved);
        *moved = lane.poll();
    }
}

/// Waits until one request has ended, and completes it. Returns `false` if none is active.
pub fn wait_any(slots: &mut [impl Slot], done: impl FnMut(usize, Completion)) -> Result<bool> {
    wait_up_to(slots, 1, done).map(|count| count.is_some())
}

/// Completes one request if any has ended. Returns whether it did, or `None` if none is active.
pub fn test_any(slots: &mut [impl Slot], done: impl FnMut(usize, Completion)) -> Result<Option<bool>> {
    test_up_to(slots, 1, done).map(|count| count.map(|count| count > 0))
}

/// Waits until a request has ended, and completes all that have. Returns how many, or `None` if none is active.
pub fn wait_some(slots: &mut [impl Slot], done: impl FnMut(usize, Completion)) -> Result<Option<usize>> {
    wait_up_to(slots, usize::MAX, done)
}

/// Completes all requests that have ended. Returns how many, or `None` if none is active.
pub fn test_some(slots: &mut [impl Slot], done: impl FnMut(usize, Completion)) -> Result<Option<usize>> {
    test_up_to(slots, usize::MAX, done)
}
