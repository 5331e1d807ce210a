//! The transport. A frame is a [`Head`] and its body, on a stream that its sender opens with the first.

use std::collections::HashMap;
use std::io;
use std::mem::{self, MaybeUninit};
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd};

use bytemuck::{Pod, Zeroable};
use rmpi_base::{Error, Peer, Result, bail, error};
use rmpi_btl::{Body, Btl, Copied, Direction, Header, Key, Limits, Post, Region, Route, Sink, Transfer, Urgency, Wake};
use rustix::event::Timespec;
use rustix::event::epoll::{self, EventData, EventFlags};

use crate::address::Address;
use crate::call::{Purpose, call, is_hangup};
use crate::door::Door;
use crate::talk::{receive_some, send_some};

const LIMITS: Limits = Limits { max_body: 64 << 10, eager: 64 << 10 };
/// How many bytes may wait for one socket, and how many are read at once.
const CAPACITY: usize = 256 << 10;
/// Of so many polls by a patient caller, one makes a system call.
const PATIENT_POLLS: u32 = 32;

/// Added to a peer's position in the token of its outgoing socket. Other tokens are descriptors.
const OUTGOING: u64 = 1 << 32;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Head {
    len: u32,
    kind: u32,
    words: [u64; 2],
}

struct Remote {
    address: Address,
    socket: Option<OwnedFd>,
    unsent: Vec<u8>,
    /// Whether the socket is watched for room.
    is_full: bool,
    has_called: bool,
    /// Its frames are dropped. Whether its end is a failure is for its watchers to say.
    has_ended: bool,
}

struct Incoming {
    socket: OwnedFd,
    from: Peer,
    /// The start of a frame.
    rest: Vec<u8>,
}

/// The streams between this process and those of other jobs, whose peer numbers follow each other.
pub struct Sockets {
    door: &'static Door,
    poll: OwnedFd,
    first: Peer,
    remotes: Vec<Remote>,
    /// The position of each remote, by the number of its door.
    positions: HashMap<u64, usize>,
    incoming: HashMap<u64, Incoming>,
    /// Streams whose senders have not been introduced yet.
    early: Vec<(u64, OwnedFd)>,
    /// The positions of the remotes that have unsent bytes.
    backlog: Vec<usize>,
    outgoing: usize,
    polls: u32,
    scratch: Vec<u8>,
}

fn failed(cause: impl Into<io::Error>) -> Error {
    error!(Other, "the sockets to other jobs have failed: {}", cause.into())
}

/// Hands the whole frames at the start of `bytes` to `sink`, and returns the rest.
pub(crate) fn deliver<'a>(from: Peer, mut bytes: &'a [u8], sink: &mut impl Sink) -> Result<&'a [u8]> {
    while let Some((head, rest)) = bytes.split_at_checked(size_of::<Head>()) {
        let Head { len, kind, words } = bytemuck::pod_read_unaligned(head);
        let (Ok(kind), true) = (kind.try_into(), len as usize <= LIMITS.max_body) else {
            bail!(Intern, "a process of another job sent a frame of kind {kind} and {len} bytes");
        };
        let Some((body, rest)) = rest.split_at_checked(len as usize) else { break };
        sink.frame(from, Header { kind, words }, body);
        bytes = rest;
    }
    Ok(bytes)
}

impl Sockets {
    /// A transport that knows nobody yet. The `first` peer is the next one to be introduced.
    pub fn new(door: &'static Door, first: Peer) -> Result<Self> {
        Ok(Self {
            door,
            poll: epoll::create(epoll::CreateFlags::CLOEXEC).map_err(failed)?,
            first,
            remotes: Vec::new(),
            positions: HashMap::new(),
            incoming: HashMap::new(),
            early: Vec::new(),
            backlog: Vec::new(),
            outgoing: 0,
            polls: 0,
            scratch: vec![0; CAPACITY],
        })
    }

    /// The peer whose door has this number and, from now on, this address.
    pub fn introduce(&mut self, number: u64, address: Address) -> Result<Peer> {
        let position = *self.positions.entry(number).or_insert(self.remotes.len());
        match self.remotes.get_mut(position) {
            Some(known) if address.is_on_network() => known.address = address,
            Some(_) => {}
            None => self.remotes.push(Remote {
                address,
                socket: None,
                unsent: Vec::new(),
                is_full: false,
                has_called: false,
                has_ended: false,
            }),
        }
        self.adopt()?;
        Ok(Peer(self.first.0 + position as u32))
    }

