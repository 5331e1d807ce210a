//! What an origin has under way to one target.

use std::collections::VecDeque;

use rmpi_base::{Error, Rank, Result, error};
use rmpi_btl::Direction;
use rmpi_datatype::{Buffer, Datatype};
use rmpi_osc::{Access, Place, Verb};

use crate::Port;
use crate::wire::{BATCH, Piece, Refusal, Signal, write_aim};

/// The weight of the flights at which the origin holds back.
const HEAVY: usize = 8 * BATCH;
/// What even the shortest flight weighs.
const LIGHTEST: usize = 4 << 10;
/// A batch with less room than this is full.
const LEAST_ROOM: usize = 256;

pub(crate) enum Step {
    Signal(Signal),
    Access(Pending),
}

/// An access of which some bytes have yet to be put in a batch.
pub(crate) struct Pending {
    access: Access,
    place: (usize, usize, Datatype),
    done: usize,
    begun: bool,
}

impl Pending {
    pub fn new(access: Access, place: Place<'_>, done: usize) -> Self {
        Self { access, place: (place.offset, place.count, place.datatype.clone()), done, begun: false }
    }

    fn place(&self) -> Place<'_> {
        Place { offset: self.place.0, count: self.place.1, datatype: &self.place.2 }
    }

    /// The offset in the window, if the bytes lie there as they are packed.
    fn contiguous(&self) -> Option<usize> {
        // SAFETY: the buffer serves only to compute an offset.
        unsafe { self.place().buffer(std::ptr::null_mut()) }.contiguous().map(<*mut u8>::addr)
    }

    /// What RDMA would copy.
    fn copy(&self) -> Option<(Direction, &Buffer, usize)> {
        let (direction, local) = match self.access.verb {
            Verb::Put => (Direction::Write, &self.access.data),
            Verb::Get => (Direction::Read, &self.access.result),
            _ => return None,
        };
        local.contiguous().and(self.contiguous()).map(|offset| (direction, local, offset))
    }
}

#[derive(Default)]
struct Batch {
    bytes: Vec<u8>,
    /// Where the fetched bytes go, and their number.
    results: Vec<Buffer>,
    fetched: usize,
}

/// A batch that has not been answered, or a copy that has not ended.
struct Flight<T> {
    number: u64,
    tickets: [Option<T>; 2],
    batch: Batch,
    /// Empty for a copy.
    answer: Vec<u8>,
}

impl<T> Flight<T> {
    fn weight(&self) -> usize {
        LIGHTEST.max(self.batch.bytes.len() + self.answer.len())
    }

    fn is_copy(&self) -> bool {
        self.answer.is_empty()
    }
}

pub(crate) struct Link<T> {
    target: Rank,
    pub steps: VecDeque<Step>,
    open: Batch,
    flights: VecDeque<Flight<T>>,
    weight: usize,
}

/// What the links of an origin share.
#[derive(Default)]
pub(crate) struct Ledger {
    /// The number of the next flight.
    pub flights: u64,
    /// The first access that a target refused and the program has not been told of.
    pub refusal: Option<Error>,
}

impl<T> Link<T> {
    pub fn new(target: Rank) -> Self {
        Self { target, steps: VecDeque::new(), open: Batch::default(), flights: VecDeque::new(), weight: 0 }
    }

    pub fn is_idle(&self) -> bool {
        self.steps.is_empty() && self.open.bytes.is_empty() && self.flights.is_empty()
    }

    pub fn has_room(&self) -> bool {
        self.steps.is_empty() && self.weight < HEAVY
    }

    /// Whether a flight before `number` has not ended. With `local`, only one that uses the program's buffers counts.
    pub fn awaits(&self, number: u64, local: bool) -> bool {
        let mut earlier = self.flights.iter().take_while(|flight| flight.number < number);
        earlier.any(|flight| !local || flight.is_copy() || flight.batch.fetched > 0)
    }

    /// Ends the flights that have landed, and goes on with the steps.
    pub fn advance(&mut self, port: &impl Port<Ticket = T>, ledger: &mut Ledger) -> Result<()> {
        loop {
            self.pump(port, ledger)?;
            let before = self.flights.len();
            while self.land(port, ledger)? {}
            if self.flights.len() == before || self.steps.is_empty() {
                return Ok(());
            }
        }
    }

