//! The receiving side.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};
use std::task::Poll;

use rmpi_base::{Class, Error, Rank, Result, Tag, error};
use rmpi_datatype::Buffer;
use rmpi_pml::Pattern;

use super::{CUT, Cut, Side, Stream, has_ended, reap, refuse_if_active};
use crate::comm::Comm;
use crate::engine::{Biased, Guard, Task, poll_once};
use crate::handle::Handle;
use crate::hang::Dependence;
use crate::request::{Completion, Operation, Phase, Request, Source, Status};

struct Receiver {
    this: Weak<Receiver>,
    stream: Stream,
    cut: Cut,
    round: Biased<Round>,
}

#[derive(Default)]
struct Round {
    active: bool,
    has_asked_for_cut: bool,
    /// The receive of the cut, until it has ended and the pieces' receives are posted.
    awaited_cut: Option<Request>,
    /// The receives of the last of the sender's partitions. Those of the others have ended.
    pieces: VecDeque<Option<Request>>,
    failure: Option<Error>,
}

impl Comm {
    /// An inactive receive into `buffer`, which has `partitions` equal parts. `None` is `MPI_PROC_NULL`.
    pub fn precv_init(
        self: &Arc<Self>,
        buffer: Buffer,
        partitions: usize,
        from: Option<Rank>,
        tag: Tag,
    ) -> Result<Request> {
        let stream = Stream::new(self, Side::Receive, buffer, partitions, from, tag)?;
        let (cut, round) = (Cut::default(), Biased::new(Round::default()));
        Request::new(Arc::new_cyclic(|this| Receiver { this: this.clone(), stream, cut, round }))
    }
}

impl Request {
    /// Whether a partition of a partitioned receive is in its buffer, or the request is inactive.
    pub fn arrived(self, partition: usize) -> Result<bool> {
        let receiver =
            self.borrow::<Receiver>()?.ok_or_else(|| error!(Request, "the request is not a partitioned receive"))?;
        let bytes = receiver.stream.bytes_of(partition)?;
        let look = || {
            let mut round = receiver.advance();
            if round.awaited_cut.is_some() || round.pieces.is_empty() {
                return round.awaited_cut.is_none();
            }
            let (count, len) = receiver.cut();
            let ended = count - round.pieces.len();
            // An empty partition too arrives only when its share of the sender's partitions has been marked ready.
            let (span, unit) = if bytes.is_empty() {
                (partition * count..(partition + 1) * count, receiver.stream.partitions)
            } else {
                (bytes.clone(), len.max(1))
            };
            let [first, end] = [span.start / unit, span.end.div_ceil(unit)];
            round.pieces.range_mut(first.clamp(ended, count) - ended..end.clamp(ended, count) - ended).all(has_ended)
        };
        Ok(look() || {
            poll_once(receiver.stream.comm.lane);
            look()
        })
    }
}

impl Receiver {
    /// The sender's number of partitions and their length.
    fn cut(&self) -> (usize, usize) {
        self.cut.0.each_ref().map(|number| number.load(Relaxed) as usize).into()
    }

    fn receive(&self, buffer: Buffer, tag: Tag) -> Result<Request> {
        let Some((from, context)) = self.stream.other else { return Ok(Request::FROM_NULL) };
        self.stream.comm.start_receive_of(Pattern::new(context, Some(from), Some(tag)), buffer)
    }

    /// Posts the receives if the cut has just come.
    fn advance(&self) -> Guard<'_, Round> {
        let mut round = self.round.lock();
        if round.awaited_cut.is_some() && has_ended(&mut round.awaited_cut) {
            self.post(&mut round);
        }
        round
    }

    fn post(&self, round: &mut Round) {
        let ((count, len), buffer) = (self.cut(), &self.stream.buffer);
        let (sent, room) = (count * len, buffer.len());
        let posted = (0..count).try_for_each(|piece| {
            let bytes = (piece * len).min(room)..((piece + 1) * len).min(room);
            self.receive(buffer.range(bytes), Tag(piece as u32)).map(|receive| round.pieces.push_back(Some(receive)))
        });
        let mismatch = self.stream.other.filter(|_| sent != room).map(|(from, _)| {
            let (class, tag) = (if sent > room { Class::Truncate } else { Class::Count }, self.stream.tag);
            let sender = format!("rank {from} sends {sent} bytes in {count} partitions with tag {tag}");
            Error::new(class, format_args!("{sender}, but the partitioned receive expects {room}"))
        });
        round.failure = posted.err().or(mismatch);
    }

    /// Has the receives posted as soon as the cut comes, whatever the program does by then.
    fn await_cut(&self) {
        let this = self.this.clone();
        self.stream.comm.lane.spawn(Task::background(poll_fn(move |_| {
            let waits = this.upgrade().is_some_and(|this| this.advance().awaited_cut.is_some());
            if waits { Poll::Pending } else { Poll::Ready(()) }
        })));
    }
}

impl Operation for Receiver {
    fn comm(&self) -> Option<Handle<Comm>> {
        Some(self.stream.comm.handle())
    }

    fn lane(&self) -> usize {
        self.stream.comm.lane.index as usize
    }

    fn dependence(&self) -> Dependence {
        self.stream.partner(None)
    }

    fn phase(&self) -> Phase {
        let round = &mut *self.advance();
        match round.active {
            false => Phase::Inactive,
            true if round.awaited_cut.is_none() && reap(&mut round.pieces) => Phase::Complete,
            true => Phase::Pending,
        }
    }

    fn peek(&self) -> Completion {
        let (count, len) = self.cut();
        let status = self.stream.other.map_or(Status::NULL, |(from, _)| Status {
            source: Source::Rank(from),
            tag: Some(self.stream.tag),
            len: self.stream.buffer.len().min(count * len),
            cancelled: false,
        });
        Completion { status, error: self.round.lock().failure.clone(), comm: self.comm() }
    }

    fn take(&self) -> Completion {
        self.round.lock().active = false;
        self.peek()
    }

    fn is_persistent(&self) -> bool {
        true
    }

    fn start(&self) -> Result<()> {
        let mut round = self.round.lock();
        if round.has_asked_for_cut {
            self.post(&mut round);
        } else {
            round.awaited_cut = Some(self.receive(self.cut.buffer(), CUT)?);
            self.await_cut();
        }
        (round.active, round.has_asked_for_cut) = (true, true);
        Ok(())
    }

    fn free(&self) -> Result<()> {
        refuse_if_active(self.round.lock().active)
    }
}
