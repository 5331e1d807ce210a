//! The Sessions model. All sessions and the world model share one engine, which the first of them starts.

use rmpi_base::{Result, bail, error};

use crate::comm::MEMORY_KINDS;
use crate::engine::Engine;
use crate::errors::ErrhandlerSlot;
use crate::group::Group;
use crate::handle::Handle;
use crate::info::Info;
use crate::life::{self, ThreadLevel};
use crate::p2p::Outbox;

const LEVEL_KEY: &str = "thread_level";

/// One user's hold on MPI.
pub struct Session {
    level: ThreadLevel,
    /// Where the buffer for its communicators' buffered sends is attached.
    pub outbox: Outbox,
    /// What its errors do.
    pub errhandler: ErrhandlerSlot,
}

crate::object!(Session, "session", Session);

impl Session {
    /// The names of the process sets, which every session has.
    pub const PSETS: [&str; 2] = ["mpi://WORLD", "mpi://SELF"];

    /// Opens a session with the `thread_level` that `info` asks for, or else the highest. A process's first use of MPI
    /// waits for that of all others in the job.
    pub fn init(info: Option<&Info>, errhandler: ErrhandlerSlot) -> Result<Handle<Session>> {
        let level = info.and_then(|info| info.get(LEVEL_KEY)).map_or(Ok(ThreadLevel::Multiple), |name| {
            let level = ThreadLevel::ALL.into_iter().find(|level| level.name().eq_ignore_ascii_case(name.trim()));
            let names = ThreadLevel::ALL.map(ThreadLevel::name).join(", ");
            level.ok_or_else(|| error!(InfoValue, "argument info: the {LEVEL_KEY} {name:?} is none of {names}"))
        })?;
        life::acquire(level)?;
        Handle::new(Self { level, outbox: Outbox::default(), errhandler })
    }

    /// Closes a session. It waits for no other process, but sends what this one still holds if it is the last.
    pub fn finalize(handle: Handle<Session>) -> Result<()> {
        handle.remove()?.outbox.close()?;
        life::release(false)
    }

    /// The hints in use.
    pub fn info(&self) -> Info {
        [(LEVEL_KEY, self.level.name()), MEMORY_KINDS].into_iter().collect()
    }

    /// The members of the process set `name`, in any case. The group belongs to no session yet.
    pub fn pset(name: &str) -> Result<Group> {
        let job = Engine::get()?.job();
        match Self::PSETS.iter().position(|known| known.eq_ignore_ascii_case(name)) {
            Some(0) => Ok(Group::world(job.size() as u32)),
            Some(_) => Ok(Group::single(job.me)),
            None => bail!(Arg, "argument pset_name: {name:?} is none of {}", Self::PSETS.join(", ")),
        }
    }

    /// What is known of the process set `name`.
    pub fn pset_info(name: &str) -> Result<Info> {
        Ok([("mpi_size", Self::pset(name)?.size())].into_iter().collect())
    }
}
