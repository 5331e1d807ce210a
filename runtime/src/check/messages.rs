//! Sends and receives. A note goes ahead of each message, and the receiver compares it with what it took.

use std::fmt;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Mutex};

use rmpi_base::{Peer, Rank, Result, Tag};
use rmpi_datatype::{Buffer, Datatype};
use rmpi_pml::{Envelope, Mode, Shape};
use rustc_hash::{FxBuildHasher, FxHashMap};
use serde::{Deserialize, Serialize};

use super::findings::report;
use super::held::{hold, hold_launched};
use super::leftovers::{Leftover, Receipt};
use super::linger::{Linger, waiting};
use super::pairing::{Pairing, Ticket};
use super::signature::{Signature, headline};
use super::{Footprint, Place, me};
use crate::comm::{Channel, Comm, Context};
use crate::engine::Lane;
use crate::handle::Handle;
use crate::hang::label;
use crate::p2p::{Message, Packed};
use crate::request::{Completion, Operation, Phase, Request, Source, Status};
use crate::sync::lock;
use crate::watch::post::{Line, Topic, park, reap};
use crate::watch::{Data, Manner, Transfer};

/// No longer message is ever buffered.
const LONGEST_COPY: usize = 8 << 20;
/// While the copies of sends take more than this, no more are made.
const ALL_COPIES: usize = 256 << 20;

/// Held while a message and its note are sent, or a receive is posted and numbered, so that threads keep both in step.
static ORDER: Mutex<()> = Mutex::new(());
static PAIRING: Mutex<Pairing<Taken>> = Mutex::new(Pairing::new());
static COPIED: AtomicUsize = AtomicUsize::new(0);
/// By the id of its handle, each message that a matched probe has taken.
static CLAIMED: Mutex<FxHashMap<u32, (Expectation, Status, Receipt)>> =
    Mutex::new(FxHashMap::with_hasher(FxBuildHasher));

/// Where a message goes.
#[derive(Clone)]
pub(super) struct Address {
    pub peer: Peer,
    tag: Tag,
    comm: Arc<Comm>,
}

impl Address {
    fn post(&self, topic: Topic, value: &impl Serialize) {
        Line::of(&self.comm, topic).send(self.peer, self.comm.rank(), self.tag, value);
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "with tag {} on {}", self.tag, label(&self.comm))
    }
}

/// What a sender says of a message.
#[derive(Serialize, Deserialize)]
pub(super) struct Note {
    pub sender: u32,
    pub place: Place,
    pub signature: Signature,
}

/// A receive that has been posted.
struct Expectation {
    ticket: Ticket,
    comm: Arc<Comm>,
}

/// What a receive has taken.
struct Taken {
    comm: Arc<Comm>,
    place: &'static Place,
    datatype: Datatype,
    len: usize,
}

impl Expectation {
    fn meet(self, status: Status, place: &'static Place, datatype: Datatype) {
        let taken = match status {
            Status { source: Source::Rank(source), tag: Some(tag), len, cancelled: false } => {
                let envelope = Envelope::new(self.comm.context.id(Channel::PointToPoint), source, tag);
                Some((envelope, Taken { comm: self.comm, place, datatype, len }))
            }
            _ => None,
        };
        let mut pairing = lock(&PAIRING);
        let claim = |(envelope, taken): (Envelope, Taken)| {
            Some((Line::of(&taken.comm, Topic::Messages).claim(envelope.source(), envelope.tag())?, envelope, taken))
        };
        let letters: Vec<_> = pairing.end(self.ticket, taken).into_iter().filter_map(claim).collect();
        drop(pairing);
        for (letter, envelope, taken) in letters {
            letter.read(move |note| taken.compare(&note, envelope.source(), envelope.tag()));
        }
    }
}

impl Taken {
    fn compare(&self, note: &Note, source: Rank, tag: Tag) {
        // The receive itself reports a truncation.
        if note.signature.len != self.len {
            return;
        }
        let own = Signature::of(Some(&self.datatype), self.len);
        let is_sure = |_: &_| !Line::of(&self.comm, Topic::Doubts).holds(source, tag);
        if let Some(severity) = note.signature.clash(&own).filter(is_sure) {
            let sent = format!("sends {} with tag {tag} on {}", note.signature, label(&self.comm));
            let parts = [(note.sender, &note.place, sent), (me().0, self.place, format!("takes them as {own}"))];
            report(severity, &headline(severity, "a message and its receive"), &parts);
        }
    }
}