    /// Whether all that was sent would arrive if this process ended now.
    pub fn is_drained(&self) -> bool {
        let is_acknowledged = |socket: &OwnedFd| {
            let mut bytes: libc::c_int = 0;
            // SAFETY: this request stores one integer.
            unsafe { libc::ioctl(socket.as_raw_fd(), libc::TIOCOUTQ, &mut bytes) };
            bytes == 0
        };
        let far = self.remotes.iter().filter(|remote| remote.socket.is_some() && !self.door.is_near(&remote.address));
        self.backlog.is_empty() && far.flat_map(|remote| &remote.socket).all(is_acknowledged)
    }

    /// Like [`Btl::prepare_sleep`], for a process whose other transports have answered `others`.
    pub fn prepare_sleep_with(&mut self, others: Wake) -> Result<Wake> {
        Ok(match (self.prepare_sleep()?, others) {
            (Wake::Readable(own), Wake::Readable(other)) => {
                // SAFETY: the other transport has just given the descriptor. Closing it ends its place in the set.
                match self.watch(unsafe { BorrowedFd::borrow_raw(other) }, other as u64, EventFlags::IN) {
                    Ok(()) | Err(rustix::io::Errno::EXIST) => Wake::Readable(own),
                    Err(_) => Wake::Timer,
                }
            }
            (own @ Wake::Now, _) | (own, Wake::Doorbell) => own,
            _ => others,
        })
    }

    fn watch(&self, socket: impl std::os::fd::AsFd, token: u64, flags: EventFlags) -> rustix::io::Result<()> {
        epoll::add(&self.poll, socket, EventData::new_u64(token), flags)
    }

    /// Starts to read the streams whose senders are known.
    fn adopt(&mut self) -> Result<()> {
        for (number, socket) in mem::take(&mut self.early).into_iter().chain(self.door.take_streams()) {
            let Some(&position) = self.positions.get(&number) else {
                self.early.push((number, socket));
                continue;
            };
            let (token, from) = (socket.as_raw_fd() as u64, Peer(self.first.0 + position as u32));
            self.watch(&socket, token, EventFlags::IN).map_err(failed)?;
            self.remotes[position].has_called = true;
            self.incoming.insert(token, Incoming { socket, from, rest: Vec::new() });
        }
        Ok(())
    }

    fn open(&mut self, position: usize) -> Result<()> {
        let remote = &self.remotes[position];
        match call(self.door, &remote.address, Purpose::Frames) {
            Ok(socket) => {
                self.watch(&socket, OUTGOING + position as u64, EventFlags::RDHUP).map_err(failed)?;
                self.remotes[position].socket = Some(socket);
                self.outgoing += 1;
            }
            // From a host that has never been heard, a refusal may be a firewall's.
            Err(cause) if is_hangup(&cause) && (remote.has_called || self.door.is_near(&remote.address)) => {
                self.end(position);
            }
            Err(cause) => bail!(Other, "cannot reach a process of another job: {cause}; see dpm_if_include"),
        }
        Ok(())
    }

    fn end(&mut self, position: usize) {
        let remote = &mut self.remotes[position];
        if let Some(socket) = remote.socket.take() {
            // A forked child may keep the socket open, and so in the set.
            let _ = epoll::delete(&self.poll, socket);
            self.outgoing -= 1;
        }
        (remote.has_ended, remote.unsent) = (true, Vec::new());
        self.backlog.retain(|&other| other != position);
    }

    /// Writes what the socket takes. Returns whether it took anything.
    fn push(&mut self, position: usize) -> Result<bool> {
        let remote = &mut self.remotes[position];
        let Some(socket) = &remote.socket else { return Ok(false) };
        let count = match send_some(socket, &remote.unsent) {
            Err(cause) if is_hangup(&cause) => {
                self.end(position);
                return Ok(true);
            }
            outcome => outcome.map_err(failed)?,
        };
        remote.unsent.drain(..count);
        let is_full = !remote.unsent.is_empty();
        if mem::replace(&mut remote.is_full, is_full) != is_full {
            let flags = EventFlags::RDHUP | if is_full { EventFlags::OUT } else { EventFlags::empty() };
            epoll::modify(&self.poll, socket, EventData::new_u64(OUTGOING + position as u64), flags).map_err(failed)?;
        }
        if !is_full {
            self.backlog.retain(|&other| other != position);
        }
        Ok(count > 0)
    }

