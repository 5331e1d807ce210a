//! The side that owns the memory.

use bytemuck::bytes_of;
use rmpi_base::{Error, Rank, Result, error};
use rmpi_datatype::{Buffer, Datatype, Primitive};
use rmpi_osc::{Access, Attempt, Host, Lock, Place};
use rustc_hash::FxHashMap;

use crate::wire::{BATCH, Piece, Record, Refusal, Signal};

/// An origin that waits for a lock, with the batches that wait behind it.
struct Waiter {
    origin: Rank,
    lock: Lock,
    attempt: Attempt,
    batches: Vec<Vec<u8>>,
}

/// Serves the batches that come for one rank of one window.
#[derive(Default)]
pub struct Server {
    held: FxHashMap<Rank, Lock>,
    /// The oldest first.
    waiters: Vec<Waiter>,
    /// Each origin's last aim, or why it was refused.
    aims: FxHashMap<Rank, Result<Buffer, Refusal>>,
    /// To be sent, in order.
    answers: Vec<(Rank, Vec<u8>)>,
}

#[cold]
fn malformed(origin: Rank) -> Error {
    error!(Intern, "rank {origin} sent one-sided operations that break the protocol")
}

impl Server {
    /// Takes the next batch of `origin`, which is a rank of the window. An error means that the job cannot go on.
    pub fn accept(&mut self, host: &impl Host, origin: Rank, batch: Vec<u8>) -> Result<()> {
        if Signal::first_of(&batch) == Some(Signal::Post) {
            host.control().post(origin);
            host.wake();
            return Ok(());
        }
        self.enter(host, origin, batch)?;
        self.retry(host)
    }

    fn enter(&mut self, host: &impl Host, origin: Rank, batch: Vec<u8>) -> Result<()> {
        match (self.waiters.iter_mut().find(|waiter| waiter.origin == origin), Signal::first_of(&batch)) {
            (Some(waiter), _) => waiter.batches.push(batch),
            (None, Some(Signal::Lock(_))) if self.held.contains_key(&origin) => return Err(malformed(origin)),
            (None, Some(Signal::Lock(lock))) => {
                self.waiters.push(Waiter { origin, lock, attempt: Attempt::new(lock), batches: vec![batch] });
            }
            (None, _) => self.serve(host, origin, &batch)?,
        }
        Ok(())
    }

    /// Serves the origins whose locks have become free.
    pub fn retry(&mut self, host: &impl Host) -> Result<()> {
        let granted = |waiter: &mut Waiter| waiter.attempt.poll(host.control(), || host.wake());
        while let Some(at) = self.waiters.iter_mut().position(granted) {
            let Waiter { origin, lock, batches, .. } = self.waiters.remove(at);
            self.held.insert(origin, lock);
            let mut batches = batches.into_iter();
            let first = batches.next().expect("a batch has asked for the lock");
            let mut behind_lock = &first[..];
            Record::read(&mut behind_lock).ok_or_else(|| malformed(origin))?;
            self.serve(host, origin, behind_lock)?;
            batches.try_for_each(|batch| self.enter(host, origin, batch))?;
        }
        Ok(())
    }

    /// Whether [`Server::retry`] has yet to grant a lock.
    pub fn is_waiting(&self) -> bool {
        !self.waiters.is_empty()
    }

    /// Takes the answers that are ready, with their origins.
    pub fn answers(&mut self) -> impl Iterator<Item = (Rank, Vec<u8>)> {
        self.answers.drain(..)
    }

    fn serve(&mut self, host: &impl Host, origin: Rank, mut rest: &[u8]) -> Result<()> {
        let mut answer = vec![0; size_of::<Refusal>()];
        while !rest.is_empty() {
            match Record::read(&mut rest).ok_or_else(|| malformed(origin))? {
                Record::Signal(Signal::Post | Signal::Lock(_)) => return Err(malformed(origin)),
                Record::Signal(Signal::Complete) => {
                    host.control().complete();
                    host.wake();
                }
                Record::Signal(Signal::Unlock) => {
                    if host.control().unlock(self.held.remove(&origin).ok_or_else(|| malformed(origin))?) {
                        host.wake();
                    }
                }
                Record::Aim { offset, count, datatype } => {
                    self.aims.insert(origin, find(host, Place { offset, count, datatype: &datatype })?);
                }
                Record::Piece(piece, data) => self.perform(host, origin, piece, data, &mut answer)?,
            }
        }
        self.answers.push((origin, answer));
        Ok(())
    }

    fn perform(&self, host: &impl Host, origin: Rank, piece: Piece, data: &[u8], answer: &mut Vec<u8>) -> Result<()> {
        let Piece { verb, at, len, .. } = piece;
        let target = match self.aims.get(&origin) {
            _ if !piece.aimed => {
                find(host, Place { offset: at, count: len, datatype: Datatype::predefined(Primitive::Byte) })?
            }
            Some(Ok(aim)) if at.checked_add(len).is_some_and(|end| end <= aim.len()) => Ok(aim.slice(at, len)),
            Some(Err(refusal)) => Err(*refusal),
            _ => return Err(malformed(origin)),
        };
        let (start, fetched) = (answer.len(), if piece.fetches { len } else { 0 });
        if start + fetched > size_of::<Refusal>() + BATCH {
            return Err(malformed(origin));
        }
        answer.resize(start + fetched, 0);
        match target {
            Ok(target) => {
                // SAFETY: both outlive the access, which only reads the data.
                let (data, result) = unsafe {
                    let result = Buffer::bytes(answer.as_mut_ptr().add(start), fetched);
                    (Buffer::bytes(data.as_ptr().cast_mut(), data.len()), result)
                };
                Access { verb, data, result }.perform(&target, host.control());
            }
            Err(refusal) if answer.starts_with(&[0; size_of::<Refusal>()]) => {
                answer[..size_of::<Refusal>()].copy_from_slice(bytes_of(&refusal));
            }
            Err(_) => {}
        }
        Ok(())
    }
}

fn find(host: &impl Host, place: Place<'_>) -> Result<Result<Buffer, Refusal>> {
    let refusal = || place.span().map_or([place.offset as u64, u64::MAX], |(start, len)| [start as u64, len as u64]);
    Ok(host.memory(place)?.ok_or_else(refusal))
}
