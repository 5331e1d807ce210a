//! Performance variables, and the sessions in which tools measure with them.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;

use super::{Answer, Refusal, Tools, at};
use crate::engine::{Lane, Pml};
use crate::file::{READ_CALLS, WRITE_CALLS};

/// What a performance variable measures.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MeterClass {
    /// How much there is now. It always runs, and can only be read.
    Level,
    /// How often something happened while the handle ran.
    Counter,
    /// A sum over what happened while the handle ran.
    Aggregate,
}

/// A performance variable: one 64-bit number for the whole process.
pub struct Meter {
    /// Its name, which starts with that of its category.
    pub name: &'static str,
    /// What it measures.
    pub class: MeterClass,
    /// What it means.
    pub help: &'static str,
    measure: fn() -> u64,
}

const fn meter(name: &'static str, class: MeterClass, help: &'static str, measure: fn() -> u64) -> Meter {
    Meter { name, class, help, measure }
}

/// Every performance variable.
pub static METERS: &[Meter] = {
    use MeterClass::{Aggregate, Counter, Level};
    &[
        meter("pml_ob1_posted_recvq_length", Level, "Receives that wait for a message.", || {
            sum(|pml| pml.posted_receives())
        }),
        meter("pml_ob1_unexpected_msgq_length", Level, "Messages that wait for a receive.", || {
            sum(|pml| pml.unexpected_messages())
        }),
        meter("pml_ob1_pending_sends", Level, "Sends that have started and not completed.", || {
            sum(|pml| pml.pending_sends())
        }),
        meter("btl_self_bytes_sent", Aggregate, "Bytes of messages sent to this process itself.", || sent("self")),
        meter("btl_sm_bytes_sent", Aggregate, "Bytes of messages sent through shared memory.", || sent("sm")),
        meter("btl_ofi_bytes_sent", Aggregate, "Bytes of messages sent through libfabric.", || sent("ofi")),
        meter("btl_socket_bytes_sent", Aggregate, "Bytes of messages sent to other jobs.", || sent("socket")),
        meter("io_read_calls", Counter, "System calls that read a file.", || READ_CALLS.load(Relaxed)),
        meter("io_write_calls", Counter, "System calls that wrote a file.", || WRITE_CALLS.load(Relaxed)),
    ]
};

fn sum(count: impl Fn(&mut Pml) -> usize) -> u64 {
    Lane::all().map(|lane| count(&mut lane.lock()) as u64).sum()
}

fn sent(transport: &str) -> u64 {
    sum(|pml| pml.bytes_sent().into_iter().filter(|sent| pml.btl().name(sent.0) == transport).map(|sent| sent.1).sum())
}

/// What can be done to a handle.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    /// It counts from now on.
    Start,
    /// It keeps its value.
    Stop,
    /// It takes this value.
    Set(u64),
}

/// One handle's own count.
pub(super) struct Reading {
    meter: &'static Meter,
    /// The value when it was last started, stopped or set.
    held: u64,
    /// What the meter showed then, if the handle runs.
    since: Option<u64>,
}

impl Reading {
    /// Returns the value before the action.
    fn apply(&mut self, action: Option<Action>) -> Answer<u64> {
        let now = (self.meter.measure)();
        let value = self.held.wrapping_add(self.since.map_or(0, |since| now - since));
        (self.held, self.since) = match (action, self.meter.class) {
            (None, _) => return Ok(value),
            (Some(Action::Set(_)), MeterClass::Level) => return Err(Refusal::PvarNoWrite),
            (Some(_), MeterClass::Level) => return Err(Refusal::PvarNoStartstop),
            (Some(Action::Start), _) => (value, Some(now)),
            (Some(Action::Stop), _) => (value, None),
            (Some(Action::Set(new)), _) => (new, self.since.and(Some(now))),
        };
        Ok(value)
    }
}

impl Tools {
    /// A new session.
    pub fn open_session(&mut self) -> usize {
        let session = self.new_handle();
        self.0.sessions.insert(session, BTreeMap::new());
        session
    }

    /// Ends a session and its handles.
    pub fn close_session(&mut self, session: usize) -> Answer<()> {
        self.0.sessions.remove(&session).map(drop).ok_or(Refusal::InvalidSession)
    }

    /// A new handle for the performance variable at `index`.
    pub fn bind_meter(&mut self, session: usize, index: i32) -> Answer<usize> {
        let handle = self.new_handle();
        let (readings, meter) = (self.session(session)?, at(METERS, index)?);
        readings.insert(handle, Reading { meter, held: 0, since: (meter.class == MeterClass::Level).then_some(0) });
        Ok(handle)
    }

    /// Ends the handle of a performance variable.
    pub fn free_meter(&mut self, session: usize, handle: usize) -> Answer<()> {
        self.session(session)?.remove(&handle).map(drop).ok_or(Refusal::InvalidHandle)
    }

    /// The value of a handle, which `action` then applies to.
    pub fn measure(&mut self, session: usize, handle: usize, action: Option<Action>) -> Answer<u64> {
        self.session(session)?.get_mut(&handle).ok_or(Refusal::InvalidHandle)?.apply(action)
    }

    /// Applies `action` to all handles of the session that allow it.
    pub fn apply_to_all(&mut self, session: usize, action: Action) -> Answer<()> {
        let mut counts = self.session(session)?.values_mut().filter(|it| it.meter.class != MeterClass::Level);
        counts.try_for_each(|reading| reading.apply(Some(action)).map(drop))
    }

    fn session(&mut self, session: usize) -> Answer<&mut BTreeMap<usize, Reading>> {
        self.0.sessions.get_mut(&session).ok_or(Refusal::InvalidSession)
    }
}
