//! The forms of reading and writing, and the file pointers.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use rmpi_base::{Rank, Result, bail, error};
use rmpi_datatype::{Buffer, Datatype};

use super::File;
use super::representation::Representation;
use super::together::agree_now;
use super::view::View;
use crate::engine::Affinity;
use crate::hang::Site;
use crate::request::{Request, Status, block_at};
use crate::sync::lock;

/// Which way data moves.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    /// From the file.
    Read,
    /// To the file.
    Write,
}

/// Where in the view an access starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum At {
    /// After this many etypes.
    Position(usize),
    /// At this rank's pointer, which moves on.
    Individual,
    /// At the pointer that all ranks share, which moves on. A collective access takes the ranks in order.
    Shared,
}

/// What a seek counts from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Whence {
    /// The start of the view.
    Start,
    /// The pointer.
    Current,
    /// The end of the file.
    End,
}

/// The program's side of an access.
pub struct Data {
    /// Which way it moves.
    pub direction: Direction,
    /// Its memory.
    pub buffer: Buffer,
    /// What the buffer holds items of.
    pub datatype: Datatype,
    /// The id of the datatype's handle, for the program's converters.
    pub id: u32,
}

impl Data {
    pub(super) fn items(&self) -> usize {
        self.buffer.len().checked_div(self.datatype.size()).unwrap_or(0)
    }
}

/// An access that has been checked.
pub(super) struct Access {
    pub view: Arc<View>,
    /// The bytes as the file has them.
    pub bytes: Buffer,
    /// Where they are in the view.
    pub indices: Range<usize>,
    data: Data,
    staged: Option<Vec<u8>>,
}

impl Access {
    fn etypes(&self) -> usize {
        self.bytes.len() / self.view.unit
    }

    fn placed(self, position: usize) -> Result<Self> {
        Ok(Self { indices: self.view.indices(position, self.bytes.len())?, ..self })
    }

    /// The status, after `moved` of the file's bytes have moved.
    pub fn finish(self, moved: usize) -> Result<Status> {
        let len = match (self.staged, self.data.direction) {
            (None, _) => moved,
            (Some(_), Direction::Write) => self.data.buffer.len(),
            (Some(mut staged), Direction::Read) => self.view.representation.unstage(&self.data, &mut staged, moved)?,
        };
        Ok(Status { len, ..Status::default() })
    }
}

impl File {
    /// Reads or writes on this rank alone.
    pub fn access(&self, at: At, data: Data) -> Result<Status> {
        let direction = data.direction;
        let access = self.place(at, self.check(at, data)?)?;
        let moved = self.independently(direction, &access)?;
        access.finish(moved)
    }

    /// Like [`File::access`], with a request that is complete already.
    pub fn start(&self, at: At, data: Data) -> Result<Request> {
        Request::spawn(&self.comm, Affinity::Anywhere, std::future::ready(Ok(self.access(at, data)?.len)))
    }

    /// Reads or writes together with the other ranks.
    pub fn access_all(&self, at: At, data: Data) -> Result<Status> {
        let (direction, access) = (data.direction, self.check(at, data));
        let _turn = self.await_turn();
        let access =
            if at == At::Shared { self.place_in_order(access) } else { access.and_then(|it| self.place(at, it)) };
        block_at(&self.comm, Site::File(&self.comm), self.collectively(direction, access))
    }

    /// Starts [`File::access_all`], which then moves while the program computes. `at` is not [`At::Shared`].
    pub fn start_all(self: &Arc<Self>, at: At, data: Data) -> Result<Request> {
        // The program's converters must run on its own thread, while its datatype still has a handle.
        if let Representation::Registered(_) = self.current_view().representation {
            return self.start(at, data);
        }
        let (direction, access) = (data.direction, self.check(at, data).and_then(|access| self.place(at, access)));
        let (file, ticket) = (self.clone(), self.ticket());
        Request::spawn(&self.comm, Affinity::Anywhere, async move {
            let _turn = file.turn(ticket).await;
            Ok(file.collectively(direction, access).await?.len)
        })
    }

