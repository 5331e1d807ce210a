//! Buffered sends, and the buffers that a process, a session or a communicator has attached for them.
//!
//! A message takes up only its packed size, and only until its send has ended. It is refused only if the messages in
//! flight leave too few bytes in all, so whatever fits the standard's model fits here, for any `MPI_BSEND_OVERHEAD`.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use rmpi_base::{Rank, Result, Tag, bail, error};
use rmpi_datatype::Buffer;

use super::Mode;
use super::packed::Packed;
use crate::comm::Comm;
use crate::engine::Lane;
use crate::handle::Handle;
use crate::request::{Completion, Operation, Phase, Request};
use crate::sync::{Sparse, lock};

/// Where the copies of buffered messages go.
#[derive(Clone, Debug)]
pub enum Space {
    /// Into the program's memory, which is contiguous.
    Given(Buffer),
    /// Into as much memory as they need.
    Automatic,
}

/// The place where a buffer may be attached.
#[derive(Default)]
pub struct Outbox(Sparse<Option<Arc<Mutex<Queue>>>>);

static PROCESS: Outbox = Outbox(Sparse::new());

impl Outbox {
    /// The one that serves communicators for which no other has a buffer.
    pub fn process() -> &'static Outbox {
        &PROCESS
    }

    /// Attaches a buffer.
    pub fn attach(&self, space: Space) -> Result<()> {
        let mut attached = self.0.write();
        if attached.is_some() {
            bail!(Buffer, "a buffer is already attached; detach it first");
        }
        let queue = Queue { space, parcels: VecDeque::new(), used: 0, tail: 0, count: 0, sweep_at: 0 };
        *attached = Some(Arc::new(Mutex::new(queue)));
        Ok(())
    }

    /// Waits until the buffered messages have left, and gives the buffer back, if one is attached.
    pub fn detach(&self) -> Result<Option<Space>> {
        let Some(queue) = self.0.existing().and_then(|mut attached| attached.take()) else { return Ok(None) };
        Request::wait(&mut Some(Flush::start(queue.clone())?))?;
        Ok(Some(lock(&queue).space.clone()))
    }

    /// Detaches the buffer, if any, because its owner ends.
    pub fn close(&self) -> Result<()> {
        self.detach().map(drop)
    }

    /// Waits until the messages that are buffered now have left.
    pub fn flush(&self) -> Result<()> {
        Request::wait(&mut Some(self.iflush()?)).map(drop)
    }

    /// Starts [`Outbox::flush`].
    pub fn iflush(&self) -> Result<Request> {
        self.queue().map_or(Ok(Request::COMPLETE), Flush::start)
    }

    fn queue(&self) -> Option<Arc<Mutex<Queue>>> {
        self.0.existing()?.clone()
    }
}

impl Comm {
    /// Where this communicator's own buffer is attached.
    pub fn outbox(&self) -> &Outbox {
        &self.p2p.outbox
    }

    /// Sends a copy, so that the call never waits for the receiver.
    pub fn bsend(&self, buffer: &Buffer, to: Option<Rank>, tag: Tag) -> Result<()> {
        let Some(rank) = to else { return Ok(()) };
        self.addressed(rank, "dest")?;
        let len = buffer.len();
        let of_session = || self.session()?.get().ok()?.outbox.queue();
        let shared = self.outbox().queue().or_else(of_session).or_else(|| PROCESS.queue()).ok_or_else(|| {
            error!(Buffer, "no buffer is attached for a buffered send of {len} bytes; call MPI_Buffer_attach first")
        })?;
        let mut moved = true;
        loop {
            let mut queue = lock(&shared);
            match queue.make_room(len) {
                Ok(()) => return queue.push(buffer, |copy| self.isend(copy, to, tag, Mode::Standard)),
                Err(full) if !moved => return Err(full),
                Err(_) => drop(queue),
            }
            // Word that earlier messages have been received may be waiting.
            moved = Lane::all().fold(false, |moved, lane| moved | lane.poll());
        }
    }
}

