//! Completions, sleep, silent peers and the end of a lane.

use std::os::fd::BorrowedFd;
use std::time::{Duration, Instant};

use rmpi_base::{Class, Peer, Result, bail, error};
use rmpi_btl::{Header, Sink, Wake};
use rustix::event::{EventfdFlags, PollFd, PollFlags, Timespec, eventfd};

use crate::fabric::Completion;
use crate::params::TIMEOUT;
use crate::pool::Ticket;
use crate::transport::Lane;

/// The watchdog's visits in one timeout. Counting visits forgives the time for which the whole job was suspended.
const VISITS: u32 = 8;
/// A software provider copies inside the call that reads its queue, and reports nothing before the end. A call that
/// takes this long moved bytes, so the caller should not yield or sleep in the middle of the transfer.
const BUSY_REAP: Duration = Duration::from_micros(5);
/// After a pause this long, caches are cold, and one slow call proves nothing.
const COLD_AFTER: Duration = Duration::from_millis(1);
/// So many slow calls in a row then do.
const BUSY_STREAK: u32 = 3;
/// How long the provider may refuse all that is left at the end. It does so for ever if the peer has closed.
const GOODBYE_PATIENCE: Duration = Duration::from_secs(1);
/// How long a send slot keeps its memory unused, so that one burst does not cost megabytes for good.
const KEEP_SLOTS: Duration = Duration::from_secs(5);

/// After so many sleeps without a completion the lane looks for a caller that it cannot accept, and after as many more
/// that all find one, it gives up.
const RESTLESS_SLEEPS: u32 = 256;

/// Tells from the length of the calls that read the queue whether a provider is copying.
#[derive(Default)]
pub(crate) struct Pulse {
    last_beat: Option<Instant>,
    last_call: Option<Instant>,
    streak: u32,
}

impl Pulse {
    /// Follows a call that began at `start`, and that `reported` something or not.
    fn beats(&mut self, start: Instant, reported: bool) -> bool {
        let end = Instant::now();
        if self.last_call.replace(end).is_none_or(|last| start - last >= COLD_AFTER) {
            self.streak = 0;
        }
        self.streak = if end - start > BUSY_REAP { self.streak.saturating_add(1) } else { 0 };
        let is_warm = self.last_beat.is_some_and(|last| start - last < COLD_AFTER);
        let beats = reported || self.streak >= if is_warm { 1 } else { BUSY_STREAK };
        if beats {
            (self.last_beat, self.streak) = (Some(end), 0);
        }
        beats
    }
}

/// Decides when to look for silent peers.
pub(crate) struct Watchdog {
    timeout: Duration,
    last_visit: Instant,
    /// The sleeps since the last completion.
    sleeps: u32,
}

impl Watchdog {
    pub fn new(timeout: Duration) -> Self {
        Self { timeout, last_visit: Instant::now(), sleeps: 0 }
    }

    /// A provider that has no descriptor for a caller says nothing. It only never lets the rank sleep.
    fn before_sleep(&mut self, wake: Wake) -> Result<()> {
        self.sleeps += 1;
        if self.sleeps >= RESTLESS_SLEEPS {
            let is_called = wake == Wake::Now || await_readable(wake, 0);
            match is_called.then(|| eventfd(0, EventfdFlags::CLOEXEC)) {
                Some(Err(_)) if self.sleeps < 2 * RESTLESS_SLEEPS => {}
                Some(Err(cause)) => bail!(Other, "the ofi transport cannot accept a connection: {cause}"),
                _ => self.sleeps = 0,
            }
        }
        Ok(())
    }

    fn due(&mut self) -> bool {
        let due = !self.timeout.is_zero() && self.last_visit.elapsed() >= self.timeout / VISITS;
        if due {
            self.last_visit = Instant::now();
        }
        due
    }
}

impl Lane {
    #[inline]
    pub fn poll(&mut self, sink: &mut impl Sink) -> Result<bool> {
        self.round += 1;
        let mut moved = !self.waiting.is_empty() && self.flush()?;
        let start = self.remote.active().then(Instant::now);
        self.endpoint.reap(&mut self.ended)?;
        if start.is_some() {
            self.spares.iter().try_for_each(|spare| spare.reap(&mut self.ended))?;
        }
        moved |= start.is_some_and(|start| self.pulse.beats(start, !self.ended.is_empty()));
        while let Some(completion) = self.ended.pop_front() {
            self.complete(completion, sink)?;
            (moved, self.watchdog.sleeps) = (true, 0);
        }
        self.remote.cache.tidy();
        if !self.unposted.is_empty() {
            self.post_receives()?;
        }
        if self.remote.copying() {
            self.post_copies()?;
        }
        if (self.sending() || self.remote.copying()) && self.watchdog.due() {
            self.find_silent()?;
        }
        Ok(moved)
    }