    /// Writes what was held back for the sockets that had room when they were last tried.
    fn push_all(&mut self) -> Result<bool> {
        let mut moved = false;
        for at in (0..self.backlog.len()).rev() {
            let position = self.backlog[at];
            moved |= !self.remotes[position].is_full && self.push(position)?;
        }
        Ok(moved)
    }

    /// Returns whether anything happened.
    fn read(&mut self, token: u64, sink: &mut impl Sink) -> Result<bool> {
        let Some(stream) = self.incoming.get_mut(&token) else { return Ok(false) };
        let (start, room) = self.scratch.split_at_mut(stream.rest.len());
        start.copy_from_slice(&stream.rest);
        match receive_some(&stream.socket, room) {
            Ok(count) => {
                stream.rest = deliver(stream.from, &self.scratch[..stream.rest.len() + count], sink)?.to_vec();
                return Ok(count > 0);
            }
            Err(_) => _ = epoll::delete(&self.poll, &stream.socket),
        }
        self.incoming.remove(&token);
        Ok(true)
    }
}

impl Btl for Sockets {
    fn limits(&self, _: Peer) -> Limits {
        LIMITS
    }

    /// The first frame to a peer waits for its door, whose thread answers at once.
    fn send(&mut self, to: Peer, header: Header, body: impl Body, urgency: Urgency) -> Result<Post> {
        let position = to.index() - self.first.index();
        if let Remote { socket: None, has_ended: false, .. } = self.remotes[position] {
            self.open(position)?;
        }
        let (Remote { unsent, has_ended, is_full, .. }, len) = (&mut self.remotes[position], body.size());
        if *has_ended {
            return Ok(Post::Done);
        } else if unsent.len() >= CAPACITY {
            return Ok(Post::Retry);
        } else if unsent.is_empty() {
            self.backlog.push(position);
        }
        unsent.extend(bytemuck::bytes_of(&Head { len: len as u32, kind: header.kind.into(), words: header.words }));
        unsent.reserve(len);
        // SAFETY: the room was just reserved, and `pack` initialises all of it.
        unsafe {
            body.pack(unsent.spare_capacity_mut().as_mut_ptr().cast());
            unsent.set_len(unsent.len() + len);
        }
        if !*is_full && (urgency == Urgency::Now || unsent.len() >= LIMITS.max_body) {
            self.push(position)?;
        }
        Ok(if self.remotes[position].unsent.is_empty() { Post::Done } else { Post::Held })
    }

    fn flush(&mut self) -> Result<()> {
        self.push_all().map(drop)
    }

    fn poll(&mut self, sink: &mut impl Sink) -> Result<bool> {
        if self.door.has_streams() {
            self.adopt()?;
        }
        let mut moved = self.push_all()?;
        self.polls = self.polls.wrapping_add(1);
        if self.incoming.len() + self.outgoing == 0 || (sink.patient() && !self.polls.is_multiple_of(PATIENT_POLLS)) {
            return Ok(moved);
        }
        let mut room = [MaybeUninit::uninit(); 64];
        let (events, _) = epoll::wait(&self.poll, &mut room, Some(&Timespec::default())).map_err(failed)?;
        for &mut epoll::Event { flags, data, .. } in events {
            match data.u64().checked_sub(OUTGOING) {
                None => moved |= self.read(data.u64(), sink)?,
                Some(position) if flags == EventFlags::OUT => moved |= self.push(position as usize)?,
                Some(position) => {
                    self.end(position as usize);
                    moved = true;
                }
            }
        }
        Ok(moved)
    }

    fn needs_poll(&self) -> bool {
        !self.backlog.is_empty()
    }

    fn prepare_sleep(&mut self) -> Result<Wake> {
        Ok(match self.incoming.len() + self.outgoing {
            _ if self.door.has_streams() || self.push_all()? => Wake::Now,
            0 => Wake::Doorbell,
            _ => Wake::Readable(self.poll.as_raw_fd()),
        })
    }

    unsafe fn expose(&mut self, _: Peer, _: *mut u8, _: usize, _: Direction) -> Option<Region> {
        None
    }

    fn withdraw(&mut self, _: Peer, _: Region) {}

    fn route(&mut self, _: Peer, _: &Key, _: *mut u8, _: usize) -> Route {
        Route::Frames
    }

    unsafe fn copy(&mut self, _: Peer, _: Transfer) -> Result<Copied> {
        Ok(Copied::Refused)
    }
}
