//! The request that the program gets in place of the real one, so that its completion is seen.

use std::sync::{Arc, Mutex};

use rmpi_base::Result;

use super::leftovers::{Leftover, Receipt};
use super::{Flight, Footprint, Place};
use crate::comm::Comm;
use crate::handle::Handle;
use crate::request::{Completion, Operation, Phase, Request};
use crate::sync::lock;

struct Held {
    inner: Request,
    lane: usize,
    place: &'static Place,
    footprint: Footprint,
    /// While it is active. The flight ends early if the program looks and sees it complete.
    round: Mutex<Option<(Receipt, Option<Flight>)>>,
    persistent: Option<Receipt>,
}

/// A request that stands for `inner`, which the call at `place` has made, and which uses `footprint`.
pub fn hold(inner: Request, place: &'static Place, footprint: Footprint) -> Result<Request> {
    let flight = (inner.phase()? != Phase::Inactive).then(|| footprint.launch(place));
    hold_launched(inner, place, footprint, flight)
}

/// Like [`hold`]. A request without a `flight` is persistent.
pub(super) fn hold_launched(
    inner: Request,
    place: &'static Place,
    footprint: Footprint,
    flight: Option<Flight>,
) -> Result<Request> {
    let persistent = flight.is_none().then(|| Receipt::new(Leftover::handle("persistent request"), place));
    let round = Mutex::new(flight.map(|flight| (Receipt::new(Leftover::Request, place), Some(flight))));
    Request::new(Arc::new(Held { inner, lane: inner.lane()?.index as usize, place, footprint, round, persistent }))
}

impl Held {
    fn land(&self) {
        let flight = lock(&self.round).as_mut().and_then(|(_, flight)| flight.take());
        flight.into_iter().for_each(Flight::land);
    }
}

impl Operation for Held {
    fn comm(&self) -> Option<Handle<Comm>> {
        self.inner.comm()
    }

    fn lane(&self) -> usize {
        self.lane
    }

    fn inner(&self) -> Option<Request> {
        Some(self.inner)
    }

    fn phase(&self) -> Phase {
        self.inner.phase().unwrap_or(Phase::Complete)
    }

    fn peek(&self) -> Completion {
        self.land();
        Completion::of_part(self.inner.peek(), None)
    }

    fn take(&self) -> Completion {
        let completion = Completion::of_part(Request::take(&mut Some(self.inner)), None);
        self.land();
        *lock(&self.round) = None;
        completion
    }

    fn is_persistent(&self) -> bool {
        self.persistent.is_some()
    }

    fn start(&self) -> Result<()> {
        let flight = self.footprint.launch(self.place);
        self.inner.start()?;
        *lock(&self.round) = Some((Receipt::new(Leftover::Request, self.place), Some(flight)));
        Ok(())
    }

    fn cancel(&self) -> Result<()> {
        self.inner.cancel()
    }

    fn free(&self) -> Result<()> {
        self.inner.free()
    }
}
