//! Waiting for, and testing, many requests at once.
//!
//! Each function hands `done` the position and the completion of every request that it completes. An `Err` means that
//! a request is not valid; a failed operation is reported in its completion.

use rmpi_base::Result;
use rmpi_pml_ob1::RequestId;

use super::{Completion, Phase, Request};
use crate::engine::{Idle, Lane};
use crate::hang::Site;

/// One element of a caller's array of requests, in the caller's own representation.
pub trait Slot {
    /// The request, or `None` for a null one.
    fn get(&self) -> Option<Request>;

    /// Whether it is null, for a representation in which that is quicker to tell.
    #[inline(always)]
    fn is_null(&self) -> bool {
        self.get().is_none()
    }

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
fn finish(slot: &mut impl Slot, last: bool) -> Result<Completion> {
    let mut request = slot.get();
    let completion = Request::wait_among(&mut request, last, "MPI_Waitall")?;
    if request.is_none() {
        slot.clear();
    }
    Ok(completion)
}

/// Completes all requests. Null and inactive ones give empty completions. `done` must not call MPI.
#[inline(always)]
pub fn wait_all(slots: &mut [impl Slot], mut done: impl FnMut(usize, Completion)) -> Result<()> {
    // Sends that completed at once often come last.
    let last =
        slots.iter().rposition(|slot| slot.get().is_some_and(|request| request.id() >= crate::handle::PREDEFINED));
    let mut at = 0;
    while let Some(slot) = slots.get_mut(at) {
        let request = slot.get();
        done(at, finish(slot, Some(at) == last)?);
        at += 1;
        if let Some((lane, _)) = request.and_then(Request::transfer) {
            at = take_run(lane, slots, at, &mut done);
        } else if request.is_some_and(|request| request.holding_lane().is_some()) {
            // One flush has served all of these.
            while let Some(slot) = slots.get_mut(at).filter(|slot| slot.get() == request) {
                slot.clear();
                done(at, Completion::default());
                at += 1;
            }
        }
    }
    Ok(())
}

/// Completes the sends and receives of `lane` that have ended, from `at` up to the first other request, under one lock.
#[inline(always)]
fn take_run(lane: &Lane, slots: &mut [impl Slot], mut at: usize, done: &mut impl FnMut(usize, Completion)) -> usize {
    let mut pml = lane.lock();
    while let Some(slot) = slots.get_mut(at)
        && let Some(id) = slot.get().and_then(|request| request.id_in(lane))
        && let Some(owner) = pml.owner(id)
        && let Some(outcome) = pml.take(id)
    {
        slot.clear();
        done(at, Completion::of_transfer(outcome, owner));
        at += 1;
    }
    at
}

/// Whether no request is pending, after a round of progress if one is.
fn none_pending(slots: &[impl Slot]) -> Result<bool> {
    let mut polled = false;
    for request in slots.iter().filter_map(current) {
        if request.phase()? == Phase::Pending {
            if !std::mem::replace(&mut polled, true) {
                request.poll()?;
            }
            if request.phase()? == Phase::Pending {
                return Ok(false);
            }
        }
    }
    Ok(true)
}

/// Like [`wait_all`] if no request is pending after a round of progress. Otherwise returns `false` and changes nothing.
pub fn test_all(slots: &mut [impl Slot], done: impl FnMut(usize, Completion)) -> Result<bool> {
    if none_pending(slots)? { wait_all(slots, done).map(|()| true) } else { Ok(false) }
}

/// Like [`test_all`], but the requests stay as they are.
pub fn peek_all(slots: &[impl Slot], mut done: impl FnMut(usize, Completion)) -> Result<bool> {
    let ended = none_pending(slots)?;
    if ended {
        slots.iter().enumerate().try_for_each(|(at, slot)| look(slot).map(|completion| done(at, completion)))?;
    }
    Ok(ended)
}

/// How the request in `slot` has ended.
fn look(slot: &impl Slot) -> Result<Completion> {
    Ok(slot.get().map_or(Ok(None), Request::peek)?.unwrap_or_default())
}

/// One pass over an array of requests. It makes no progress.
#[derive(Default)]
struct Pass {
    at: usize,
    found: usize,
    /// One of the requests that were pending.
    pending: Option<Request>,
}

impl Pass {
    /// The position of the next request that has ended.
    #[inline]
    fn next(&mut self, slots: &[impl Slot]) -> Result<Option<usize>> {
        while let Some((skipped, request)) = first_request(&slots[self.at..]) {
            self.at += skipped + 1;
            match request.phase()? {
                Phase::Inactive => {}
                Phase::Pending => {
                    self.pending = self.pending.or(Some(request));
                    if let Some((lane, _)) = request.transfer() {
                        self.at += pending_run(lane, &slots[self.at..]);
                    }
                }
                Phase::Complete => {
                    self.found += 1;
                    return Ok(Some(self.at - 1));
                }
            }
        }
        Ok(None)
    }