/// Calls `reader` with the note on each message that has come and that no receive has matched.
pub(super) fn unreceived(reader: fn(Note)) {
    for lane in Lane::all() {
        let envelopes: Vec<_> = lane.lock().unmatched().map(|(_, envelope)| envelope).collect();
        for envelope in envelopes.into_iter().filter(|envelope| Channel::PointToPoint.carries(envelope.context())) {
            let line = Line::new(lane, Context(envelope.context().0), Topic::Messages);
            line.claim(envelope.source(), envelope.tag()).into_iter().for_each(|letter| letter.read(reader));
        }
    }
}

/// The copy from which a lingering send is made.
struct Spare(Packed);

impl Spare {
    fn of(buffer: &Buffer) -> Option<Self> {
        let fits = buffer.len() <= LONGEST_COPY && COPIED.load(Relaxed) <= ALL_COPIES;
        let packed = fits.then(|| Packed::of(buffer).ok())??;
        COPIED.fetch_add(buffer.len(), Relaxed);
        Some(Self(packed))
    }
}

impl Drop for Spare {
    fn drop(&mut self) {
        COPIED.fetch_sub(self.0.buffer().len(), Relaxed);
    }
}

/// What must be done or kept until the real operation ends.
struct Duties {
    place: &'static Place,
    receive: Option<(Expectation, Datatype)>,
    _copy: Option<Spare>,
}

impl Duties {
    fn discharge(self, completion: &Completion) {
        if let Some((expectation, datatype)) = self.receive {
            expectation.meet(completion.status, self.place, datatype);
        }
    }
}

/// A [`Transfer`] under way.
struct Transit {
    inner: Request,
    comm: Arc<Comm>,
    /// That of a lone send.
    address: Option<Address>,
    linger: Option<Arc<Linger>>,
    cancelling: AtomicBool,
    duties: Mutex<Option<Duties>>,
}

impl Operation for Transit {
    fn comm(&self) -> Option<Handle<Comm>> {
        Some(self.comm.handle())
    }

    fn lane(&self) -> usize {
        self.comm.lane.index as usize
    }

    fn inner(&self) -> Option<Request> {
        Some(self.inner)
    }

    fn phase(&self) -> Phase {
        let is_over = || !self.cancelling.load(Relaxed) && self.linger.as_ref().is_some_and(Linger::is_over);
        if self.inner.phase() == Ok(Phase::Pending) && !is_over() { Phase::Pending } else { Phase::Complete }
    }

    fn peek(&self) -> Completion {
        Completion::of_part(self.inner.peek(), self.comm())
    }

    fn take(&self) -> Completion {
        let completion = self.peek();
        _ = self.free();
        completion
    }

    fn cancel(&self) -> Result<()> {
        // A send that the program may have seen complete stays so.
        if self.linger.as_ref().is_some_and(|linger| linger.is_released()) {
            return Ok(());
        }
        self.address.iter().for_each(|address| address.post(Topic::Doubts, &()));
        self.cancelling.store(true, Relaxed);
        self.inner.cancel()
    }

    fn free(&self) -> Result<()> {
        self.linger.iter().for_each(|linger| linger.end());
        let duties = lock(&self.duties).take();
        duties.into_iter().for_each(|duties| park(self.inner, |completion| duties.discharge(&completion)));
        Ok(())
    }
}

/// Refuses ranks that `comm` does not have, and gives the destination.
fn validate(comm: &Arc<Comm>, transfer: &Transfer) -> Result<Option<Address>> {
    transfer.recv.as_ref().map(|(_, from, tag)| comm.pattern(Channel::PointToPoint, *from, *tag)).transpose()?;
    let Some((_, Some(to), tag)) = transfer.send else { return Ok(None) };
    Ok(Some(Address { peer: comm.addressed(to, "dest")?, tag, comm: comm.clone() }))
}

/// Starts the real operation, with `copy` in place of the send buffer.
fn start_real(comm: &Comm, transfer: &Transfer, copy: Option<&Spare>) -> Result<Request> {
    let incoming = transfer.recv.as_ref().map(|(data, from, tag)| (data.buffer.clone(), *from, *tag));
    let Some((Data { buffer, .. }, to, tag)) = &transfer.send else {
        return incoming.map_or(Ok(Request::COMPLETE), |(buffer, from, tag)| comm.irecv(buffer, from, tag));
    };
    match (incoming, copy, transfer.manner) {
        (Some((buffer, from, wanted)), ..) if transfer.replaces => {
            comm.isendrecv_replace(buffer, (*to, *tag), (from, wanted))
        }
        (Some(incoming), ..) => comm.isendrecv((buffer, *to, *tag), incoming),
        (_, Some(copy), _) => comm.isend(copy.0.buffer(), *to, *tag, Mode::Synchronous),
        (.., Manner::Standard | Manner::Ready) => comm.isend(buffer, *to, *tag, Mode::Standard),
        (.., Manner::Synchronous) => comm.isend(buffer, *to, *tag, Mode::Synchronous),
        (.., Manner::Buffered) => comm.bsend(buffer, *to, *tag).map(|()| Request::COMPLETE),
    }
}