/// The messages in one buffer, oldest first.
struct Queue {
    space: Space,
    parcels: VecDeque<Parcel>,
    /// The sum of the parcels' lengths.
    used: usize,
    /// The end of the newest copy. Positions count on round the given space, which is used as a ring.
    tail: usize,
    /// How many parcels there have ever been.
    count: u64,
    /// The number of parcels at which to look for ended sends behind one that has not.
    sweep_at: usize,
}

struct Parcel {
    number: u64,
    send: Option<Request>,
    position: usize,
    len: usize,
    /// The copy, if the ring had no gap for it.
    _spilled: Option<Packed>,
}

impl Parcel {
    fn has_left(&mut self) -> bool {
        !matches!(Request::take(&mut self.send), Ok(None))
    }
}

impl Queue {
    /// Forgets the oldest parcels, as far as they have left.
    fn reap(&mut self) {
        while let Some(parcel) = self.parcels.pop_front_if(Parcel::has_left) {
            self.used -= parcel.len;
        }
    }

    fn make_room(&mut self, len: usize) -> Result<()> {
        let capacity = match &self.space {
            Space::Given(space) => space.len(),
            Space::Automatic => usize::MAX,
        };
        self.reap();
        if len > capacity - self.used || self.parcels.len() > self.sweep_at {
            self.parcels.retain_mut(|parcel| !parcel.has_left());
            self.used = self.parcels.iter().map(|parcel| parcel.len).sum();
            self.sweep_at = 2 * self.parcels.len();
        }
        if len > capacity - self.used {
            let (used, waiting) = (self.used, self.parcels.len());
            bail!(
                Buffer,
                "a message of {len} bytes does not fit the attached buffer of {capacity}, of which {waiting} \
                 unreceived messages take {used}"
            );
        }
        Ok(())
    }

    /// The position and the memory of the ring's next `len` bytes, if they are free.
    fn gap(&self, len: usize) -> Option<(usize, Buffer)> {
        let Space::Given(space) = &self.space else { return None };
        let Some(oldest) = self.parcels.front() else { return Some((0, space.slice(0, len))) };
        let fits_this_lap = self.tail.checked_rem(space.len())? + len <= space.len();
        let position = if fits_this_lap { self.tail } else { self.tail.next_multiple_of(space.len()) };
        (position + len - oldest.position <= space.len()).then(|| (position, space.slice(position % space.len(), len)))
    }

    /// Copies a message for which there is room, and sends the copy.
    fn push(&mut self, message: &Buffer, send: impl FnOnce(&Buffer) -> Result<Request>) -> Result<()> {
        let len = message.len();
        let (position, send, spilled) = match self.gap(len) {
            Some((position, copy)) => {
                copy.copy_from(message);
                (position, send(&copy)?, None)
            }
            None => {
                let copy = Packed::of(message)?;
                (self.tail, send(copy.buffer())?, Some(copy))
            }
        };
        if send != Request::COMPLETE {
            self.tail = position + if spilled.is_none() { len } else { 0 };
            self.parcels.push_back(Parcel { number: self.count, send: Some(send), position, len, _spilled: spilled });
            (self.count, self.used) = (self.count + 1, self.used + len);
        }
        Ok(())
    }
}

/// Ends when the parcels below a number have left.
struct Flush {
    queue: Arc<Mutex<Queue>>,
    below: u64,
}

impl Flush {
    fn start(queue: Arc<Mutex<Queue>>) -> Result<Request> {
        let below = lock(&queue).count;
        Request::new(Arc::new(Flush { queue, below }))
    }
}

impl Operation for Flush {
    fn comm(&self) -> Option<Handle<Comm>> {
        None
    }

    fn lane(&self) -> usize {
        let oldest = lock(&self.queue).parcels.front().and_then(|parcel| parcel.send?.lane().ok());
        oldest.map_or(0, |lane| lane.index as usize)
    }

    fn phase(&self) -> Phase {
        let mut queue = lock(&self.queue);
        queue.reap();
        let waits = queue.parcels.front().is_some_and(|oldest| oldest.number < self.below);
        if waits { Phase::Pending } else { Phase::Complete }
    }

    fn peek(&self) -> Completion {
        Completion::default()
    }
}
