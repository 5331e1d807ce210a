//! How the ranks of a file keep in step: turns for collective calls, and agreement on their outcomes.

use std::future::poll_fn;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::task::Poll;

use bytemuck::Pod;
use rmpi_base::{Class, Error, Result, bail};
use rmpi_datatype::{Buffer, Datatype, Operation, Primitive};

use super::File;
use crate::coll::{Blocks, Call, Exchange, Gather, Reduce, Reduction, Root};
use crate::comm::Comm;
use crate::hang::Site;
use crate::request::block_at;

/// How much of a failure's sentence the other ranks get.
const SENTENCE: usize = 512;

#[derive(Default)]
pub(super) struct Turns {
    issued: AtomicUsize,
    serving: AtomicUsize,
}

/// The right to communicate collectively on a file's communicator.
pub(super) struct Turn<'a>(&'a File);

impl File {
    /// A place in the order of collective calls, which must be taken up by [`File::turn`].
    pub(super) fn ticket(&self) -> usize {
        self.turns.issued.fetch_add(1, SeqCst)
    }

    pub(super) async fn turn(&self, ticket: usize) -> Turn<'_> {
        poll_fn(|_| if self.turns.serving.load(SeqCst) == ticket { Poll::Ready(()) } else { Poll::Pending }).await;
        Turn(self)
    }

    pub(super) fn await_turn(&self) -> Turn<'_> {
        block_at(&self.comm, Site::File(&self.comm), self.turn(self.ticket()))
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        let turns = &self.0.turns;
        if turns.serving.fetch_add(1, SeqCst) + 1 != turns.issued.load(SeqCst) {
            self.0.comm.lane.doorbell.ring();
        }
    }
}

/// # Safety
/// The values outlive all use of the buffer, which is written only if they may be.
pub(super) unsafe fn bytes_of<T: Pod>(values: *const [T]) -> Buffer {
    // SAFETY: the caller's promise; any bytes are a `Pod` value.
    unsafe { Buffer::bytes(values.cast_mut().cast(), values.len() * size_of::<T>()) }
}

/// Runs the collective that `call` makes of the bytes of `values`.
async fn in_place<T: Pod>(comm: &Arc<Comm>, values: &mut [T], call: impl FnOnce(Buffer) -> Call) -> Result<()> {
    // SAFETY: the call ends within the borrow, since the futures of this module all run to their ends.
    let request = comm.start_collective(call(unsafe { bytes_of(&raw mut *values) }))?;
    request.completion().await.map(drop)
}

/// Every rank's `value`.
pub(super) async fn allgather<T: Pod>(comm: &Arc<Comm>, value: T) -> Result<Vec<T>> {
    let mut all = vec![value; comm.partners()];
    in_place(comm, &mut all, |all| Call::Allgather(Gather { send: None, recv: Blocks::even(all, comm.partners()) }))
        .await?;
    Ok(all)
}

/// Sends each rank its one of `values`, and returns what the ranks have sent.
pub(super) async fn alltoall<T: Pod>(comm: &Arc<Comm>, values: &[T]) -> Result<Vec<T>> {
    let (mut all, ranks) = (vec![T::zeroed(); values.len()], values.len());
    // SAFETY: the call ends within the borrow, and only reads these.
    let send = Some(Blocks::even(unsafe { bytes_of(values) }, ranks));
    in_place(comm, &mut all, |all| Call::Alltoall(Exchange { send, recv: Blocks::even(all, ranks) })).await?;
    Ok(all)
}

/// Passes `outcome` on if it is good on all ranks and all give the `same` number, which has this name. Otherwise every
/// rank gets the failure of the lowest that has one.
pub(super) async fn agree<T>(comm: &Arc<Comm>, outcome: Result<T>, same: Option<(&str, usize)>) -> Result<T> {
    let (me, (what, number)) = (comm.rank().index(), same.unwrap_or_default());
    let mut least = [if outcome.is_err() { me as i64 } else { i64::MAX }, number as i64, !number as i64];
    let op = Reduction::predefined(Operation::Min, Datatype::predefined(Primitive::Int64))?;
    in_place(comm, &mut least, |recv| Call::Allreduce(Reduce { send: None, recv, op })).await?;
    let failed = match least {
        [i64::MAX, low, high] if low != !high => bail!(NotSame, "the ranks do not all give the same {what}"),
        [i64::MAX, ..] => return outcome,
        [rank, ..] => rank as usize,
    };
    let mut report = Vec::new();
    if let Err(error) = &outcome {
        report.push(error.class() as u8);
        report.extend(error.to_string().bytes());
    }
    report.resize(SENTENCE, 0);
    in_place(comm, &mut report, |report| Call::Bcast(report, Root::at(failed))).await?;
    let (class, sentence) = (Class::ALL[usize::from(report[0])], String::from_utf8_lossy(&report[1..]));
    match outcome {
        Err(own) if own.class() == class => Err(own),
        _ => Err(Error::new(class, format_args!("on rank {failed}: {}", sentence.trim_end_matches('\0')))),
    }
}

/// [`agree`], blocking.
pub(super) fn agree_now<T>(comm: &Arc<Comm>, outcome: Result<T>, same: Option<(&str, usize)>) -> Result<T> {
    block_at(comm, Site::File(comm), agree(comm, outcome, same))
}