fn launch(comm: &Arc<Comm>, transfer: &Transfer, place: &'static Place) -> Result<Request> {
    let address = validate(comm, transfer)?;
    if comm.ties.spans_jobs() {
        return start_real(comm, transfer, None);
    }
    // More are looked at than a call can park.
    reap(4);
    let sent = transfer.send.as_ref().map(|(data, ..)| data).zip(address.as_ref());
    let lingers = sent.filter(|_| transfer.manner == Manner::Standard && transfer.recv.is_none());
    let lingers = lingers
        .and_then(|(data, address)| Some((Linger::new(place, address, data.buffer.len())?, Spare::of(&data.buffer)?)));
    let (linger, copy) = lingers.unzip();
    let signature = |data: &Data| Signature::of(Some(&data.datatype), data.buffer.len());
    let note = sent.map(|(data, to)| (to, Note { sender: me().0, place: place.clone(), signature: signature(data) }));

    let order = lock(&ORDER);
    note.iter().for_each(|(to, note)| to.post(Topic::Messages, note));
    let started = start_real(comm, transfer, copy.as_ref());
    let inner = started.inspect_err(|_| address.iter().for_each(|address| address.post(Topic::Doubts, &())))?;
    let receive = transfer.recv.as_ref().and_then(|(data, from, tag)| {
        let ticket = lock(&PAIRING).post(comm.pattern(Channel::PointToPoint, *from, *tag).ok()??);
        Some((Expectation { ticket, comm: comm.clone() }, data.datatype.clone()))
    });
    drop(order);

    let address = address.filter(|_| transfer.recv.is_none());
    let duties = Mutex::new(Some(Duties { place, receive, _copy: copy }));
    Request::new(Arc::new(Transit { inner, comm: comm.clone(), address, linger, cancelling: false.into(), duties }))
}

/// Makes `transfer` for the blocking function `call`.
pub fn run(comm: &Arc<Comm>, transfer: &Transfer, call: &'static str) -> Result<Completion> {
    let place = Place::here(call);
    let _flight = Footprint::of_transfer(transfer).occupy(place);
    let request = launch(comm, transfer, place)?;
    waiting(|| Request::wait_among(&mut Some(request), true, call))
}

/// Starts `transfer` for the nonblocking function `call`.
pub fn start(comm: &Arc<Comm>, transfer: &Transfer, call: &'static str) -> Result<Request> {
    let (place, footprint) = (Place::here(call), Footprint::of_transfer(transfer));
    let flight = footprint.launch(place);
    hold_launched(launch(comm, transfer, place)?, place, footprint, Some(flight))
}

/// A persistent request for `transfer`, made by the function `call`.
pub fn init(comm: &Arc<Comm>, transfer: Transfer, call: &'static str) -> Result<Request> {
    validate(comm, &transfer)?;
    let (place, footprint) = (Place::here(call), Footprint::of_transfer(&transfer));
    hold(Request::persistent(comm.clone(), move |comm| launch(comm, &transfer, place))?, place, footprint)
}

/// [`Comm::matched_probe`], for the function `call`.
pub fn claim(
    comm: &Arc<Comm>,
    (from, tag): (Source, Option<Tag>),
    wait: bool,
    call: &'static str,
) -> Result<Option<(Handle<Message>, Status)>> {
    let place = Place::here(call);
    loop {
        if wait {
            comm.probe(from, tag, true)?;
        }
        let _order = lock(&ORDER);
        let found = comm.matched_probe(from, tag, false)?;
        if let Some((message, status @ Status { source: Source::Rank(source), tag: Some(tag), .. })) = found {
            let envelope = Envelope::new(comm.context.id(Channel::PointToPoint), source, tag);
            let ticket = lock(&PAIRING).post(envelope.pattern(Shape::EXACT));
            let claimed = (Expectation { ticket, comm: comm.clone() }, status, Receipt::new(Leftover::Claim, place));
            lock(&CLAIMED).insert(message.id(), claimed);
        }
        if found.is_some() || !wait {
            return Ok(found);
        }
    }
}

/// Notes that the call at `place` is about to receive the message whose handle has the id `message`.
pub fn receive_claimed(message: u32, data: &Data, place: &'static Place) {
    let Some((expectation, status, _receipt)) = lock(&CLAIMED).remove(&message) else { return };
    expectation.meet(Status { len: status.len.min(data.buffer.len()), ..status }, place, data.datatype.clone());
}