    /// The first half of a split collective access, which does all the work.
    pub fn begin(&self, at: At, data: Data) -> Result<()> {
        self.require_no_split()?;
        let outcome = (data.direction, self.access_all(at, data)?);
        *lock(&self.split) = Some(outcome);
        Ok(())
    }

    /// The second half.
    pub fn end(&self, direction: Direction) -> Result<Status> {
        let begun = lock(&self.split).take_if(|begun| begun.0 == direction);
        let verb = if direction == Direction::Read { "read" } else { "write" };
        Ok(begun.ok_or_else(|| error!(Io, "no split collective {verb} has begun on the file"))?.1)
    }

    /// This rank's pointer, in etypes.
    pub fn position(&self) -> usize {
        self.position.load(Relaxed)
    }

    /// The shared pointer, in etypes.
    pub fn shared_position(&self) -> Result<usize> {
        self.shared.advance(&self.comm, 0)
    }

    /// Moves this rank's pointer, and returns it.
    pub fn seek(&self, etypes: i64, whence: Whence) -> Result<usize> {
        let target = self.target(etypes, whence, self.position())?;
        self.position.store(target, Relaxed);
        Ok(target)
    }

    /// Moves the shared pointer. Collective.
    pub fn seek_shared(&self, etypes: i64, whence: Whence) -> Result<()> {
        let _turn = self.await_turn();
        let both = (etypes as usize).wrapping_mul(3).wrapping_add(whence as usize);
        agree_now(&self.comm, Ok(()), Some(("offset and whence", both)))?;
        self.on_first_rank(|| self.target(etypes, whence, self.shared_position()?).map(|to| self.shared.set(to)))
    }

    fn target(&self, etypes: i64, whence: Whence, current: usize) -> Result<usize> {
        self.mode.allow_seeking()?;
        let from = match whence {
            Whence::Start => 0,
            Whence::Current => current,
            Whence::End => self.current_view().end(self.size()?),
        };
        let target = (from as i64).checked_add(etypes).and_then(|target| usize::try_from(target).ok());
        target.ok_or_else(|| error!(Arg, "argument offset: {etypes} from position {from} leads outside the view"))
    }

    fn check(&self, at: At, mut data: Data) -> Result<Access> {
        self.mode.allow(data.direction)?;
        if at != At::Shared {
            self.mode.allow_seeking()?;
        }
        let view = self.current_view();
        if view.map.tile.size() == 0 && !data.buffer.is_empty() {
            if data.direction == Direction::Write {
                bail!(Type, "the view's filetype is empty, so it has no place for {} bytes", data.buffer.len());
            }
            data.buffer = Buffer::empty();
        }
        let mut staged = view.representation.stage(&data)?;
        // SAFETY: the access owns the vector, whose bytes stay in place, and looks at them only when it ends.
        let of_staged = |bytes: &mut Vec<u8>| unsafe { Buffer::bytes(bytes.as_mut_ptr(), bytes.len()) };
        let bytes = staged.as_mut().map_or_else(|| data.buffer.clone(), of_staged);
        if !bytes.len().is_multiple_of(view.unit) {
            bail!(Type, "the data's {} bytes are no whole number of the view's etypes of {}", bytes.len(), view.unit);
        }
        Ok(Access { view, bytes, indices: 0..0, data, staged })
    }

    fn place(&self, at: At, access: Access) -> Result<Access> {
        let position = match at {
            At::Position(position) => position,
            At::Individual => self.position.fetch_add(access.etypes(), Relaxed),
            At::Shared => self.shared.advance(&self.comm, access.etypes())?,
        };
        access.placed(position)
    }

    /// Collective.
    fn place_in_order(&self, access: Result<Access>) -> Result<Access> {
        let (comm, me) = (&self.comm, self.comm.rank().index());
        let counts = comm.allgather_values(&[access.as_ref().map_or(0, Access::etypes)])?;
        let mut first = [if me == 0 { self.shared.advance(comm, counts.iter().sum())? } else { 0 }];
        comm.bcast_values(&mut first, Rank(0))?;
        access?.placed(first[0].saturating_add(counts[..me].iter().sum()))
    }
}
