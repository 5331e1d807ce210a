//! Messages from one rank to another.

use rmpi_base::{Result, bail, error};
use rmpi_runtime::p2p::{Message, Mode};
use rmpi_runtime::request::Request;

use crate::buf::{Checks, view};
use crate::form::{Action, Form, Step};
use crate::status::{destination, pattern};
use crate::{Buf, Comm, Data, Source, Status};

/// Sends and receives, in every [`Form`]. A destination of `None` sends nothing.
pub trait PointToPoint<'a>: Form<'a> {
    /// Sends `data`. It ends when the buffer is free again, which for a long message is once it is being received.
    #[inline(always)]
    fn send(self, data: &'a (impl Buf + ?Sized), to: impl Into<Option<usize>>, tag: u32) -> Result<Self::Done> {
        self.perform(sending(data.items(), to.into(), tag, Mode::Standard)?)
    }

    /// Like [`send`](Self::send), but never ends before a receive has matched the message.
    #[inline(always)]
    fn send_synchronous(
        self,
        data: &'a (impl Buf + ?Sized),
        to: impl Into<Option<usize>>,
        tag: u32,
    ) -> Result<Self::Done> {
        self.perform(sending(data.items(), to.into(), tag, Mode::Synchronous)?)
    }

    /// Receives into the start of `buffer`. A longer message is an error.
    #[inline(always)]
    fn recv(
        self,
        buffer: &'a mut (impl Buf + ?Sized),
        from: impl Into<Source>,
        tag: impl Into<Option<u32>>,
    ) -> Result<Self::Received> {
        // SAFETY: the borrow is exclusive.
        unsafe { self.recv_raw(buffer.items_mut(), from, tag) }
    }

    /// Like [`recv`](Self::recv), into memory that the borrow checker does not know of.
    ///
    /// # Safety
    /// `buffer` holds values, and stays valid until the operation has ended. Until then the program does not touch it.
    #[inline(always)]
    unsafe fn recv_raw<T: Data>(
        self,
        buffer: *mut [T],
        from: impl Into<Source>,
        tag: impl Into<Option<u32>>,
    ) -> Result<Self::Received> {
        let ((from, tag), mut checks) = (pattern(from.into(), tag.into())?, Checks::default());
        // SAFETY: the caller's promise.
        self.receive(unsafe { Step::new(Action::Recv(checks.view(buffer), from, tag), checks) })
    }
}

impl<'a, F: Form<'a>> PointToPoint<'a> for F {}

#[inline(always)]
fn sending<T: Data>(items: &[T], to: Option<usize>, tag: u32, mode: Mode) -> Result<Step<'_>> {
    let (to, tag) = destination(to, tag)?;
    // SAFETY: the step borrows the items and only reads them.
    Ok(unsafe { Step::new(Action::Send(view(items), to, tag, mode), Checks::default()) })
}

impl Comm {
    /// Sends and receives at once, with one tag, so that a ring of such calls cannot deadlock.
    #[inline]
    pub fn send_recv(
        &self,
        data: &(impl Buf + ?Sized),
        to: impl Into<Option<usize>>,
        buffer: &mut (impl Buf + ?Sized),
        from: impl Into<Source>,
        tag: u32,
    ) -> Result<Status> {
        let ((to, send_tag), (from, tag)) = (destination(to.into(), tag)?, pattern(from.into(), Some(tag))?);
        let mut checks = Checks::default();
        // SAFETY: the call ends within the borrows.
        unsafe {
            let incoming = (checks.view(buffer.items_mut()), from, tag);
            let completion = self.live()?.sendrecv((&view(data.items()), to, send_tag), incoming);
            checks.run(completion.and_then(|completion| completion.into_result()).map(Status::of))
        }
    }

    /// Receives a message of any length. No other thread can take it between measuring and receiving.
    pub fn recv_vec<T: Data>(&self, from: impl Into<Source>, tag: impl Into<Option<u32>>) -> Result<(Vec<T>, Status)> {
        let (from, tag) = pattern(from.into(), tag.into())?;
        let (message, probed) = self.live()?.matched_probe(from, tag, true)?.expect("a probe that waits finds");
        let (mut items, mut count) = (Vec::<T>::new(), Status::of(probed).count::<T>());
        let reserved = items.try_reserve_exact(count);
        if reserved.is_err() {
            count = 0;
        }
        let mut checks = Checks::default();
        // SAFETY: the vector has room, and outlives the receive.
        let buffer = unsafe { checks.view(std::ptr::slice_from_raw_parts_mut(items.as_mut_ptr(), count)) };
        let received = Request::wait(&mut Some(Message::irecv(message, buffer)?))?.into_result();
        reserved.map_err(|_| error!(NoMem, "cannot allocate {} bytes for a message", probed.len))?;
        if probed.len != count * T::PACKED {
            bail!(Type, "a message of {} bytes is no whole number of {}", probed.len, std::any::type_name::<T>());
        }
        let status = Status::of(received?);
        // SAFETY: the message has written that many items, and they are values if the checks pass.
        unsafe {
            assert_eq!(status.bytes, probed.len, "a message is as long as its probe said");
            checks.run(Ok(()))?;
            items.set_len(count);
        }
        Ok((items, status))
    }

    /// Waits for a message that a receive would match, and tells of it without receiving it.
    pub fn probe(&self, from: impl Into<Source>, tag: impl Into<Option<u32>>) -> Result<Status> {
        let (from, tag) = pattern(from.into(), tag.into())?;
        Ok(Status::of(self.live()?.probe(from, tag, true)?.expect("a probe that waits finds")))
    }

    /// Like [`probe`](Self::probe), but `None` if there is no such message yet.
    pub fn try_probe(&self, from: impl Into<Source>, tag: impl Into<Option<u32>>) -> Result<Option<Status>> {
        let (from, tag) = pattern(from.into(), tag.into())?;
        Ok(self.live()?.probe(from, tag, false)?.map(Status::of))
    }
}
