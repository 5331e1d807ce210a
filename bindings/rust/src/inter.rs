//! Intercommunicators, and spawning.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use rmpi_base::{Result, bail};
use rmpi_runtime::dynamic::{self, Program};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Buf, Comm, Data, Group, PointToPoint, Source, Status, status};

/// Joins two groups. Ranks in its sends and receives are those of the other group. For collectives and non-blocking
/// operations, [`merge`](Self::merge) it.
///
/// ```no_run
/// rmpi::run(|world| {
///     if let Some(parent) = rmpi::parent() {
///         return Ok(parent.send_value(&format!("child {}", world.rank()), 0, 0)?);
///     }
///     let children = world.spawn(std::env::current_exe()?, ["--quiet"], 2)?;
///     if world.rank() == 0 {
///         for child in 0..children.remote_size() {
///             println!("{}", children.recv_value::<String>(child, 0)?.0);
///         }
///     }
///     Ok(())
/// });
/// ```
#[derive(Debug)]
pub struct InterComm(Comm);

/// The ranks that have spawned this job. Only the first call gets them.
pub fn parent() -> Option<InterComm> {
    static TAKEN: std::sync::Once = std::sync::Once::new();
    let (raw, mut first) = (dynamic::parent()?.get().ok()?, None);
    TAKEN.call_once(|| first = Some(InterComm(Comm::new(raw))));
    first
}

impl Comm {
    /// Starts `ranks` processes of `program` as a new job, and waits until they have initialized. All ranks call it,
    /// and the arguments of rank 0 count. It needs `rmpirun`, beside this program or in `PATH`.
    pub fn spawn(
        &self,
        program: impl AsRef<OsStr>,
        arguments: impl IntoIterator<Item: AsRef<OsStr>>,
        ranks: usize,
    ) -> Result<InterComm> {
        let arguments = Vec::from_iter(arguments);
        let describe = || {
            let Ok(most @ 1..) = ranks.try_into() else { bail!(Arg, "cannot spawn {ranks} ranks") };
            let arguments = arguments.iter().map(|argument| argument.as_ref().as_bytes()).collect();
            Ok(vec![Program { command: program.as_ref().as_bytes(), arguments, most, info: None }])
        };
        self.in_turn(|raw| raw.spawn(0, describe)?.comm).map(|raw| InterComm(Comm::new(raw)))
    }

    /// Joins these ranks to another, disjoint communicator, whose ranks make the same call. The first ranks of the two
    /// meet under `tag` in `bridge`, in which the other one is `other`.
    pub fn join(&self, bridge: &Comm, other: usize, tag: u32) -> Result<InterComm> {
        let (_, tag) = status::destination(None, tag)?;
        let way = || Ok((&*bridge.raw, other.try_into().unwrap_or(i32::MAX), tag));
        self.in_turn(|raw| raw.join(0, way)).map(|raw| InterComm(Comm::new(raw)))
    }
}

impl InterComm {
    /// This process's number in its own group.
    pub fn rank(&self) -> usize {
        self.0.rank()
    }

    /// This process's group.
    pub fn group(&self) -> Group {
        self.0.group()
    }

    /// The number of ranks in the other group.
    pub fn remote_size(&self) -> usize {
        self.0.raw.partners()
    }

    /// A communicator of both groups, in which the one that says `high` comes second. All ranks of both call it.
    pub fn merge(&self, high: bool) -> Result<Comm> {
        self.0.in_turn(|raw| raw.merge(high)).map(Comm::new)
    }

    /// Waits for all ranks of both groups.
    pub fn barrier(&self) -> Result<()> {
        self.0.in_turn(|raw| raw.barrier())
    }

    /// As [`PointToPoint::send`].
    pub fn send(&self, data: &(impl Buf + ?Sized), to: usize, tag: u32) -> Result<()> {
        self.0.send(data, to, tag)
    }

    /// As [`PointToPoint::recv`].
    pub fn recv(
        &self,
        buffer: &mut (impl Buf + ?Sized),
        from: impl Into<Source>,
        tag: impl Into<Option<u32>>,
    ) -> Result<Status> {
        self.0.recv(buffer, from, tag)
    }

    /// As [`Comm::recv_vec`].
    pub fn recv_vec<T: Data>(&self, from: impl Into<Source>, tag: impl Into<Option<u32>>) -> Result<(Vec<T>, Status)> {
        self.0.recv_vec(from, tag)
    }

    /// As [`Comm::send_value`].
    pub fn send_value(&self, value: &(impl Serialize + ?Sized), to: usize, tag: u32) -> Result<()> {
        self.0.send_value(value, to, tag)
    }

    /// As [`Comm::recv_value`].
    pub fn recv_value<T: DeserializeOwned>(
        &self,
        from: impl Into<Source>,
        tag: impl Into<Option<u32>>,
    ) -> Result<(T, Status)> {
        self.0.recv_value(from, tag)
    }
}
