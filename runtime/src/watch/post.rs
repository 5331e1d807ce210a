//! The watchers' own messages, which the program's never match, and the requests that nobody waits for.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::sync::Mutex;
use std::task::Poll;

use rmpi_base::{Peer, Rank, Result, Tag, error};
use rmpi_datatype::Buffer;
use rmpi_pml::{Caller, Envelope, Mode, Pattern};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::comm::{Channel, Comm, Context};
use crate::engine::{Lane, or_abort};
use crate::group::Group;
use crate::hang::Site;
use crate::request::{Completion, Request, block_at};
use crate::sync::lock;

type Sequel = Box<dyn FnOnce(Completion) + Send>;

static PARKED: Mutex<VecDeque<(Request, Sequel)>> = Mutex::new(VecDeque::new());

/// Runs `sequel` once `request` has ended: now, or in a later [`reap`]. It owns whatever the request uses.
pub(crate) fn park(request: Request, sequel: impl FnOnce(Completion) + Send + 'static) {
    settle(request, Box::new(sequel));
}

fn settle(request: Request, sequel: Sequel) {
    match Request::take(&mut Some(request)).transpose() {
        Some(ended) => sequel(Completion::of_part(ended.map(Some), None)),
        None => lock(&PARKED).push_back((request, sequel)),
    }
}

/// Looks at up to `most` parked requests, each in its turn.
pub(crate) fn reap(most: usize) {
    let turn: Vec<_> = {
        let mut parked = lock(&PARKED);
        let count = most.min(parked.len());
        parked.drain(..count).collect()
    };
    turn.into_iter().for_each(|(request, sequel)| settle(request, sequel));
}

/// Leaves the parked requests to the engine, as if the program had freed them. Their memory stays.
pub(super) fn abandon() {
    for (request, sequel) in std::mem::take(&mut *lock(&PARKED)) {
        _ = request.free();
        std::mem::forget(sequel);
    }
}

/// What a [`Line`] carries.
#[derive(Clone, Copy)]
pub(crate) enum Topic {
    /// A note for each message of the program's, under its tag.
    Messages,
    /// That the notes under a tag may no longer be in step with the messages.
    Doubts,
    /// What ranks give a collective of one form.
    Calls(u8),
    /// The blocks of such a collective.
    Blocks(u8),
    Reports,
}

/// A context beside that of a communicator, and in its lane, so that messages in the two keep their order.
#[derive(Clone, Copy)]
pub(crate) struct Line {
    lane: &'static Lane,
    context: Context,
}

impl Line {
    pub fn new(lane: &'static Lane, context: Context, topic: Topic) -> Self {
        let number = match topic {
            Topic::Messages => 0,
            Topic::Doubts => 1,
            Topic::Reports => 2,
            Topic::Calls(form) => 3 + 2 * u64::from(form),
            Topic::Blocks(form) => 4 + 2 * u64::from(form),
        };
        // A communicator numbers its children from 0.
        Self { lane, context: context.derive(u64::MAX - number) }
    }

    pub fn of(comm: &Comm, topic: Topic) -> Self {
        Self::new(comm.lane, comm.context, topic)
    }

    fn pattern(self, from: Rank, tag: Tag) -> Pattern {
        Pattern::new(self.context.id(Channel::Internal), Some(from), Some(tag))
    }

    /// Sends `value`, for which the receiver asks by `from` and `tag`. It never waits.
    pub fn send(self, to: Peer, from: Rank, tag: Tag, value: &impl Serialize) {
        let bytes = or_abort(postcard::to_allocvec(value).map_err(|cause| error!(Intern, "{cause}")));
        // SAFETY: the sequel keeps the bytes, which are only read, until the send has ended.
        let buffer = unsafe { Buffer::bytes(bytes.as_ptr().cast_mut(), bytes.len()) };
        let envelope = Envelope::new(self.context.id(Channel::Internal), from, tag);
        let mut pml = self.lane.lock();
        let started = or_abort(pml.send(to, envelope, &buffer, Mode::Standard, Caller::Waits, 0));
        self.lane.review(&pml);
        drop(pml);
        if let Some(id) = started.pending() {
            park(Request::of_transfer(self.lane, id), move |_| drop(bytes));
        }
    }