    /// How many requests had ended, or `None` if none was active.
    fn count(&self) -> Option<usize> {
        (self.found > 0 || self.pending.is_some()).then_some(self.found)
    }
}

/// The request to watch for `slot`, unless it is known to be null or inactive.
#[inline(always)]
fn current(slot: &impl Slot) -> Option<Request> {
    slot.get()?.current()
}

/// The first request to watch, and its position.
#[inline(always)]
fn first_request(slots: &[impl Slot]) -> Option<(usize, Request)> {
    // A whole group is tested without a branch, which vectorises.
    let groups = slots.as_chunks::<16>().0.iter();
    let null = groups.take_while(|group| group.iter().fold(true, |null, slot| null & slot.is_null())).count();
    (16 * null..slots.len()).find_map(|at| Some((at, current(&slots[at])?)))
}

/// How many of the first `slots` hold nothing to watch, or a pending send or receive of `lane`. It takes the lock once.
#[inline]
fn pending_run(lane: &Lane, slots: &[impl Slot]) -> usize {
    let (first, pml) = (Request::of_transfer(lane, RequestId(0)).id(), lane.lock());
    // The ids of all other requests fall outside the pml's range.
    let is_pending = |request: Request| pml.is_pending(RequestId(request.id().wrapping_sub(first)));
    slots.iter().take_while(|slot| current(*slot).is_none_or(is_pending)).count()
}

/// Completes up to `most` requests that have ended, without making progress.
fn harvest(slots: &mut [impl Slot], most: usize, done: &mut impl FnMut(usize, Completion)) -> Result<Pass> {
    let mut pass = Pass::default();
    while pass.found < most
        && let Some(at) = pass.next(slots)?
    {
        done(at, finish(&mut slots[at], true)?);
    }
    Ok(pass)
}

#[inline]
fn test_up_to(slots: &mut [impl Slot], most: usize, mut done: impl FnMut(usize, Completion)) -> Result<Option<usize>> {
    let Some((first, request)) = first_request(slots) else { return Ok(None) };
    request.poll()?;
    // Most tests find nothing.
    let pending = request.transfer().map_or(0, |(lane, _)| pending_run(lane, &slots[first..]));
    let rest = first + pending;
    if rest == slots.len() {
        return Ok(Some(0));
    }
    let count = harvest(&mut slots[rest..], most, &mut |at, completion| done(rest + at, completion))?.count();
    Ok(count.or((pending > 0).then_some(0)))
}

fn peek_up_to(slots: &[impl Slot], most: usize, mut done: impl FnMut(usize, Completion)) -> Result<Option<usize>> {
    let Some((at, request)) = first_request(slots) else { return Ok(None) };
    request.poll()?;
    let mut pass = Pass { at, ..Pass::default() };
    while pass.found < most
        && let Some(at) = pass.next(slots)?
    {
        done(at, look(&slots[at])?);
    }
    Ok(pass.count())
}

fn wait_up_to(slots: &mut [impl Slot], most: usize, mut done: impl FnMut(usize, Completion)) -> Result<Option<usize>> {
    let mut idle = None;
    loop {
        let lane = match harvest(slots, most, &mut done)? {
            Pass { found: 0, pending: Some(request), .. } => request.lane()?,
            pass => return Ok(pass.count()),
        };
        let (idle, moved) = idle.get_or_insert_with(|| (Idle::new(lane), true));
        let list = || slots.iter().filter_map(current).filter(|it| it.phase() != Ok(Phase::Inactive)).collect();
        idle.step(*moved, || Site::Requests(if most == 1 { "MPI_Waitany" } else { "MPI_Waitsome" }, &list));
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

/// Like [`test_any`], but the request stays as it is.
pub fn peek_any(slots: &[impl Slot], done: impl FnMut(usize, Completion)) -> Result<Option<bool>> {
    peek_up_to(slots, 1, done).map(|count| count.map(|count| count > 0))
}

/// Like [`test_some`], but the requests stay as they are.
pub fn peek_some(slots: &[impl Slot], done: impl FnMut(usize, Completion)) -> Result<Option<usize>> {
    peek_up_to(slots, usize::MAX, done)
}
