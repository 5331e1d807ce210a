//! The shared file pointer: a counter that rank 0 owns. It needs no file and no lock.
//!
//! Ranks that all share memory update it themselves. Otherwise they ask a task on rank 0, which the library's own
//! thread polls while that rank computes.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use rmpi_base::{Rank, Result, Tag};
use rmpi_shm::{Block, Extent, Mapping};

use super::together::{agree_now, bytes_of};
use crate::comm::Comm;
use crate::engine::{Affinity, Engine};
use crate::p2p::Mode;
use crate::request::{Request, Source};

const OWNER: Rank = Rank(0);
/// An empty message ends the task; any other is a number to add.
const ASK: Tag = Tag(2);
/// The answer has the asking thread's own tag, from this one up.
const FIRST_ANSWER: u32 = 3;
const ANSWER_TAGS: usize = 1 << 20;

pub(super) enum SharedPointer {
    Alone(AtomicUsize),
    Provided(Block),
    Mapped(Mapping),
    Served(Arc<AtomicUsize>, Request),
    /// Holds the number of questions so far.
    Remote(AtomicUsize),
}

impl SharedPointer {
    /// Collective.
    pub fn new(comm: &Arc<Comm>, start: usize) -> Result<Self> {
        if comm.size() == 1 {
            return Ok(Self::Alone(start.into()));
        }
        let (node, owner) = (Engine::get()?.node(), comm.rank() == OWNER);
        let is_neighbour = |peer| node.job().local_index(peer).is_some();
        let near = comm.group().peers().all(is_neighbour) && comm.lane.lock().btl().sm.is_some();
        let block = (owner && near).then(|| node.allocate(size_of::<usize>()).ok()).flatten();
        let mut place = block.as_ref().map_or([0; 2], |block| [block.extent().offset, block.extent().len as u64]);
        comm.bcast_values(&mut place, OWNER)?;
        let pointer = match (block, place) {
            (Some(block), _) => Ok(Self::Provided(block)),
            (None, [0, _]) if owner => {
                let counter = Arc::new(AtomicUsize::new(0));
                let task = Request::spawn(comm, Affinity::Anywhere, serve(comm.clone(), counter.clone()));
                task.map(|task| Self::Served(counter, task))
            }
            (None, [0, _]) => Ok(Self::Remote(0.into())),
            (None, [offset, len]) => node.map(Extent { offset, len: len as usize }).map(Self::Mapped),
        };
        agree_now(
            comm,
            pointer.inspect(|pointer| {
                if owner {
                    pointer.set(start)
                }
            }),
            None,
        )
    }

    fn counter(&self) -> Option<&AtomicUsize> {
        let base = match self {
            Self::Alone(counter) => return Some(counter),
            Self::Served(counter, _) => return Some(counter),
            Self::Remote(_) => return None,
            Self::Provided(block) => block.base(),
            Self::Mapped(mapping) => mapping.base(),
        };
        // SAFETY: the page stays mapped as long as `self`, and all ranks use it as this atomic.
        Some(unsafe { AtomicUsize::from_ptr(base.cast()) })
    }

    /// Only for rank 0, while no other rank uses the pointer.
    pub fn set(&self, position: usize) {
        self.counter().expect("rank 0 has the counter").store(position, SeqCst);
    }

    /// Adds `etypes`, and returns the position before.
    pub fn advance(&self, comm: &Comm, etypes: usize) -> Result<usize> {
        let Self::Remote(questions) = self else {
            return Ok(self.counter().expect("only a remote pointer has no counter").fetch_add(etypes, SeqCst));
        };
        let tag = Tag(FIRST_ANSWER + (questions.fetch_add(1, SeqCst) % ANSWER_TAGS) as u32);
        let (question, mut answer) = ([etypes, tag.0 as usize], [0usize]);
        // SAFETY: both messages end within the call.
        let (outgoing, incoming) = unsafe { (bytes_of(&question[..]), bytes_of(&raw mut answer[..])) };
        comm.sendrecv((&outgoing, Some(OWNER), ASK), (incoming, Source::Rank(OWNER), Some(tag)))?.into_result()?;
        Ok(answer[0])
    }

    /// Ends the task, once no rank uses the pointer.
    pub fn close(&self, comm: &Comm) -> Result<()> {
        if let Self::Served(_, task) = self {
            comm.send(&rmpi_datatype::Buffer::empty(), Some(OWNER), ASK, Mode::Standard)?;
            Request::wait(&mut Some(*task))?.into_result()?;
        }
        Ok(())
    }
}

async fn serve(comm: Arc<Comm>, counter: Arc<AtomicUsize>) -> Result<usize> {
    let mut message = [0usize; 2];
    loop {
        // SAFETY: each message is awaited before the array is touched again.
        let buffer = unsafe { bytes_of(&raw mut message[..]) };
        let asked = comm.irecv(buffer, Source::Any, Some(ASK))?.completion().await?;
        let (Source::Rank(asker), 1..) = (asked.source, asked.len) else { return Ok(0) };
        message[0] = counter.fetch_add(message[0], SeqCst);
        // SAFETY: as above.
        let answer = unsafe { bytes_of(&message[..1]) };
        comm.isend(&answer, Some(asker), Tag(message[1] as u32), Mode::Standard)?.completion().await?;
    }
}
