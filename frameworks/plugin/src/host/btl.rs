//! A transport's table as a [`Btl`].

use std::ffi::{c_char, c_int, c_void};
use std::ptr;

use rmpi_base::{Peer, Result, error};
use rmpi_boot::Boot;
use rmpi_btl::{Body, Btl, Copied, Direction, Header, Key, Limits, Post, Region, Route, Sink, Transfer, Urgency, Wake};
use rmpi_mca::Settings;

use super::{Plugin, failed};
use crate::table::{self, Opaque};

/// The least [`Limits::max_body`].
const LEAST_BODY: usize = 256;

/// One lane of a loaded transport.
pub struct Transport {
    plugin: &'static Plugin,
    table: &'static table::Btl,
    state: Opaque,
    /// By peer, for those that it has said it reaches.
    limits: Vec<Option<Limits>>,
}

// SAFETY: the header lets any thread call a transport.
unsafe impl Send for Transport {}

/// Where the ranks' cards for one lane of one transport are kept.
struct Cards {
    boot: &'static dyn Boot,
    key: String,
}

unsafe extern "C" fn publish(cards: Opaque, card: *const u8, len: usize) -> c_int {
    // SAFETY: the transport passes its job's context and its own bytes.
    let (cards, card) = unsafe { (&*cards.cast::<Cards>(), table::items(card, len)) };
    cards.boot.publish(&cards.key, card).map_or_else(|cause| failed(cause.to_string()), |()| 0)
}

unsafe extern "C" fn lookup(cards: Opaque, peer: u32, to: *mut u8, room: usize) -> isize {
    // SAFETY: as in `publish`.
    let cards = unsafe { &*cards.cast::<Cards>() };
    match cards.boot.lookup(Peer(peer), &cards.key).map(Option::unwrap_or_default) {
        Ok(card) => {
            // SAFETY: the transport gives this much room.
            unsafe { to.copy_from(card.as_ptr(), card.len().min(room)) };
            card.len() as isize
        }
        Err(cause) => failed(cause.to_string()) as isize,
    }
}

unsafe extern "C" fn pack<B: Body>(body: *const c_void, to: *mut u8) {
    // SAFETY: the context is the body that is being sent, and the transport gives room for it.
    unsafe { (*body.cast::<B>()).pack(to) }
}

/// The context of a [`table::Sink`].
struct Arrivals<'a> {
    sink: &'a mut dyn Sink,
    limits: &'a [Option<Limits>],
    stranger: Option<u32>,
}

unsafe extern "C" fn frame(arrivals: Opaque, from: u32, header: &table::Header, body: *const u8, len: usize) {
    // SAFETY: the transport passes the sink's context and its own bytes.
    let (arrivals, body) = unsafe { (&mut *arrivals.cast::<Arrivals>(), table::items(body, len)) };
    match arrivals.limits.get(from as usize) {
        Some(Some(_)) => arrivals.sink.frame(Peer(from), header.into(), body),
        _ => arrivals.stranger = Some(from),
    }
}

unsafe extern "C" fn copied(arrivals: Opaque, token: u64, failure: *const c_char) {
    // SAFETY: as in `frame`.
    let (arrivals, cause) = unsafe { (&mut *arrivals.cast::<Arrivals>(), table::string(failure)) };
    arrivals.sink.copied(token, if failure.is_null() { Ok(()) } else { Err(error!(Other, "{cause}")) });
}

impl Transport {
    /// Opens one lane of `plugin`, which is a btl. After the job's next fence it can say whom it reaches.
    pub fn open(plugin: &'static Plugin, settings: &Settings, boot: &'static dyn Boot, lane: usize) -> Result<Self> {
        let (table, job) = (plugin.btl.expect("the caller has selected a btl"), boot.job());
        let cards = Box::new(Cards { boot, key: format!("btl.{}.{lane}", plugin.component.name) });
        let lent = Box::new(table::Job {
            rank: job.me.0,
            size: job.size() as u32,
            lane: lane as u32,
            node_of: job.node_of.as_ptr(),
            secret: job.secret,
            context: Box::into_raw(cards).cast(),
            publish,
            lookup,
        });
        let mut state = ptr::null_mut();
        // SAFETY: the loader has checked the table.
        plugin.answer("open", unsafe { (table.open)(plugin.host(settings), Box::leak(lent), &mut state) }, &[()])?;
        Ok(Self { plugin, table, state, limits: vec![None; job.size()] })
    }

