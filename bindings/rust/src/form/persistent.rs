//! Operations that are set up once and started many times.

use rmpi_base::{Result, bail};

use super::flight::Flight;
use super::owned::{Anchored, Plan, Planned, abandon};
use super::{Action, Step};
use crate::{Buf, Comm, Status};

/// An operation that can be started again and again on the same two buffers, which it owns.
pub struct Persistent<S: Buf + Send + 'static, R: Buf + Send + 'static> {
    /// `None` only while it is dropped.
    parts: Option<(Flight, Anchored<(S, R)>)>,
    /// The items that the operation uses. The buffers themselves stay out of reach, or they could be resized.
    items: (*mut [S::Item], *mut [R::Item]),
    active: bool,
}

// SAFETY: the pointers lead into the buffers that it owns.
unsafe impl<S: Buf + Send, R: Buf + Send> Send for Persistent<S, R> {}

impl Comm {
    /// Sets up the operation that `describe` calls on the [`Plan`], with the items of `send` and `recv`. Pass an empty
    /// array for a buffer that it does not need.
    ///
    /// ```
    /// # use rmpi::prelude::*;
    /// # rmpi::run(|world| {
    /// let mut sum = world.persistent([0], [0], |plan, mine, sum| plan.all_reduce(mine, sum, Sum))?;
    /// for round in 0..3 {
    ///     sum.buffers()?.0[0] = round;
    ///     sum.start()?;
    ///     sum.wait()?;
    ///     assert_eq!(sum.buffers()?.1[0], round * world.size());
    /// }
    /// # Ok(()) });
    /// ```
    pub fn persistent<S: Buf + Send + 'static, R: Buf + Send + 'static>(
        &self,
        send: S,
        recv: R,
        describe: impl for<'a> FnOnce(Plan<'a>, &'a mut [S::Item], &'a mut [R::Item]) -> Result<Planned<'a>>,
    ) -> Result<Persistent<S, R>> {
        let mut buffers = Anchored::new((send, recv));
        // SAFETY: nothing else points into the buffers yet.
        let (send, recv) = unsafe { buffers.0.as_mut() };
        let items = (&raw mut *send.items_mut(), &raw mut *recv.items_mut());
        // SAFETY: the items live as long as `buffers`, which nothing touches from here on but through `items`.
        let (send, recv) = unsafe { (&mut *items.0, &mut *items.1) };
        let Step { action, checks, .. } = describe(Plan::new(self), send, recv)?.0;
        let is_receive = matches!(action, Action::Recv(..));
        let request = match action {
            Action::Collective(call) => self.in_turn(|raw| raw.init_collective(call))?,
            Action::Send(buffer, to, tag, mode) => self.live()?.send_init(buffer, to, tag, mode)?,
            Action::Recv(buffer, from, tag) => self.live()?.recv_init(buffer, from, tag)?,
        };
        Ok(Persistent { parts: Some((Flight { request, checks, is_receive }, buffers)), items, active: false })
    }
}

impl<S: Buf + Send, R: Buf + Send> Persistent<S, R> {
    /// Starts a round.
    #[inline]
    pub fn start(&mut self) -> Result<()> {
        self.idle()?;
        crate::comm::active()?;
        self.flight().request.start()?;
        self.active = true;
        Ok(())
    }

    /// Makes progress without blocking, and tells whether the round has ended.
    pub fn test(&self) -> bool {
        self.flight().test()
    }

    /// Waits for the round to end.
    #[inline]
    pub fn wait(&mut self) -> Result<Status> {
        self.active = false;
        self.flight().wait()
    }

    /// The items of the two buffers. Fails between a start and its wait.
    #[inline]
    #[allow(clippy::type_complexity)]
    pub fn buffers(&mut self) -> Result<(&mut [S::Item], &mut [R::Item])> {
        self.idle()?;
        // SAFETY: no round is under way, and none can start during this borrow.
        Ok(unsafe { (&mut *self.items.0, &mut *self.items.1) })
    }

    #[inline]
    fn idle(&self) -> Result<()> {
        if self.active {
            bail!(Request, "the persistent operation was started and has not been waited for");
        }
        Ok(())
    }

    #[inline]
    fn flight(&self) -> &Flight {
        &self.parts.as_ref().expect("it has not been dropped").0
    }
}

impl<S: Buf + Send, R: Buf + Send> Drop for Persistent<S, R> {
    fn drop(&mut self) {
        if let Some((flight, buffers)) = self.parts.take() {
            abandon(flight, Box::new(buffers));
        }
    }
}
