//! The table of a [`Btl`].

use std::ffi::c_int;
use std::ptr;

use rmpi_base::{Peer, Result, bail};
use rmpi_btl::{Body, Btl, Direction, Header, Key, Region, Route, Sink, Transfer, Urgency, Wake};
use rmpi_mca::{Component, Settings};

use super::{describe, guard, settings};
use crate::table::{self, Opaque};

/// A transport that [`export_btl!`](crate::export_btl) can export. It is dropped when MPI ends. It is never lent a
/// body, and [`Wake::Doorbell`] counts as [`Wake::Timer`].
pub trait LoadableBtl: Btl + Send + Sized {
    /// Its name, priority and parameters.
    const COMPONENT: &'static Component;

    /// Opens one lane, and publishes its card.
    fn open(settings: &Settings, job: Job) -> Result<Self>;

    /// Whether it serves `peer`; both ends agree. It is asked once all ranks have opened.
    fn reaches(&mut self, peer: Peer) -> Result<bool>;
}

/// The job, as one lane of a transport sees it.
pub struct Job(&'static table::Job);

impl Job {
    /// This process.
    pub fn me(&self) -> Peer {
        Peer(self.0.rank)
    }

    /// The node of each rank. Its length is the size of the job.
    pub fn node_of(&self) -> &[u32] {
        // SAFETY: the job has this many.
        unsafe { table::items(self.0.node_of, self.0.size as usize) }
    }

    /// A process opens a transport once for each of its lanes. Frames pass between lanes of the same number.
    pub fn lane(&self) -> usize {
        self.0.lane as usize
    }

    /// Random bytes that only the job's ranks know.
    pub fn secret(&self) -> [u8; 16] {
        self.0.secret
    }

    /// In [`LoadableBtl::open`]: makes this lane's card, such as its address, known to all ranks.
    pub fn publish(&self, card: &[u8]) -> Result<()> {
        // SAFETY: the function copies the card.
        if unsafe { (self.0.publish)(self.0.context, card.as_ptr(), card.len()) } < 0 {
            bail!(Other, "the launcher does not take a card of {} bytes", card.len());
        }
        Ok(())
    }

    /// After [`LoadableBtl::open`]: the card of `peer`, which is empty if it has published none.
    pub fn lookup(&self, peer: Peer) -> Result<Vec<u8>> {
        let mut card = vec![0; 256];
        loop {
            // SAFETY: the card has this much room.
            let len = unsafe { (self.0.lookup)(self.0.context, peer.0, card.as_mut_ptr(), card.len()) };
            let Ok(len) = usize::try_from(len) else {
                bail!(Other, "the launcher does not give the card of rank {peer}")
            };
            let fits = len <= card.len();
            card.resize(len, 0);
            if fits {
                return Ok(card);
            }
        }
    }
}

impl Body for &table::Body {
    fn size(&self) -> usize {
        self.len
    }

    fn contiguous(&self) -> Option<*const u8> {
        Some(self.bytes).filter(|bytes| !bytes.is_null())
    }

    unsafe fn pack(&self, to: *mut u8) {
        // SAFETY: the caller gives the room.
        unsafe { (self.pack)(self.context, to) }
    }
}

/// rmpi's sink, for one poll.
struct HostSink<'a>(&'a table::Sink);

impl Sink for HostSink<'_> {
    fn frame(&mut self, from: Peer, header: Header, body: &[u8]) {
        // SAFETY: the poll has not ended.
        unsafe { (self.0.frame)(self.0.context, from.0, &header.into(), body.as_ptr(), body.len()) }
    }

    fn copied(&mut self, token: u64, outcome: Result<()>) {
        let failure = outcome.err().map(|failure| table::c_string(&failure.to_string()));
        // SAFETY: as above.
        unsafe { (self.0.copied)(self.0.context, token, failure.as_ref().map_or(ptr::null(), |it| it.as_ptr())) }
    }
}

fn direction(writes: bool) -> Direction {
    if writes { Direction::Write } else { Direction::Read }
}

/// Defines the table's functions that take an open transport, which each body sees as `$btl`.
macro_rules! functions {
    ($(fn $name:ident($btl:ident $(, $argument:ident: $type:ty)*) $(-> $result:ty)? $body:block)*) => {$(
        unsafe extern "C" fn $name<B: LoadableBtl>(state: Opaque $(, $argument: $type)*) $(-> $result)? {
            // SAFETY: `open` has made the state, and rmpi makes one call at a time.
            let $btl = unsafe { &mut *state.cast::<B>() };
            $body
        }
    )*};
}