    #[inline]
    fn complete(&mut self, Completion { context, outcome }: Completion, sink: &mut impl Sink) -> Result<()> {
        match self.pool.ticket(context) {
            Some(ticket @ Ticket::Receive(slot)) => {
                self.unposted.push(slot);
                // A stranger can make a receive fail, with a message that is too long or breaks off.
                let Some(len) = outcome.ok().filter(|&len| len <= self.pool.shape.slot) else { return Ok(()) };
                // SAFETY: the receive has ended.
                let Some(message) = self.seal.open(unsafe { self.pool.bytes(ticket, len) }) else { return Ok(()) };
                self.links.reach(message.from, &self.endpoint)?.accept(message, sink)
            }
            Some(Ticket::Send(slot)) => {
                let Some(peer) = self.destination[slot] else { return Ok(()) };
                let link = &mut self.links[peer];
                self.free.push(slot);
                link.slots -= 1;
                link.silence = 0;
                link.connected = true;
                self.loans[slot].drain(..).for_each(|loan| sink.copied(loan.body.token, Ok(())));
                outcome.map(drop).or_else(|cause| if link.left { Ok(()) } else { Err(link.blame(peer, cause)) })
            }
            Some(Ticket::Copy(index)) => {
                self.piece_ended(index, outcome.map(drop), sink);
                Ok(())
            }
            None => outcome.map(drop).map_err(|cause| cause.context(format_args!("{} failed", self.endpoint.offer))),
        }
    }

    pub fn post_receives(&mut self) -> Result<()> {
        while let Some(&slot) = self.unposted.last() {
            // SAFETY: the slot is not touched again until its completion.
            if !unsafe { self.endpoint.receive(self.pool.operation(Ticket::Receive(slot), self.pool.shape.slot)) }? {
                break;
            }
            self.unposted.pop();
        }
        Ok(())
    }

    #[cold]
    fn find_silent(&mut self) -> Result<()> {
        for peer in self.links.known.clone() {
            let link = &mut self.links[peer];
            link.silence = if link.busy() { link.silence + 1 } else { 0 };
            if link.silence > VISITS {
                let cause = error!(
                    ProcAborted,
                    "no answer for {} s to this rank's {}; if that rank runs, check the firewall and \
                     btl_ofi_if_include, or raise {}",
                    self.watchdog.timeout.as_secs(),
                    self.endpoint.offer,
                    TIMEOUT.name()
                );
                return Err(link.blame(peer, cause));
            }
        }
        Ok(())
    }

    fn release_cold_slots(&mut self) {
        if self.cold.1.elapsed() >= KEEP_SLOTS {
            // SAFETY: the slots are free.
            self.free[..self.cold.0].iter().for_each(|&slot| unsafe { self.pool.release(Ticket::Send(slot)) });
            self.cold = (self.free.len(), Instant::now());
        }
    }

    pub fn prepare_sleep(&mut self) -> Result<Wake> {
        self.flush()?;
        self.release_cold_slots();
        let wake = self.endpoint.arm();
        self.watchdog.before_sleep(wake)?;
        self.endpoint.reap(&mut self.ended)?;
        // The descriptor tells neither that the provider has room again, nor of the further rails.
        let refused = !self.waiting.is_empty() || !self.unposted.is_empty() || self.remote.refused();
        let striping = !self.spares.is_empty() && self.remote.active();
        Ok(match wake {
            _ if !self.ended.is_empty() => Wake::Now,
            Wake::Readable(_) if refused || striping => Wake::Timer,
            wake => wake,
        })
    }

    /// Sends each known peer a last message and waits until it has that, or has said goodbye itself. Closing a socket
    /// before would discard what the kernel has not delivered.
    ///
    /// On verbs the peer has whatever has completed, and a last message would do harm: `ofi_rxm` can crash if one
    /// arrives while it closes. For the same reason nothing is left unread.
    pub fn say_goodbye(&mut self) {
        let mut told = if self.endpoint.offer.layers().next() == Some("verbs") { usize::MAX } else { 0 };
        let mut last_posted = Instant::now();
        loop {
            let polled = self.poll(&mut Discard);
            while let Some(&peer) = self.links.known.get(told).filter(|_| !self.free.is_empty()) {
                self.start_message(peer);
                told += 1;
            }
            let mut busy = self.links.known.iter().map(|&peer| &self.links[peer]).filter(|link| link.busy()).peekable();
            if busy.peek().is_none() && polled != Ok(true) {
                return;
            }
            // What the provider has taken is left to the watchdog.
            if polled.is_ok() && busy.any(|link| link.slots > link.unsent.len()) {
                last_posted = Instant::now();
            }
            match polled {
                Ok(true) => continue,
                Err(ref cause) if cause.class() == Class::ProcAborted => return,
                _ if last_posted.elapsed() > GOODBYE_PATIENCE => return,
                _ => self.nap(),
            }
        }
    }

    fn nap(&mut self) {
        match self.prepare_sleep() {
            Ok(Wake::Now) => {}
            wake => _ = await_readable(wake.unwrap_or(Wake::Timer), 1_000_000),
        }
    }
}

/// Waits at most so many nanoseconds for the descriptor of an open endpoint, if it has given one.
fn await_readable(wake: Wake, tv_nsec: i64) -> bool {
    let mut readable = match wake {
        // SAFETY: the descriptor is open as long as the endpoint.
        Wake::Readable(fd) => Some(PollFd::from_borrowed_fd(unsafe { BorrowedFd::borrow_raw(fd) }, PollFlags::IN)),
        _ => None,
    };
    // An interruption only shortens the wait.
    rustix::event::poll(readable.as_mut_slice(), Some(&Timespec { tv_sec: 0, tv_nsec })) == Ok(1)
}

/// Takes what arrives after the layer above has gone.
struct Discard;

impl Sink for Discard {
    fn frame(&mut self, _: Peer, _: Header, _: &[u8]) {}

    fn copied(&mut self, _: u64, _: Result<()>) {}
}