    fn land(&mut self, port: &impl Port<Ticket = T>, ledger: &mut Ledger) -> Result<bool> {
        let Some(flight) = self.flights.front_mut() else { return Ok(false) };
        for ticket in flight.tickets.iter_mut().flatten() {
            if !port.has_ended(ticket)? {
                return Ok(false);
            }
        }
        if let Some((refusal, mut fetched)) = flight.answer.split_at_checked(size_of::<Refusal>()) {
            for result in &flight.batch.results {
                // SAFETY: the answer was made as long as all results.
                unsafe { result.unpack(0, fetched.as_ptr(), result.len()) };
                fetched = &fetched[result.len()..];
            }
            if let [at, len @ (1..)] = bytemuck::pod_read_unaligned::<Refusal>(refusal) {
                let target = self.target;
                ledger.refusal.get_or_insert_with(|| {
                    error!(RmaRange, "an earlier access to {len} bytes at {at:#x} missed the window of rank {target}")
                });
            }
        }
        self.weight -= flight.weight();
        self.flights.pop_front();
        Ok(true)
    }

    /// Turns steps into records and copies, as far as there is room.
    pub fn pump(&mut self, port: &impl Port<Ticket = T>, ledger: &mut Ledger) -> Result<()> {
        while self.weight < HEAVY
            && let Some(mut step) = self.steps.pop_front()
        {
            let taken = match &mut step {
                Step::Signal(signal) => self.signal(*signal, port, ledger)?,
                Step::Access(pending) => self.access(pending, port, ledger)?,
            };
            if !taken {
                self.steps.push_front(step);
                break;
            }
        }
        Ok(())
    }

    fn signal(&mut self, signal: Signal, port: &impl Port<Ticket = T>, ledger: &mut Ledger) -> Result<bool> {
        if let Signal::Lock(_) = signal {
            self.ship(port, ledger)?;
        } else if self.flights.iter().any(Flight::is_copy) {
            return Ok(false);
        }
        signal.write(&mut self.open.bytes);
        Ok(true)
    }

    fn access(&mut self, pending: &mut Pending, port: &impl Port<Ticket = T>, ledger: &mut Ledger) -> Result<bool> {
        let (verb, len, contiguous) = (pending.access.verb, pending.access.len(), pending.contiguous());
        if !pending.begun {
            if let Some((direction, local, offset)) = pending.copy().filter(|_| port.copies(self.target, len)) {
                let locks = |batch: &Batch| matches!(Signal::first_of(&batch.bytes), Some(Signal::Lock(_)));
                if locks(&self.open) || self.flights.iter().any(|flight| locks(&flight.batch)) {
                    return self.ship(port, ledger).map(|()| false);
                }
                if let Some(ticket) = port.copy(self.target, direction, local, offset)? {
                    self.launch([Some(ticket), None], Batch::default(), Vec::new(), ledger);
                    return Ok(true);
                }
            }
            if contiguous.is_none() {
                write_aim(pending.place(), &mut self.open.bytes);
            }
            pending.begun = true;
        }
        while pending.done < len {
            let room = BATCH.saturating_sub(self.open.bytes.len().max(self.open.fetched));
            if room < LEAST_ROOM {
                self.ship(port, ledger)?;
                if self.weight >= HEAVY {
                    return Ok(false);
                }
                continue;
            }
            let now = verb.cut(room - LEAST_ROOM / 2).min(len - pending.done);
            let Access { data, result, .. } = pending.access.part(pending.done, now);
            let (at, bytes) = (contiguous.unwrap_or(0) + pending.done, &mut self.open.bytes);
            Piece { verb, aimed: contiguous.is_none(), at, len: now, fetches: !result.is_empty() }.write(bytes);
            bytes.reserve(data.len());
            // SAFETY: the room has been reserved, and packing fills it.
            unsafe {
                data.pack(0, bytes.as_mut_ptr().add(bytes.len()), data.len());
                bytes.set_len(bytes.len() + data.len());
            }
            if !result.is_empty() {
                self.open.fetched += now;
                self.open.results.push(result);
            }
            pending.done += now;
        }
        Ok(true)
    }

    /// Sends the open batch, if it has any record.
    pub fn ship(&mut self, port: &impl Port<Ticket = T>, ledger: &mut Ledger) -> Result<()> {
        if self.open.bytes.is_empty() {
            return Ok(());
        }
        let mut batch = std::mem::take(&mut self.open);
        let mut answer = vec![0; size_of::<Refusal>() + batch.fetched];
        // SAFETY: the flight keeps both vectors until both tickets have ended.
        let [outgoing, incoming] =
            [&mut batch.bytes, &mut answer].map(|bytes| unsafe { Buffer::bytes(bytes.as_mut_ptr(), bytes.len()) });
        let tickets = [Some(port.receive(self.target, incoming)?), Some(port.send(self.target, &outgoing)?)];
        self.launch(tickets, batch, answer, ledger);
        Ok(())
    }

    fn launch(&mut self, tickets: [Option<T>; 2], batch: Batch, answer: Vec<u8>, ledger: &mut Ledger) {
        let flight = Flight { number: ledger.flights, tickets, batch, answer };
        ledger.flights += 1;
        self.weight += flight.weight();
        self.flights.push_back(flight);
    }
}