functions! {
    fn reaches(btl, peer: u32, limits: &mut table::Limits) -> c_int {
        guard(|| {
            let found = btl.reaches(Peer(peer))?.then(|| btl.limits(Peer(peer)));
            found.inspect(|found| *limits = table::Limits { max_body: found.max_body, eager: found.eager });
            Ok(found.is_some().into())
        })
    }

    fn send(btl, to: u32, header: &table::Header, body: &table::Body, urgent: bool) -> c_int {
        let urgency = if urgent { Urgency::Now } else { Urgency::Soon };
        guard(|| Ok(table::number(table::POSTS, btl.send(Peer(to), header.into(), body, urgency)?)))
    }

    fn poll(btl, sink: &table::Sink) -> c_int {
        guard(|| btl.poll(&mut HostSink(sink)).map(c_int::from))
    }

    fn prepare_sleep(btl, descriptor: &mut c_int) -> c_int {
        guard(|| match btl.prepare_sleep()? {
            Wake::Now => Ok(table::WAKE_NOW),
            Wake::Readable(own) => {
                *descriptor = own;
                Ok(table::WAKE_READABLE)
            }
            Wake::Doorbell | Wake::Timer => Ok(table::WAKE_TIMER),
        })
    }

    fn flush(btl) -> c_int {
        guard(|| btl.flush().map(|()| 0))
    }

    fn needs_poll(btl) -> bool {
        btl.needs_poll()
    }

    fn expose(btl, peer: u32, base: *mut u8, len: usize, writable: bool, region: &mut table::Region) -> bool {
        // SAFETY: rmpi keeps the memory until it withdraws the region.
        let exposed = unsafe { btl.expose(Peer(peer), base, len, direction(writable)) };
        exposed.map(|Region { key, handle }| *region = table::Region { key: key.0, handle }).is_some()
    }

    fn withdraw(btl, peer: u32, region: &table::Region) {
        btl.withdraw(Peer(peer), Region { key: Key(region.key), handle: region.handle });
    }

    fn route(btl, peer: u32, key: &[u64; 3], local: *mut u8, len: usize) -> usize {
        match btl.route(Peer(peer), &Key(*key), local, len) {
            Route::Frames => 0,
            Route::Read => len,
            Route::Split(read) => read,
        }
    }

    fn copy(btl, peer: u32, transfer: &table::Transfer) -> c_int {
        let table::Transfer { local, key, offset, len, token, writes } = *transfer;
        let transfer = Transfer { direction: direction(writes), local, key: Key(key), offset, len, token };
        // SAFETY: rmpi keeps the memory until the transfer has ended.
        guard(|| Ok(table::number(table::COPIES, unsafe { btl.copy(Peer(peer), transfer) }?)))
    }
}

unsafe extern "C" fn open<B: LoadableBtl>(
    host: &'static table::Host,
    job: &'static table::Job,
    state: &mut Opaque,
) -> c_int {
    guard(|| {
        // SAFETY: rmpi opens this component.
        let settings = unsafe { settings(host, B::COMPONENT) }?;
        *state = Box::into_raw(Box::new(B::open(&settings, Job(job))?)).cast();
        Ok(0)
    })
}

unsafe extern "C" fn close<B>(state: Opaque) {
    // SAFETY: `open` has made the state, and this is the last call.
    drop(unsafe { Box::from_raw(state.cast::<B>()) });
}

#[doc(hidden)]
pub fn btl_table<B: LoadableBtl>() -> table::Component {
    let btl = table::Btl {
        open: open::<B>,
        close: close::<B>,
        reaches: reaches::<B>,
        send: send::<B>,
        poll: poll::<B>,
        prepare_sleep: prepare_sleep::<B>,
        flush: Some(flush::<B>),
        needs_poll: Some(needs_poll::<B>),
        expose: Some(expose::<B>),
        withdraw: Some(withdraw::<B>),
        route: Some(route::<B>),
        copy: Some(copy::<B>),
    };
    table::Component { btl: Box::leak(Box::new(btl)), ..describe(B::COMPONENT) }
}