    /// Whether a message has come.
    pub fn holds(self, from: Rank, tag: Tag) -> bool {
        self.lane.lock().probe(self.pattern(from, tag)).is_some()
    }

    /// Starts to receive a message, if one has come.
    pub fn claim(self, from: Rank, tag: Tag) -> Option<Letter> {
        let mut pml = self.lane.lock();
        let (message, arrival) = pml.claim(self.pattern(from, tag))?;
        let mut bytes = vec![0; arrival.len];
        // SAFETY: both uses of a letter keep its bytes until the receive has ended.
        let buffer = unsafe { Buffer::bytes(bytes.as_mut_ptr(), bytes.len()) };
        let id = or_abort(pml.receive_claimed(message, buffer, 0));
        self.lane.review(&pml);
        Some(Letter { request: Request::of_transfer(self.lane, id), bytes })
    }

    pub async fn receive<T: DeserializeOwned>(self, from: Rank, tag: Tag) -> T {
        let Letter { request, bytes } = poll_fn(|_| self.claim(from, tag).map_or(Poll::Pending, Poll::Ready)).await;
        or_abort(request.completion().await.and_then(|_| decode(&bytes)))
    }
}

/// A message on its way in.
pub(crate) struct Letter {
    request: Request,
    bytes: Vec<u8>,
}

impl Letter {
    /// Has `reader` read it, now or in a later [`reap`].
    pub fn read<T: DeserializeOwned>(self, reader: impl FnOnce(T) + Send + 'static) {
        let Self { request, bytes } = self;
        park(request, move |_| reader(or_abort(decode(&bytes))));
    }
}

fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    postcard::from_bytes(bytes).map_err(|cause| error!(Intern, "a message of the checker or profiler: {cause}"))
}

/// A binomial tree over all members of a communicator, of both groups if it has two.
pub(crate) struct Tree {
    groups: [Group; 2],
    place: u32,
    line: Line,
    tag: Tag,
}

impl Tree {
    pub fn new(comm: &Comm, topic: Topic, tag: Tag) -> Self {
        let (own, other) = (comm.group().clone(), comm.remote_group().cloned().unwrap_or(Group::empty()));
        let is_second = other.peers().next().is_some_and(|first| first < own.peer(Rank(0)));
        let place = comm.rank().0 + if is_second { other.size() } else { 0 };
        Self { groups: if is_second { [other, own] } else { [own, other] }, place, line: Line::of(comm, topic), tag }
    }

    fn send(&self, to: u32, value: &impl Serialize) {
        let [first, second] = &self.groups;
        let peer = to.checked_sub(first.size()).map_or_else(|| first.peer(Rank(to)), |rest| second.peer(Rank(rest)));
        self.line.send(peer, Rank(self.place), self.tag, value);
    }

    fn parent(&self) -> Option<u32> {
        (self.place > 0).then(|| self.place & (self.place - 1))
    }

    fn children(&self) -> impl Iterator<Item = u32> + use<> {
        let (place, size) = (self.place, self.groups[0].size() + self.groups[1].size());
        (0..place.trailing_zeros()).map(move |bit| place + (1 << bit)).take_while(move |&child| child < size)
    }

    /// Merges the members' values in their order. The first member gets the result.
    pub async fn fold<T: Serialize + DeserializeOwned>(&self, mut value: T, merge: impl Fn(&mut T, T)) -> Option<T> {
        for child in self.children() {
            let theirs = self.line.receive(Rank(child), self.tag).await;
            merge(&mut value, theirs);
        }
        let Some(parent) = self.parent() else { return Some(value) };
        self.send(parent, &value);
        None
    }

    /// Follows a fold, and ends once that has ended on all members.
    pub async fn release(&self) {
        if let Some(parent) = self.parent() {
            self.line.receive::<()>(Rank(parent), self.tag).await;
        }
        self.children().for_each(|child| self.send(child, &()));
    }
}

/// Merges a report of each rank, in `MPI_Finalize`. Rank 0 gets the result.
pub(crate) fn gather<T: Serialize + DeserializeOwned>(world: &Comm, own: T, merge: fn(&mut T, T)) -> Option<T> {
    block_at(world, Site::Finalize, Tree::new(world, Topic::Reports, Tag(0)).fold(own, merge))
}