    /// The component's name.
    pub fn name(&self) -> &'static str {
        self.plugin.component.name
    }

    /// Asks whether it serves `peer`, another rank of the job. Only such peers may be given to the other methods.
    pub fn reaches(&mut self, peer: Peer) -> Result<bool> {
        let mut limits = table::Limits { max_body: 0, eager: 0 };
        // SAFETY: here and below, the state is this table's, and `&mut self` makes the call the only one.
        let code = unsafe { (self.table.reaches)(self.state, peer.0, &mut limits) };
        let (reaches, table::Limits { max_body, eager }) =
            (self.plugin.answer("reaches", code, &[false, true])?, limits);
        if reaches && max_body < LEAST_BODY {
            return Err(self.plugin.fault(format!("its frames hold {max_body} bytes, and must hold {LEAST_BODY}")));
        }
        self.limits[peer.index()] = reaches.then_some(Limits { max_body, eager });
        Ok(reaches)
    }

    /// Not generic, so that the callers' code stays small.
    fn poll_into(&mut self, sink: &mut dyn Sink) -> Result<bool> {
        let mut arrivals = Arrivals { sink, limits: &self.limits, stranger: None };
        let sink = table::Sink { context: (&raw mut arrivals).cast(), frame, copied };
        // SAFETY: see `reaches`.
        let moved = self.plugin.answer("poll", unsafe { (self.table.poll)(self.state, &sink) }, &[false, true])?;
        match arrivals.stranger {
            Some(peer) => {
                Err(self.plugin.fault(format!("it brought a frame from rank {peer}, which it does not serve")))
            }
            None => Ok(moved),
        }
    }
}

impl Drop for Transport {
    fn drop(&mut self) {
        // SAFETY: see `reaches`.
        unsafe { (self.table.close)(self.state) }
    }
}

impl Btl for Transport {
    fn limits(&self, peer: Peer) -> Limits {
        self.limits[peer.index()].expect("the transport reaches the peer")
    }

    fn send(&mut self, to: Peer, header: Header, body: impl Body, urgency: Urgency) -> Result<Post> {
        fn lent<B: Body>(body: &B) -> table::Body {
            let bytes = body.contiguous().unwrap_or(ptr::null());
            table::Body { len: body.size(), bytes, context: ptr::from_ref(body).cast(), pack: pack::<B> }
        }
        // SAFETY: see `reaches`.
        let code =
            unsafe { (self.table.send)(self.state, to.0, &header.into(), &lent(&body), urgency == Urgency::Now) };
        self.plugin.answer("send", code, &table::POSTS)
    }

    fn flush(&mut self) -> Result<()> {
        // SAFETY: see `reaches`.
        self.table.flush.map_or(Ok(()), |flush| self.plugin.answer("flush", unsafe { flush(self.state) }, &[()]))
    }

    fn poll(&mut self, sink: &mut impl Sink) -> Result<bool> {
        self.poll_into(sink)
    }

    fn needs_poll(&self) -> bool {
        // SAFETY: see `reaches`. A transport is not `Sync`.
        self.table.needs_poll.is_some_and(|needs_poll| unsafe { needs_poll(self.state) })
    }

    fn prepare_sleep(&mut self) -> Result<Wake> {
        let mut descriptor = -1;
        // SAFETY: see `reaches`.
        let code = unsafe { (self.table.prepare_sleep)(self.state, &mut descriptor) };
        let readable = if descriptor < 0 { Wake::Timer } else { Wake::Readable(descriptor) };
        self.plugin.answer("prepare_sleep", code, &[Wake::Now, readable, Wake::Timer])
    }

    unsafe fn expose(&mut self, peer: Peer, base: *mut u8, len: usize, access: Direction) -> Option<Region> {
        let mut region = table::Region { key: [0; 3], handle: 0 };
        // SAFETY: see `reaches`; the caller vouches for the memory.
        let exposed =
            unsafe { self.table.expose?(self.state, peer.0, base, len, access == Direction::Write, &mut region) };
        exposed.then_some(Region { key: Key(region.key), handle: region.handle })
    }

    fn withdraw(&mut self, peer: Peer, Region { key, handle }: Region) {
        if let Some(withdraw) = self.table.withdraw {
            // SAFETY: see `reaches`.
            unsafe { withdraw(self.state, peer.0, &table::Region { key: key.0, handle }) }
        }
    }

    #[expect(clippy::not_unsafe_ptr_arg_deref, reason = "a transport may only look at the address")]
    fn route(&mut self, peer: Peer, key: &Key, local: *mut u8, len: usize) -> Route {
        // SAFETY: see `reaches`.
        match self.table.route.map_or(0, |route| unsafe { route(self.state, peer.0, &key.0, local, len) }) {
            0 => Route::Frames,
            read if read >= len => Route::Read,
            read => Route::Split(read),
        }
    }

    unsafe fn copy(&mut self, peer: Peer, transfer: Transfer) -> Result<Copied> {
        let (Some(copy), Transfer { direction, local, key, offset, len, token }) = (self.table.copy, transfer) else {
            return Ok(Copied::Refused);
        };
        let transfer = table::Transfer { local, key: key.0, offset, len, token, writes: direction == Direction::Write };
        // SAFETY: see `reaches`; the caller vouches for the memory.
        self.plugin.answer("copy", unsafe { copy(self.state, peer.0, &transfer) }, &table::COPIES)
    }
}
